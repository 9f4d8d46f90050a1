//! Joints, time, frames and the links to devices. Units are radians, metres, seconds and newtons.

pub mod device;
mod file;
mod joints;
mod manifest;
pub mod mischief;
mod observation;
mod plant;
mod time;

pub use file::open_regular;
pub use joints::{ARM, ArmJoints, Forces, HAND, HandJoints, JOINT_NAMES, JOINTS, Joints, NODES, join, lerp, split};
pub use manifest::{ImageSettings, Manifest, ManifestError, MotionLimits, RateLimits, SaliencySettings};
pub use observation::{Blob, Chunk, Image, MAX_CHUNK_ROWS, Observation, Pilot, Tick, View};
pub use plant::{FingerDrive, JointStates, Plant};
pub use time::{Clock, Stamped, TICK, Time};
