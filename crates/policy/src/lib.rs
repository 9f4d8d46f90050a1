//! LeRobot checkpoints, their networks and their samplers.
//!
//! [`Checkpoint`] reads a folder's settings and checks them against the tensors' headers. [`Policy`] loads the
//! weights, encodes each observation once, and plans.

mod checkpoint;
mod config;
mod encoder;
mod error;
mod folder;
mod image;
mod layers;
mod policy;
mod processor;
mod sampler;
mod tensors;
mod unet;

pub use checkpoint::Checkpoint;
pub use config::Shape;
pub use error::{PolicyError, Result};
pub use image::Frame;
pub use policy::{Options, Policy};
pub use sampler::Sampler;
