//! States, faults, limits, and the guard: the only maker of a command that a driver accepts.

mod envelope;
mod fault;
mod grip;
mod guard;
mod limits;
mod plan;
mod supervisor;
#[cfg(feature = "testing")]
pub mod testing;

pub use envelope::{Clearance, Envelope, Obstacle};
pub use fault::{Fault, Reaction, Source};
pub use grip::Grip;
pub use guard::{CheckedCommand, Guard};
pub use limits::{Limits, LimitsError, Settings, Tighter, Workspace};
pub use plan::{Adjusted, Rejection};
pub use supervisor::{Mode, Supervisor};

/// The control period in seconds.
pub const DT: f64 = rgbs_core::TICK.as_secs_f64();
/// An operator's input that is older than this opens the clutch.
pub const OPERATOR_SILENCE: std::time::Duration = std::time::Duration::from_millis(200);

/// NaN needs a test of its own: `min` and `max` discard it, and every comparison with it is false.
fn is_finite(values: &[f64]) -> bool {
    values.iter().all(|value| value.is_finite())
}

/// The greatest magnitude among the arm's joints.
fn largest(values: &rgbs_core::ArmJoints) -> f64 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}
