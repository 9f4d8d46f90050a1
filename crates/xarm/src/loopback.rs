//! Driver and emulator joined in memory, for the simulated clock.

use std::io;
use std::mem::take;

use rgbs_core::{Plant, Time};

use crate::codec::Channel;
use crate::driver::Wire;
use crate::emulator::{Connection, Emulator};
use crate::{Cue, Driver, Firmware, Snapshot};

pub struct Loopback {
    driver: Driver,
    memory: Memory,
}

struct Memory {
    emulator: Emulator,
    open: Vec<(Connection, Vec<u8>)>,
    sent: Vec<u8>,
}

impl Loopback {
    pub fn new(driver: Driver) -> Self {
        Self::with_firmware(driver, Firmware::default())
    }

    pub fn with_firmware(driver: Driver, firmware: Firmware) -> Self {
        Self { driver, memory: Memory { emulator: Emulator::new(firmware), open: Vec::new(), sent: Vec::new() } }
    }

    /// A request is answered at once, and the driver reads the reply in the next step.
    pub fn step(&mut self, now: Time, plant: &mut dyn Plant) {
        self.memory.sent.clear();
        self.memory.emulator.step(now, plant);
        self.driver.step(now, &mut self.memory);
    }

    pub fn cue(&mut self, cue: Cue) {
        self.memory.emulator.cue(cue);
    }

    pub fn snapshot(&self) -> Snapshot {
        self.memory.emulator.snapshot()
    }

    /// What the driver wrote to the control port in the last step.
    pub fn sent(&self) -> &[u8] {
        &self.memory.sent
    }
}

impl Memory {
    fn serve(&mut self, channel: Channel, input: &[u8]) -> io::Result<&mut Vec<u8>> {
        let found = self.open.iter_mut().find(|(connection, _)| connection.channel == channel);
        let (connection, output) = found.ok_or(io::ErrorKind::ConnectionRefused)?;
        self.emulator.serve(connection, input, output)?;
        Ok(output)
    }
}

impl Wire for Memory {
    fn open(&mut self, channel: Channel) {
        self.open.extend(self.emulator.connect(channel).map(|connection| (connection, Vec::new())));
    }

    fn send(&mut self, bytes: &[u8]) {
        self.sent.extend_from_slice(bytes);
        // The next `receive` fails in the same way.
        let _ = self.serve(Channel::Control, bytes);
    }

    fn receive(&mut self, channel: Channel) -> io::Result<Vec<u8>> {
        self.serve(channel, &[]).map(take)
    }

    fn abort(&mut self) {
        self.open.clear();
    }
}
