//! The guard: the only maker of a command that a driver accepts.

mod guard;
mod limits;

pub use guard::{CheckedCommand, Guard};
pub use limits::{Limits, LimitsError, Rejection};
