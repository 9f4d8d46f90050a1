//! The files that users write: the rig, its calibration and its tasks.

mod cameras;
mod computing;
mod delays;
mod file;
mod gaps;
mod masks;
mod observation;
mod rig;
mod task;

pub use cameras::Camera;
pub use computing::{Computing, write_plan};
pub use delays::DELAY_RANGE_S;
pub use file::{File, Read, edit, from_disk, replace, write_new};
pub use gaps::{Gap, Use};
pub use rig::{Rig, Wiring};
pub use task::Task;
