//! What serial devices share. A [`Driver`] and an [`Emulator`] are machines over bytes, with no I/O and no clock.
//! [`spawn`] puts a driver on a port, a [`Server`] puts an emulator on a pseudo-terminal, and a [`Loopback`] joins
//! the two in memory.

mod latency;
mod line;
mod loopback;
mod probe;
mod server;
mod tally;
mod thread;

use std::path::PathBuf;

use rgbs_core::{Plant, Time};

pub use latency::check_latency_timer;
pub use line::Cue;
pub use loopback::Loopback;
pub use probe::Probe;
pub use server::Server;
pub use tally::Tally;
pub use thread::spawn;

/// Nothing confirms a driver's last words, so they are sent this often.
const PARTING_REPEATS: usize = 3;

/// How to open a port. It is always 8N1 without flow control.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub path: PathBuf,
    pub baud: u32,
    pub dtr: bool,
    pub rts: bool,
}

/// The host's end of a line.
pub trait Driver {
    fn settings(&self) -> Settings;
    /// The port has been opened, with nothing waiting in it. `warning` is about its adapter.
    fn connect(&mut self, now: Time, warning: Option<String>);
    /// The port is lost, or still cannot be opened. `why` gives the cause and the remedy.
    fn disconnect(&mut self, why: String);
    /// Takes all the bytes that have come, which may be none, and appends those to send.
    fn step(&mut self, now: Time, input: &[u8], output: &mut Vec<u8>);
    /// When to step again if no bytes come before.
    fn due(&self) -> Time;
    /// Nobody uses the device any more.
    fn is_abandoned(&self) -> bool;
    /// Appends what makes the device safe to leave unwatched. Sending it again must be harmless.
    fn part(&self, _output: &mut Vec<u8>) {}
}

/// The device's end of a line.
pub trait Emulator {
    /// What can go wrong in the device itself, as opposed to its line.
    type Fault;

    /// Takes the host's bytes, which may be none, and sends whole frames.
    fn step(&mut self, now: Time, input: &[u8], plant: &mut dyn Plant, send: &mut dyn FnMut(&[u8]));
    fn raise(&mut self, fault: Self::Fault);
    /// Removes the causes of its faults.
    fn heal(&mut self);
    /// Its USB cable has been plugged back in.
    fn replug(&mut self) {}
    /// The length of the first frame in what the host wrote, at least 1, so that a line can harm each separately.
    fn frame_length(bytes: &[u8]) -> usize {
        bytes.len()
    }
}
