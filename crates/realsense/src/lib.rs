//! Colour frames from a RealSense D435. Only the `realsense` feature links librealsense; without it, the same
//! functions return [`Error::NotBuilt`].

// Everything but `device` is plain Rust, which is tested without the feature and used only with it.
#![cfg_attr(not(feature = "realsense"), allow(dead_code))]

mod capture;
mod config;
#[cfg(feature = "realsense")]
mod device;
mod offer;
mod stamp;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;

use rgbs_core::Clock;
use rgbs_core::device::FrameInput;

pub use capture::Capture;
pub use config::Config;
pub use offer::{Mode, Offer, choose};
use worker::Library;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this build of rgbs cannot use RealSense cameras; install librealsense 2.56 and build with \
         `--features realsense`, as docs/devices/realsense.md shows"
    )]
    NotBuilt,
    #[error("`{key}` is {found}, expected {expected}")]
    Value { key: &'static str, found: String, expected: &'static str },
    #[error("{0}")]
    Library(String),
    #[error("cannot start a camera's thread: {0}")]
    Thread(#[from] std::io::Error),
}

/// A recording that librealsense plays in a camera's place.
#[derive(Clone, Debug)]
pub struct Bag {
    pub path: PathBuf,
    pub looped: bool,
}

/// Returns at once. A camera that is missing is no error here: it is `Offline`, and its report says why.
pub fn spawn(config: &Config, clock: Clock, frames: FrameInput) -> Result<Capture, Error> {
    Capture::start(library(None)?, config, clock, frames)
}

/// [`spawn`] for tests and for looking at recordings. No rig file can ask for it, as the frames pass for live ones.
pub fn play(bag: Bag, config: &Config, clock: Clock, frames: FrameInput) -> Result<Capture, Error> {
    Capture::start(library(Some(bag))?, config, clock, frames)
}

/// The cameras that are plugged in. It calls librealsense on this thread, so a hung camera can block it.
pub fn connected() -> Result<Vec<Offer>, Error> {
    library(None)?.offers().map_err(Error::Library)
}

#[cfg(feature = "realsense")]
fn library(bag: Option<Bag>) -> Result<Arc<dyn Library>, Error> {
    Ok(Arc::new(device::Librealsense { bag }))
}

#[cfg(not(feature = "realsense"))]
fn library(_: Option<Bag>) -> Result<Arc<dyn Library>, Error> {
    Err(Error::NotBuilt)
}
