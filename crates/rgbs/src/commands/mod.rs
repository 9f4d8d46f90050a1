//! One module per command.

pub mod calibrate;
pub mod demo;
pub mod export;
pub mod policy;
pub mod saliency;
