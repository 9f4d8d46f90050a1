//! One module per command.

pub mod calibrate;
pub mod demo;
pub mod export;
pub mod operate;
pub mod policy;
pub mod saliency;
pub mod sim;
pub mod task;
