//! The files that users write: the rig, its calibration and its tasks.

mod cameras;
mod computing;
mod delays;
mod file;
mod gaps;
mod masks;
mod mount;
mod observation;
mod rig;
mod task;
mod views;
mod whole;
mod wiring;
mod write;

pub use cameras::Camera;
pub use computing::{Computing, write_plan};
pub use delays::DELAY_RANGE_S;
pub use file::{File, Read, from_disk, read_at_most};
pub use gaps::{Gap, Use};
pub use rig::Rig;
pub use task::Task;
pub use wiring::Wiring;
pub use write::{edit, replace, write_new};
