//! States, faults, limits, and the guard: the only maker of a command that a driver accepts.

mod envelope;
mod fault;
mod grip;
mod guard;
mod limits;
mod plan;
mod supervisor;
#[cfg(any(test, feature = "testing"))]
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
