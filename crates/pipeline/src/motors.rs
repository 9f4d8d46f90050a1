//! The only way to the motors: enabling them, sending the guard's commands, and seeing that they follow.

use std::ops::Range;
use std::time::Duration;

use rgbs_core::device::{Device, Phase, Request};
use rgbs_core::{ARM, JOINTS, Joints, Time, join};
use rgbs_safety::{CheckedCommand, Fault, Guard, Source};

use crate::history::History;
use crate::sensors::Sensors;

/// The xArm's SDK allows five seconds for enabling alone.
const ENABLE_LIMIT: Duration = Duration::from_secs(8);
const CLEAR_LIMIT: Duration = Duration::from_secs(3);
const LATE_COMMANDS: u32 = 3;
/// A backlog in TCP lands as one jump, so nothing is added to one this long.
const BACKLOG_COMMANDS: u32 = 10;
const FOLLOWING_RAD: f64 = 0.02;
const FOLLOWING_TIME: Duration = Duration::from_millis(48);

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Off,
    Clearing {
        since: Time,
    },
    Enabling {
        since: Time,
    },
    /// The hand alone, for long enough to open it.
    Borrowing {
        since: Time,
    },
    Borrowed,
    /// The guard was seated where the device is, and the device follows it.
    Live,
}

impl Link {
    /// Returns whether it has just gone live.
    fn update<S>(
        &mut self,
        now: Time,
        source: Source,
        device: &mut Device<S, CheckedCommand>,
        fresh: bool,
    ) -> Result<bool, Fault> {
        let before = std::mem::replace(self, Self::Off);
        *self = match (before, device.monitor.phase()) {
            (Self::Clearing { since } | Self::Borrowing { since }, Phase::Faulted) if now - since < CLEAR_LIMIT => {
                before
            }
            (_, Phase::Faulted) => return Err(Fault::Reported(source)),
            (Self::Off | Self::Clearing { .. }, _) => Self::Off,
            (_, Phase::Offline) => return Err(Fault::Disconnected(source)),
            (Self::Live | Self::Borrowed, Phase::Observing) => return Err(Fault::Reported(source)),
            (Self::Live | Self::Borrowed, Phase::Enabled) => before,
            (Self::Borrowing { .. }, Phase::Enabled) if fresh => Self::Borrowed,
            (Self::Enabling { .. }, Phase::Enabled) if fresh => Self::Live,
            (Self::Enabling { since } | Self::Borrowing { since }, _) if now - since < ENABLE_LIMIT => before,
            (Self::Enabling { .. } | Self::Borrowing { .. }, _) => {
                device.request(Request::Disable);
                return Err(Fault::NotEnabled(source));
            }
        };
        Ok(self.follows() && !before.follows())
    }

    fn follows(self) -> bool {
        matches!(self, Self::Live | Self::Borrowed)
    }

    fn enable<S>(now: Time, device: &mut Device<S, CheckedCommand>) -> Self {
        device.request(Request::Enable);
        Self::Enabling { since: now }
    }

    fn clear<S>(&mut self, now: Time, device: &mut Device<S, CheckedCommand>) {
        if *self != Self::Live {
            device.request(Request::Clear);
            *self = Self::Clearing { since: now };
        }
    }

    fn disable<S>(&mut self, device: &mut Device<S, CheckedCommand>) {
        if std::mem::replace(self, Self::Off) != Self::Off {
            device.request(Request::Disable);
        }
    }
}

pub(crate) struct Motors {
    pub guard: Guard,
    arm: Link,
    hand: Link,
    sent: History<ARM>,
    astray_since: Option<Time>,
}

impl Motors {
    pub fn new(guard: Guard) -> Self {
        Self { guard, arm: Link::Off, hand: Link::Off, sent: History::default(), astray_since: None }
    }

    pub fn are_live(&self) -> bool {
        self.arm == Link::Live && self.hand == Link::Live
    }

    pub fn any_is_on(&self) -> bool {
        self.arm != Link::Off || self.hand != Link::Off
    }

    pub fn hand_follows(&self) -> bool {
        self.hand.follows()
    }

    pub fn hand_is_off(&self) -> bool {
        self.hand == Link::Off
    }

    pub fn are_changing(&self) -> bool {
        [self.arm, self.hand].iter().any(|link| !matches!(link, Link::Off | Link::Live))
    }

    /// Whether each device that is not live yet was ready to be asked. One that is still stopping is not.
    pub fn enable(&mut self, now: Time, sensors: &mut Sensors) -> bool {
        let phases = [(self.arm, sensors.arm.device.monitor.phase()), (self.hand, sensors.hand.device.monitor.phase())];
        let ready = phases.iter().all(|(link, phase)| *link == Link::Live || *phase == Phase::Observing);
        if ready && self.arm != Link::Live {
            self.arm = Link::enable(now, &mut sensors.arm.device);
        }
        if ready && self.hand != Link::Live {
            self.hand = Link::enable(now, &mut sensors.hand.device);
        }
        ready
    }

