//! The controller's frames. Integers are big-endian, floats little-endian, and nothing has a checksum.

mod control;
mod decoder;
mod report;

use rgbs_core::ArmJoints;

pub use control::{Command, Identity, Message, Reduced, Reply, register, status};
pub use decoder::{Decoder, Frame};
pub use report::{Condition, MotionReport, StatusReport};
pub(crate) use report::{motion_at, status_at};

/// The controller's TCP ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Requests and replies.
    Control,
    /// Timestamped, measured joints at 250 Hz.
    Motion,
    /// The start of [`Channel::Status`].
    BriefStatus,
    /// Errors and settings at 5 Hz.
    Status,
    /// Commanded joints at 100 Hz.
    Commanded,
}

impl Channel {
    /// Only the control port can be chosen.
    pub fn report_port(self) -> Option<u16> {
        match self {
            Self::Control => None,
            Self::Motion => Some(30000),
            Self::BriefStatus => Some(30001),
            Self::Status => Some(30002),
            Self::Commanded => Some(30003),
        }
    }
}

impl std::fmt::Display for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.report_port() {
            Some(port) => write!(f, "report port {port}"),
            None => write!(f, "control port"),
        }
    }
}

/// `None` if there are too few bytes or a value is not finite.
pub(crate) fn floats<const N: usize>(bytes: &[u8], at: usize) -> Option<[f32; N]> {
    let (words, _) = bytes.get(at..at + 4 * N)?.as_chunks();
    let values: [f32; N] = std::array::from_fn(|i| f32::from_le_bytes(words[i]));
    values.iter().all(|x| x.is_finite()).then_some(values)
}

pub(crate) fn float_bytes(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

/// `None` for angles that no joint can reach.
pub(crate) fn joints(bytes: &[u8], at: usize) -> Option<ArmJoints> {
    const REACHABLE_RAD: f32 = 6.5;
    floats(bytes, at).filter(|angles| angles.iter().all(|q| q.abs() < REACHABLE_RAD)).map(|q| q.map(f64::from))
}

/// Arrays on the wire have a seventh joint.
pub(crate) fn joint_bytes(joints: &ArmJoints) -> Vec<u8> {
    float_bytes(joints.iter().map(|&q| q as f32).chain([0.0]))
}
