//! Everything that stops the robot, with its reaction and its remedy.
//! Faults are made on the control thread, so they hold figures, and become text elsewhere.

use std::fmt;
use std::time::Duration;

use rgbs_core::JOINT_NAMES;
use rgbs_kinematics::Finger;

use crate::{Obstacle, Rejection};

/// Mildest first. All of them keep the grip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reaction {
    /// Brake, and resume from a fresh plan if the cause clears within half a second.
    Pause,
    /// Brake, hold, and stay so until cleared.
    Hold,
    /// Put the arm in its stop state, send it nothing more, and stay so until cleared.
    Halt,
}

/// A device. Boards and cameras go by their place in the rig file, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Arm,
    Hand,
    Board(usize),
    Camera(usize),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Arm => write!(f, "the arm"),
            Self::Hand => write!(f, "the hand"),
            Self::Board(index) => write!(f, "tactile board {}", index + 1),
            Self::Camera(index) => write!(f, "camera {}", index + 1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("the arm has not answered {unanswered} commands")]
    ArmLate { unanswered: u32 },
    #[error("{device} has sent nothing for {} ms, limit {} ms", age.as_millis(), limit.as_millis())]
    Stale { device: Source, age: Duration, limit: Duration },
    #[error("the connection to {0} was lost")]
    Disconnected(Source),
    #[error("{0} reports a fault")]
    Reported(Source),
    #[error("{0} did not get ready to move")]
    NotEnabled(Source),
    #[error("{0} sent a value that is not a finite number")]
    NotFinite(Source),
    #[error("arm joint `{}` is {error:.3} rad from where it was sent", JOINT_NAMES[*joint])]
    NotFollowing { joint: usize, error: f64 },
    #[error("the {} reads {force:.1} after a second of easing, limit {limit}", Finger::ALL[*finger].in_words())]
    GripTooHard { finger: usize, force: f64, limit: f64 },
    #[error("the policy's plan was rejected: {0}")]
    Rejected(#[from] Rejection),
    #[error("the policy failed")]
    PolicyFailed,
    #[error("the policy has made no plan for {} ms", age.as_millis())]
    NoPlan { age: Duration },
    #[error("a control tick came {} ms late", by.as_millis())]
    TickLate { by: Duration },
    #[error("the process did not run for {} ms", gap.as_millis())]
    Suspended { gap: Duration },
}

impl Fault {
    pub fn reaction(&self) -> Reaction {
        match *self {
            // The grip is unknown, so nothing resumes by itself.
            Self::Stale { device: Source::Hand, .. } => Reaction::Hold,
            Self::ArmLate { .. } | Self::Stale { .. } | Self::TickLate { .. } => Reaction::Pause,
            Self::Disconnected(Source::Arm) | Self::Reported(Source::Arm) | Self::NotEnabled(Source::Arm) => {
                Reaction::Halt
            }
            Self::NotFollowing { .. } | Self::Suspended { .. } => Reaction::Halt,
            Self::Disconnected(_) | Self::Reported(_) | Self::NotEnabled(_) | Self::NotFinite(_) => Reaction::Hold,
            Self::GripTooHard { .. } | Self::Rejected(_) | Self::PolicyFailed | Self::NoPlan { .. } => Reaction::Hold,
        }
    }

    /// The device whose own report says more.
    pub fn device(&self) -> Option<Source> {
        match *self {
            Self::ArmLate { .. } | Self::NotFollowing { .. } => Some(Source::Arm),
            Self::Stale { device, .. } => Some(device),
            Self::Disconnected(device)
            | Self::Reported(device)
            | Self::NotEnabled(device)
            | Self::NotFinite(device) => Some(device),
            _ => None,
        }
    }

    pub fn remedy(&self) -> &'static str {
        match *self {
            Self::ArmLate { .. } | Self::Stale { device: Source::Arm, .. } | Self::Disconnected(Source::Arm) => {
                "Check the arm's power and cable. Connect it directly to this machine, with no switch or Wi-Fi between."
            }
            Self::Stale { device: Source::Hand, .. } | Self::Disconnected(Source::Hand) => {
                "The grip is unknown: support what the hand holds. Check its 5 V supply and its USB and motor cables."
            }
            Self::Stale { device: Source::Camera(_), .. } | Self::Disconnected(Source::Camera(_)) => {
                "Replug the camera into a USB 3 port of its own. It is picked up again by itself."
            }
            Self::Stale { .. } | Self::Disconnected(_) => {
                "Check the board's cable. It is picked up again by itself, with its zero kept."
            }
            Self::Reported(_) | Self::NotEnabled(_) => "Do what the device's own report says.",
            Self::NotFinite(_) => "Check the device's firmware, and its scale in the rig file.",
            Self::NotFollowing { .. } => {
                "See whether something blocks the arm. If it is only slow, raise `limits.arm_lag` or lower `limits.arm.speed`."
            }
            Self::GripTooHard { .. } => {
                "Something presses on the finger, or a node is stuck. `rgbs release` opens the hand."
            }
            Self::Rejected(Rejection::Collision { .. }) => {
                "Check `limits.workspace` and the hand's `mount`, and start from a scene like those of the demonstrations."
            }
            Self::Rejected(_) => "Run `rgbs home` first, and check the joint order and units in the policy's manifest.",
            Self::PolicyFailed => "Read the error that came with it, then load the task again with `rgbs task switch`.",
            Self::NoPlan { .. } => {
                "Free the processor, or take fewer denoising steps. `rgbs task check` times the policy. If it has hung, restart the daemon."
            }
            Self::TickLate { .. } => {
                "Run with real-time priority, as the systemd unit does, and stop whatever else uses it. A virtual machine's host can hold up even that."
            }
            Self::Suspended { .. } => {
                "Do not suspend the machine, or stop or debug the daemon, while the robot is enabled."
            }
        }
    }

    /// One of each kind, for the operator's reference.
    pub fn examples() -> Vec<Self> {
        let ms = Duration::from_millis;
        let stale = |device, limit: u64| Self::Stale { device, age: ms(limit + 2), limit: ms(limit) };
        vec![
            Self::ArmLate { unanswered: 3 },
            stale(Source::Arm, 50),
            stale(Source::Board(0), 100),
            stale(Source::Camera(0), 148),
            Self::TickLate { by: ms(24) },
            stale(Source::Hand, 100),
            Self::Disconnected(Source::Hand),
            Self::Reported(Source::Hand),
            Self::NotEnabled(Source::Hand),
            Self::NotFinite(Source::Board(0)),
            Self::GripTooHard { finger: 3, force: 7.5, limit: 6.0 },
            Rejection::Empty.into(),
            Rejection::NotFinite { joint: 2, step: 5, value: f64::NAN }.into(),
            Rejection::OutOfRange { joint: 2, step: 5, value: 0.4 }.into(),
            Rejection::Jump { joint: 2, step: 0, size: 0.5 }.into(),
            Rejection::Collision { obstacle: Obstacle::Table, step: 9, clearance: -0.03 }.into(),
            Self::PolicyFailed,
            Self::NoPlan { age: ms(1000) },
            Self::Disconnected(Source::Arm),
            Self::Reported(Source::Arm),
            Self::NotEnabled(Source::Arm),
            Self::NotFollowing { joint: 1, error: 0.03 },
            Self::Suspended { gap: ms(450) },
        ]
    }
}