    /// Makes the hand follow whatever state it is in, until [`Self::withdraw`].
    pub fn borrow_hand(&mut self, now: Time, sensors: &mut Sensors) {
        if self.hand != Link::Live {
            sensors.hand.device.request(Request::LetGo);
            self.hand = Link::Borrowing { since: now };
        }
    }

    pub fn clear(&mut self, now: Time, sensors: &mut Sensors) {
        self.arm.clear(now, &mut sensors.arm.device);
        self.hand.clear(now, &mut sensors.hand.device);
    }

    /// Takes back a request to enable that has not been met yet, and gives back a borrowed hand.
    pub fn withdraw(&mut self, sensors: &mut Sensors) {
        if self.arm != Link::Live {
            self.arm.disable(&mut sensors.arm.device);
        }
        if self.hand != Link::Live {
            self.hand.disable(&mut sensors.hand.device);
        }
    }

    /// Puts the arm in its stop state and ends its stream. It is seated afresh when it is enabled again.
    pub fn halt_arm(&mut self, sensors: &mut Sensors) {
        self.arm.disable(&mut sensors.arm.device);
        self.freeze(0..ARM);
    }

    pub fn disable(&mut self, sensors: &mut Sensors) {
        self.halt_arm(sensors);
        self.hand.disable(&mut sensors.hand.device);
    }

    /// The hardware has come to rest at the last command, because no other followed it.
    pub fn freeze(&mut self, joints: Range<usize>) {
        let last = *self.guard.command().joints();
        self.seat(joints, &last);
    }

    /// Follows the devices' phases, and reports what is wrong with them.
    pub fn watch(&mut self, now: Time, sensors: &mut Sensors) -> [Option<Fault>; 2] {
        [self.watch_arm(now, sensors).err(), self.watch_hand(now, sensors).err()]
    }

    pub fn send(&mut self, now: Time, command: CheckedCommand, sensors: &mut Sensors) {
        if self.arm == Link::Live && !Self::backlogged(sensors) {
            sensors.arm.device.command(command);
            self.sent.push(now, command.arm());
        }
        if self.hand.follows() {
            sensors.hand.device.command(command);
        }
    }

    pub fn backlogged(sensors: &Sensors) -> bool {
        sensors.arm.device.monitor.unanswered() >= BACKLOG_COMMANDS
    }

    fn watch_arm(&mut self, now: Time, sensors: &mut Sensors) -> Result<(), Fault> {
        let fresh = sensors.stale(now, Source::Arm).is_none();
        let went_live = self.arm.update(now, Source::Arm, &mut sensors.arm.device, fresh)?;
        let Some(sample) = sensors.arm.newest.filter(|_| self.arm == Link::Live) else { return Ok(()) };
        if went_live {
            self.seat(0..ARM, &join(&sample.value, &Default::default()));
            self.sent.clear();
        }
        // The arm may be anywhere along what it was sent within its lag. Unanswered commands may not have reached it.
        let unanswered = sensors.arm.device.monitor.unanswered();
        let lag = Duration::from_secs_f64(self.guard.limits().settings().arm_lag) * sensors.slack;
        let astray = self.sent.furthest_outside(&sample.value, sample.time - lag);
        let astray = astray.filter(|(_, error)| *error > FOLLOWING_RAD && fresh && unanswered < LATE_COMMANDS);
        self.astray_since = astray.map(|_| self.astray_since.unwrap_or(now));
        match astray.zip(self.astray_since) {
            Some(((joint, error), since)) if now - since >= FOLLOWING_TIME => Err(Fault::NotFollowing { joint, error }),
            _ if unanswered >= (LATE_COMMANDS * sensors.slack).min(BACKLOG_COMMANDS) => {
                Err(Fault::ArmLate { unanswered })
            }
            _ => Ok(()),
        }
    }

    fn watch_hand(&mut self, now: Time, sensors: &mut Sensors) -> Result<(), Fault> {
        let stale = sensors.stale(now, Source::Hand);
        let went_live = self.hand.update(now, Source::Hand, &mut sensors.hand.device, stale.is_none())?;
        if let Some(sample) = sensors.hand.newest.filter(|_| went_live) {
            // The goals, not the angles: the gap between them is the grip.
            self.seat(ARM..JOINTS, &join(&Default::default(), &sample.value.goal));
        }
        let Some(fault) = stale.filter(|_| self.hand.follows()) else { return Ok(()) };
        // It may have missed goals, so it must be seated afresh before it gets another.
        self.hand.disable(&mut sensors.hand.device);
        Err(fault)
    }

    fn seat(&mut self, joints: Range<usize>, at: &Joints) {
        let seated = self.guard.seat(joints, at);
        assert!(seated, "only finite samples are kept");
    }
}
