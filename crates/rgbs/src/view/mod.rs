//! Feeds the live page from a pipeline, for the daemon and the demo alike.

mod feed;
mod settings;
mod spectator;

pub use feed::{Feed, Report, setup};
pub use settings::{Address, Settings};
pub use spectator::{Spectator, monitors, serve};
