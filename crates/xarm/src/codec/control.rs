//! Requests and replies on the control port.

use rgbs_core::{ARM, ArmJoints};

use super::{Frame, float_bytes, floats, joint_bytes, joints};
use crate::{Origin, Origins};

/// UFACTORY's own protocol. The SDK moves to 3, and marks its heartbeats with 1.
const PROTOCOL: u16 = 2;
/// Register and body. The longest that either side sends is the 173 of the factory origins.
const MAX_LENGTH: usize = 255;

pub mod register {
    pub const VERSION: u8 = 1;
    pub const SERIALS: u8 = 2;
    pub const ORIGINS: u8 = 8;
    pub const ENABLE: u8 = 11;
    pub const SET_STATE: u8 = 12;
    pub const STATE: u8 = 13;
    pub const QUEUE_DEPTH: u8 = 14;
    pub const CODES: u8 = 15;
    pub const CLEAR_ERROR: u8 = 16;
    pub const CLEAR_WARNING: u8 = 17;
    pub const SET_MODE: u8 = 19;
    pub const SERVO: u8 = 29;
    pub const SET_PAYLOAD: u8 = 36;
    pub const SET_SENSITIVITY: u8 = 37;
    pub const POSE: u8 = 41;
    pub const JOINTS: u8 = 42;
    pub const FORWARD: u8 = 44;
    pub const SET_TOOL_SPEED: u8 = 47;
    pub const SET_JOINT_SPEED: u8 = 48;
    pub const IS_REDUCED: u8 = 49;
    pub const SET_REDUCED: u8 = 50;
    pub const REDUCED: u8 = 53;
    pub const SET_RANGES: u8 = 58;
    pub const SET_REBOUND: u8 = 60;
    pub const SERVO_CODES: u8 = 106;
    pub const FEEDBACK_MARK: u8 = 253;
    pub const SET_FEEDBACK: u8 = 254;
}

/// The bits of a reply's first byte. All but the last describe the controller, not the request.
pub mod status {
    pub const ERROR: u8 = 0x40;
    pub const WARNING: u8 = 0x20;
    pub const NOT_READY: u8 = 0x10;
    pub const INVALID: u8 = 0x08;
}

/// A request, or a reply, which echoes all but the body.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub id: u16,
    pub protocol: u16,
    pub register: u8,
    pub body: Vec<u8>,
}

impl Message {
    pub fn to_bytes(&self) -> Vec<u8> {
        let head = [self.id, self.protocol, self.body.len() as u16 + 1].map(u16::to_be_bytes);
        [head.as_flattened(), &[self.register], &self.body].concat()
    }
}

impl Frame for Message {
    const HEAD: usize = 7;
    const SAME_LENGTH: bool = false;

    fn length(head: &[u8]) -> Option<usize> {
        let &[_, _, 0, 1..=3, high, low, _] = head else { return None };
        Some(usize::from(u16::from_be_bytes([high, low]))).filter(|n| (1..=MAX_LENGTH).contains(n)).map(|n| n + 6)
    }

    fn parse(frame: &[u8]) -> Option<Self> {
        let (&[a, b, c, d, _, _, register], body) = frame.split_first_chunk()?;
        Some(Self { id: u16::from_be_bytes([a, b]), protocol: u16::from_be_bytes([c, d]), register, body: body.into() })
    }
}

/// What the driver asks, in the wire's units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Version,
    Origins,
    EnableMotors,
    /// Also clears an error, so it is only ever sent while enabling.
    Ready,
    Stop,
    Codes,
    ClearError,
    ClearWarning,
    /// Firmware from 1.10.0 on takes a second byte.
    SetMode {
        mode: u8,
        is_long: bool,
    },
    Servo(ArmJoints),
    /// Mass in kg, then its centre in mm.
    SetPayload([f32; 4]),
    SetSensitivity(u8),
    MeasuredJoints,
    /// In mm/s.
    SetToolSpeed(f32),
    SetJointSpeed(f32),
    SetRanges([[f32; 2]; ARM]),
    /// Puts the speeds and ranges into force.
    ReducedOn,
    Reduced,
    ReboundOff,
}

