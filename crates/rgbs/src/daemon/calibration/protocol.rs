//! What `rgbs calibrate` and the daemon say to each other.

use std::path::PathBuf;

use rgbs_camera::Intrinsics;
use rgbs_core::{ArmJoints, HandJoints, Joints, Time};
use rgbs_kinematics::{Pose, pose_from};
use rgbs_view::Answer;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    /// Gives [`Setup`].
    Setup,
    /// The daemon starts afresh, with the files as they are now. It comes back observing.
    Restart,
    /// Keeps other commands out, until `Close`, a stop, or the polls' end. The rest are for the process that opened.
    Open(Wanted),
    /// Gives [`Heard`], and then its frames' thumbnails.
    Poll,
    /// Returns on arrival. The robot brakes if the polls stop.
    Move {
        joints: Joints,
    },
    /// Keeps each camera's newest frame for questions, and gives a [`Look`] for each.
    Look,
    /// Puts a question on the page. Fingers count from the index to the thumb. The answer comes with a poll.
    Ask {
        look: usize,
        camera: usize,
        finger: usize,
        done: usize,
        total: usize,
    },
    Close,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wanted {
    pub touch: bool,
    pub frames: bool,
    /// The live page, to ask for clicks. Its address is the reply.
    pub page: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub rig: PathBuf,
    /// The files are still those that the daemon started with.
    pub is_current: bool,
    /// By camera: its own, where the calibration has none.
    pub intrinsics: Vec<Intrinsics>,
    /// The least and greatest corners of the one that the guard keeps: the active task's, if that is tighter.
    pub workspace: [[f64; 3]; 2],
}

/// Since the last poll. Stamps have the delays that are in force taken off.
#[derive(Default, Serialize, Deserialize)]
pub struct Heard {
    pub now: Time,
    /// To the motors, at the time of each poll.
    pub sent: Vec<(Time, Joints)>,
    pub arm: Vec<(Time, ArmJoints)>,
    pub hand: Vec<(Time, HandJoints)>,
    pub touch: Vec<Touch>,
    pub frames: Vec<Frame>,
    pub answer: Option<Answer>,
}

impl Heard {
    pub fn append(&mut self, later: Self) {
        (self.now, self.answer) = (later.now, later.answer.or(self.answer));
        self.sent.extend(later.sent);
        self.arm.extend(later.arm);
        self.hand.extend(later.hand);
        self.touch.extend(later.touch);
        self.frames.extend(later.frames);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Touch {
    pub board: usize,
    pub time: Time,
    /// As the board sent them, in the order of its `nodes`.
    pub counts: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    pub camera: usize,
    pub time: Time,
    /// The CRC-32 of its pixels, by which a simulator knows it.
    pub checksum: u32,
    /// Those that its blobs are made from.
    pub joints: Option<Joints>,
    /// The length of its thumbnail.
    pub cells: usize,
    #[serde(skip)]
    pub thumbnail: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub struct Look {
    pub checksum: u32,
    /// In the base's frame, by the arm's factory calibration if it has one.
    pub flange: Placement,
    /// In the palm's frame.
    pub fingertips: [[f64; 3]; 4],
}

/// A pose as URDF writes it.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    pub xyz: [f64; 3],
    pub rpy: [f64; 3],
}

impl Placement {
    /// To six decimals.
    pub fn of(pose: &Pose) -> Self {
        let rounded = |values: [f64; 3]| values.map(|value| (value * 1e6).round() / 1e6 + 0.0);
        Self { xyz: rounded(pose.translation.into()), rpy: rounded(pose.rotation.euler_angles().into()) }
    }

    pub fn is_finite(&self) -> bool {
        self.xyz.iter().chain(&self.rpy).all(|value| value.is_finite())
    }

    pub fn pose(self) -> Pose {
        pose_from(self.xyz, self.rpy)
    }
}
