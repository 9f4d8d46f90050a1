//! Projection, cropping and resizing.

mod calibration;
mod distortion;
mod intrinsics;
mod resize;

pub use calibration::{Calibration, CalibrationEntry, Example, Mount};
pub use distortion::{Distortion, LensModel};
pub use intrinsics::Intrinsics;
pub use resize::{Resizer, Window};

#[derive(Debug, thiserror::Error)]
pub enum CameraError {
    #[error("`{key}` is {found}, expected {expected}")]
    Value { key: &'static str, found: String, expected: &'static str },
    #[error("a frame is {}x{}, expected {}x{}", found[0], found[1], expected[0], expected[1])]
    FrameSize { found: [usize; 2], expected: [usize; 2] },
}
