//! Projection, cropping, resizing and calibration files.

mod calibration;
mod distortion;
pub mod edit;
pub mod import;
mod intrinsics;
mod resize;
mod update;

pub use calibration::{Calibration, CalibrationEntry, Example, Mount};
pub use distortion::{Distortion, LensModel};
pub use intrinsics::Intrinsics;
pub use resize::{Resizer, Window};
pub use update::update;

#[derive(Debug, thiserror::Error)]
pub enum CameraError {
    #[error("`{key}` is {found}, expected {expected}")]
    Value { key: &'static str, found: String, expected: &'static str },
    #[error("a frame is {}x{}, expected {}x{}", found[0], found[1], expected[0], expected[1])]
    FrameSize { found: [usize; 2], expected: [usize; 2] },
    #[error("{0}")]
    Import(String),
}
