//! The files that users write: the rig, its calibration and its tasks.

mod file;
mod rig;
mod task;

pub use file::from_disk;
pub use rig::Rig;
pub use task::Task;
