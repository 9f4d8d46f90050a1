//! Why a configuration is refused, or the arm is offline or faulted.

use std::time::Duration;

use crate::codec::Channel;
use crate::codes;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum XarmError {
    #[error("`arm.{key}` is {found}, expected {expected}")]
    Config { key: &'static str, found: String, expected: &'static str },
    #[error("the arm's {channel} failed: {cause}; check `arm.host`, the cable and the control box's power")]
    Socket { channel: Channel, cause: String },
    #[error("the arm's {channel} was silent for {limit:?}; check `arm.host`, the cable and the control box's power")]
    Silent { channel: Channel, limit: Duration },
    #[error("the controller calls itself {found:?}, expected {expected}")]
    Unsupported { found: String, expected: &'static str },
    #[error("{}", codes::error(*.0))]
    Controller(u8),
    #[error("the controller stopped or left servo mode; close other clients, such as UFACTORY Studio, then clear")]
    Interrupted,
    #[error("the controller refused register {0}; look for an error in UFACTORY Studio, and update the firmware")]
    Refused(u8),
    #[error("the arm's {setting} reads back as {found}, expected {expected}; close other clients, then clear")]
    ReadBack { setting: &'static str, found: String, expected: String },
    #[error("the controller is in its simulation mode, so the arm would not move; choose Real in UFACTORY Studio")]
    Simulated,
    #[error(
        "joint{joint} is at {found:.3} rad, expected {lower:.3} to {upper:.3}; move it back from UFACTORY Studio, \
         then clear"
    )]
    OutOfRange { joint: usize, found: f64, lower: f32, upper: f32 },
    #[error(
        "the first target for joint{joint} is {gap:.3} rad from where it is, limit {limit:.3} rad; clear, and enable \
         with the arm at rest"
    )]
    FirstTarget { joint: usize, gap: f64, limit: f64 },
    #[error(
        "targets were held up until joint{joint} was {gap:.3} rad behind, limit {limit:.3} rad; use a direct cable \
         and real-time priority, then clear"
    )]
    Behind { joint: usize, gap: f64, limit: f64 },
}
