//! LeRobot checkpoints, their networks and their samplers.
//!
//! [`Checkpoint`] reads a folder's settings and checks them against the tensors' headers. [`Policy`] loads the
//! weights, encodes each observation once, and plans.

mod checkpoint;
mod compare;
mod config;
mod encoder;
mod error;
mod folder;
mod image;
mod layers;
mod options;
mod policy;
mod processor;
mod sampler;
mod tensors;
mod unet;

pub use checkpoint::Checkpoint;
pub use compare::{Difference, MadeUp};
pub use config::Shape;
pub use error::{PolicyError, Result};
pub use image::Frame;
pub use options::Options;
pub use policy::Policy;
pub use rgbs_kernels::{Backend, Isa, Precision};
pub use sampler::{Sampler, Sampling, USUAL_STEPS};
