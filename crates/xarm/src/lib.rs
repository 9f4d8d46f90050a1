//! The xArm6 over TCP: codec, driver and emulator.
//!
//! [`Driver`] and the emulator are machines over bytes. [`spawn`] gives the driver sockets, [`Server`] gives the
//! emulator sockets, and [`Loopback`] joins the two in memory.

pub mod codec;
pub mod codes;
mod config;
mod driver;
mod emulator;
mod error;
mod geometry;
mod loopback;
mod server;
mod socket;
mod thread;

pub use config::{Config, Payload};
pub use driver::Driver;
pub use emulator::{Cue, Firmware, Snapshot};
pub use error::XarmError;
pub use geometry::{Origin, Origins};
pub use loopback::Loopback;
pub use server::Server;
pub use thread::spawn;
