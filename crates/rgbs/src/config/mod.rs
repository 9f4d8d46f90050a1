//! The files that users write: the rig, its calibration and its tasks.

mod cameras;
mod computing;
mod file;
mod observation;
mod rig;
mod task;

pub use cameras::Camera;
pub use computing::{Computing, write_plan};
pub use file::{File, Read, from_disk, replace, write_new};
pub use rig::{Rig, Wiring};
pub use task::Task;
