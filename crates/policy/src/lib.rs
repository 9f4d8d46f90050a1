//! LeRobot checkpoints, their networks and their samplers.
//!
//! [`Checkpoint`] reads a folder's settings and checks them against the tensors' headers. [`Policy`] loads the
//! weights, encodes each observation once, and plans.

mod act;
mod attention;
mod backbone;
mod checkpoint;
mod compare;
mod config;
mod denoiser;
mod encoder;
mod ensemble;
mod error;
mod folder;
mod fusion;
mod image;
mod layers;
mod mlp;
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
pub use fusion::Fusion;
pub use image::Frame;
pub use options::Options;
pub use policy::{Policy, Readings};
pub use rgbs_kernels::{Backend, Isa, Precision};
pub use sampler::{Sampler, Sampling, USUAL_STEPS};
