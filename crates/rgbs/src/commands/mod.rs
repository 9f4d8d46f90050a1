//! One module per command.

pub mod calibrate;
pub mod demo;
pub mod devices;
pub mod doctor;
pub mod eval;
pub mod export;
pub mod init;
pub mod manual;
pub mod operate;
pub mod policy;
pub mod record;
pub mod replay;
pub mod saliency;
pub mod sim;
pub mod task;
pub mod teleop;