impl Command {
    pub fn message(&self, id: u16) -> Message {
        const ALL_JOINTS: u8 = 8;
        let (register, body) = match *self {
            Self::Version => (register::VERSION, vec![]),
            Self::Origins => (register::ORIGINS, vec![]),
            Self::EnableMotors => (register::ENABLE, vec![ALL_JOINTS, 1]),
            Self::Ready => (register::SET_STATE, vec![0]),
            Self::Stop => (register::SET_STATE, vec![4]),
            Self::Codes => (register::CODES, vec![]),
            Self::ClearError => (register::CLEAR_ERROR, vec![]),
            Self::ClearWarning => (register::CLEAR_WARNING, vec![]),
            Self::SetMode { mode, is_long } => (register::SET_MODE, if is_long { vec![mode, 0] } else { vec![mode] }),
            // Speed, acceleration and time follow the angles, and the controller ignores them.
            Self::Servo(target) => (register::SERVO, [joint_bytes(&target), float_bytes([0.0; 3])].concat()),
            Self::SetPayload(payload) => (register::SET_PAYLOAD, float_bytes(payload)),
            Self::SetSensitivity(level) => (register::SET_SENSITIVITY, vec![level]),
            // Without the parameter the reply holds the commanded angles.
            Self::MeasuredJoints => (register::JOINTS, vec![1]),
            Self::SetToolSpeed(speed) => (register::SET_TOOL_SPEED, float_bytes([speed])),
            Self::SetJointSpeed(speed) => (register::SET_JOINT_SPEED, float_bytes([speed])),
            Self::SetRanges(ranges) => (register::SET_RANGES, range_bytes(&ranges)),
            Self::ReducedOn => (register::SET_REDUCED, vec![1]),
            Self::Reduced => (register::REDUCED, vec![]),
            Self::ReboundOff => (register::SET_REBOUND, vec![0]),
        };
        Message { id, protocol: PROTOCOL, register, body }
    }
}

fn range_bytes(ranges: &[[f32; 2]; ARM]) -> Vec<u8> {
    float_bytes(ranges.as_flattened().iter().copied().chain([0.0; 2]))
}

/// A reply's body. Each reader gives `None` if the parameters are not what its register returns.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub status: u8,
    pub parameters: Vec<u8>,
}

impl Reply {
    pub fn from_body(body: &[u8]) -> Option<Self> {
        body.split_first().map(|(&status, parameters)| Self { status, parameters: parameters.into() })
    }

    pub fn has(&self, bits: u8) -> bool {
        self.status & bits != 0
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.parameters).split('\0').next().unwrap_or_default().trim().into()
    }

    /// The error, then the warning.
    pub fn codes(&self) -> Option<[u8; 2]> {
        self.parameters.first_chunk().copied()
    }

    pub fn joints(&self) -> Option<ArmJoints> {
        joints(&self.parameters, 0)
    }

    /// Only arms built since August 2023 have them.
    pub fn origins(&self) -> Option<Origins> {
        const LENGTH: usize = 3 + 7 * 6 * 4;
        if self.parameters.len() != LENGTH || self.parameters[0] == 0 {
            return None;
        }
        let values = floats::<{ ARM * 6 }>(&self.parameters, 3)?.map(f64::from);
        let (triples, _) = values.as_chunks();
        Some(std::array::from_fn(|j| Origin { xyz: triples[2 * j], rpy: triples[2 * j + 1] }))
    }

    pub fn reduced(&self) -> Option<Reduced> {
        let bytes: &[u8; Reduced::LENGTH] = self.parameters.first_chunk()?;
        let [tool_speed, joint_speed] = floats(bytes, 13)?;
        let ranges = Reduced::ranges(&bytes[21..])?;
        Some(Reduced { is_on: bytes[0] != 0, tool_speed, joint_speed, ranges, rebounds: bytes[78] != 0 })
    }
}

/// The controller's own limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reduced {
    pub is_on: bool,
    /// In mm/s.
    pub tool_speed: f32,
    pub joint_speed: f32,
    pub ranges: [[f32; 2]; ARM],
    /// Whether the arm backs away from a collision.
    pub rebounds: bool,
}

impl Reduced {
    const LENGTH: usize = 79;

    pub(crate) fn ranges(bytes: &[u8]) -> Option<[[f32; 2]; ARM]> {
        floats::<{ ARM * 2 }>(bytes, 0)?.as_chunks().0.try_into().ok()
    }

    /// With the safety boundary off.
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let (speeds, ranges) = (float_bytes([self.tool_speed, self.joint_speed]), range_bytes(&self.ranges));
        [&[self.is_on.into()][..], &[0; 12], &speeds, &ranges, &[0, self.rebounds.into()]].concat()
    }
}

/// The fields of a version text such as `6,6,XI1305,AC1303,v2.5.0`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub axes: u8,
    /// 6 is the xArm6. The Lite 6, the 850 and others also have six axes, with other joints.
    pub model: u8,
    pub serial: String,
    pub firmware: [u16; 3],
}

impl Identity {
    pub fn parse(text: &str) -> Option<Self> {
        let [firmware, _, serial, model, axes] = *text.rsplitn(5, ',').collect::<Vec<_>>() else { return None };
        let not_digit = |c: char| !c.is_ascii_digit();
        let dotted = firmware.split(|c| not_digit(c) && c != '.').rfind(|word| word.matches('.').count() >= 2)?;
        let mut numbers = dotted.split('.').map(|number| number.parse().ok());
        Some(Self {
            axes: axes.rsplit(not_digit).next()?.parse().ok()?,
            model: model.parse().ok()?,
            serial: serial.into(),
            firmware: [numbers.next()??, numbers.next()??, numbers.next()??],
        })
    }

    /// Whether joints 2 and 3 have the narrower ranges of later arms.
    pub fn has_narrow_ranges(&self) -> bool {
        self.serial.get(2..6).and_then(|digits| digits.parse().ok()).is_some_and(|n: u16| (1305..8500).contains(&n))
    }
}
