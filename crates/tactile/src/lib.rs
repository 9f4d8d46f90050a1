//! Tactile boards: each streams frames of raw counts over a serial port, and is sent nothing.

mod binary;
mod config;
mod driver;
mod emulator;
mod framing;
mod guess;
mod spikes;
mod text;

pub use binary::{Binary, Number};
pub use config::{Config, ConfigError, Preset, Scale, Tap, check_coverage};
pub use driver::{Baseline, Driver};
pub use emulator::{Emulator, Fault};
pub use framing::{Decoder, Frame, Framing};
pub use guess::guess;
pub use rgbs_serial::spawn;
pub use text::Text;

pub type Cue = rgbs_serial::Cue<Fault>;
pub type Server = rgbs_serial::Server<Emulator>;
pub type Loopback = rgbs_serial::Loopback<Driver, Emulator>;
