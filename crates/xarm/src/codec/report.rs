//! The reports that the controller pushes. Their lengths grow with the firmware.

use rgbs_core::{ARM, ArmJoints};

use super::{Frame, floats, joints};

/// The longest known report has 804 bytes.
const MAX_LENGTH: usize = 1500;

/// Offsets on port 30000.
pub(crate) mod motion_at {
    pub const TIME: usize = 4;
    pub const CONDITION: usize = 12;
    pub const COMMANDED: usize = 32;
    pub const MEASURED: usize = 116;
    pub const VELOCITY: usize = 144;
    pub const TORQUE: usize = 228;
    pub const END: usize = 784;
}

/// Offsets on ports 30001 to 30003, each of which has a different length of the same layout.
pub(crate) mod status_at {
    pub const CONDITION: usize = 4;
    pub const COMMANDED: usize = 7;
    pub const POSE: usize = 35;
    pub const TORQUE: usize = 59;
    pub const BRAKES: usize = 87;
    pub const CODES: usize = 89;
    pub const PAYLOAD: usize = 115;
    pub const SENSITIVITY: usize = 131;
    pub const GRAVITY: usize = 133;
    pub const MODEL: usize = 145;
    pub const VERSION: usize = 151;
    pub const RATE_LIMITS: usize = 181;
    pub const SERVO_CODES: usize = 229;
    pub const TEMPERATURES: usize = 245;
    pub const SIMULATED: usize = 314;
    pub const REDUCED: usize = 494;
    pub const END: usize = 574;
}

/// The controller's state and mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    pub state: u8,
    pub mode: u8,
}

impl Condition {
    pub const MOVING: u8 = 1;
    pub const IDLE: u8 = 2;
    pub const STOPPED: u8 = 4;
    /// A setting has changed. It acts like [`Self::STOPPED`].
    pub const CHANGED: u8 = 5;

    pub const PLANNED_MODE: u8 = 0;
    pub const SERVO_MODE: u8 = 1;

    /// With the bounds that the SDK takes as a sign of a broken stream.
    fn parse(byte: u8) -> Option<Self> {
        Some(Self { state: byte & 0x0f, mode: byte >> 4 }).filter(|found| found.state <= 9 && found.mode <= 11)
    }

    pub(crate) fn to_byte(self) -> u8 {
        self.mode << 4 | self.state
    }

    pub fn is_ready_in(self, mode: u8) -> bool {
        self.mode == mode && self.state <= Self::IDLE
    }
}

fn length(head: &[u8], least: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*head.first_chunk()?) as usize).filter(|n| (least..=MAX_LENGTH).contains(n))
}

/// From port 30000.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MotionReport {
    /// On the controller's clock.
    pub microseconds: u64,
    pub condition: Condition,
    /// `None` if they are not angles, as can happen while the servos are off.
    pub measured: Option<ArmJoints>,
}

impl Frame for MotionReport {
    const HEAD: usize = 4;
    const SAME_LENGTH: bool = true;

    fn length(head: &[u8]) -> Option<usize> {
        length(head, motion_at::END)
    }

    fn parse(frame: &[u8]) -> Option<Self> {
        Some(Self {
            microseconds: u64::from_be_bytes(*frame.get(motion_at::TIME..)?.first_chunk()?),
            condition: Condition::parse(*frame.get(motion_at::CONDITION)?)?,
            measured: joints(frame, motion_at::MEASURED),
        })
    }
}

/// From port 30002. Its joints are the commanded ones, and so are left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StatusReport {
    pub condition: Condition,
    /// Mass in kg, then its centre in mm.
    pub payload: [f32; 4],
    pub sensitivity: u8,
    pub servo_codes: [u8; ARM],
    /// Of the hottest joint. The shortest reports have none.
    pub celsius: Option<i8>,
    /// The controller only pretends to move.
    pub is_simulated: bool,
}

impl Frame for StatusReport {
    const HEAD: usize = 4;
    const SAME_LENGTH: bool = true;

    fn length(head: &[u8]) -> Option<usize> {
        length(head, status_at::TEMPERATURES)
    }

    fn parse(frame: &[u8]) -> Option<Self> {
        let (servos, _) = frame.get(status_at::SERVO_CODES..status_at::TEMPERATURES)?.as_chunks::<2>();
        Some(Self {
            condition: Condition::parse(frame[status_at::CONDITION])?,
            payload: floats(frame, status_at::PAYLOAD)?,
            sensitivity: Some(frame[status_at::SENSITIVITY]).filter(|&level| level <= 5)?,
            servo_codes: std::array::from_fn(|j| servos[j][1]),
            celsius: frame
                .get(status_at::TEMPERATURES..status_at::TEMPERATURES + ARM)
                .and_then(|joints| joints.iter().map(|byte| byte.cast_signed()).max()),
            is_simulated: frame.get(status_at::SIMULATED).is_some_and(|&flag| flag != 0),
        })
    }
}
