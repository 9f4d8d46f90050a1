//! The LEAP Hand: sixteen Dynamixel servos on one half-duplex bus, with IDs 0 to 15.

mod bus;
pub mod codec;
mod config;
mod driver;
mod emulator;
mod enable;
mod health;
mod roll;
mod servo;
pub mod table;

pub use config::{Config, ConfigError, Gains, Model};
pub use driver::Driver;
pub use emulator::{Emulator, Fault, Start};
pub use rgbs_serial::spawn;
pub use roll::{ROLL_BAUDS, read_roll, roll_call};

pub type Cue = rgbs_serial::Cue<Fault>;
pub type Server = rgbs_serial::Server<Emulator>;
pub type Loopback = rgbs_serial::Loopback<Driver, Emulator>;
