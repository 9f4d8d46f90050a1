//! Listening to a port that is not known yet.

use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use rgbs_core::{Clock, Stamped};
use serialport::{SerialPort, TTYPort};

use crate::Settings;
use crate::thread::open;

/// A second at 2 Mbaud.
const MAX_BYTES: usize = 200_000;

pub struct Probe(TTYPort);

impl Probe {
    /// The error gives the cause and the remedy.
    pub fn open(settings: &Settings) -> Result<Self, String> {
        open(settings).map(Self)
    }

    /// Sends `request`, which may be empty, and waits up to `patience` for a first byte. Returns each read of the
    /// `span` from then on.
    pub fn ask(
        &mut self,
        baud: u32,
        request: &[u8],
        patience: Duration,
        span: Duration,
    ) -> std::io::Result<Vec<Stamped<Vec<u8>>>> {
        self.0.set_baud_rate(baud)?;
        self.0.clear(serialport::ClearBuffer::Input)?;
        self.0.set_timeout(Duration::from_millis(20))?;
        self.0.write_all(request)?;
        let (clock, mut heard, mut total) = (Clock::start(), Vec::<Stamped<Vec<u8>>>::new(), 0);
        let (began, mut buffer) = (clock.now(), [0; 4096]);
        while total < MAX_BYTES && clock.now() < heard.first().map_or(began + patience, |first| first.time + span) {
            match self.0.read(&mut buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => {
                    total += heard.push_mut(Stamped { time: clock.now(), value: buffer[..count].into() }).value.len()
                }
                Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(heard)
    }
}
