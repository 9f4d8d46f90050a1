//! A driver and an emulator joined in memory, for the simulated clock.

use rgbs_core::{Plant, Time};

use crate::line::Line;
use crate::{Cue, Driver, Emulator, PARTING_REPEATS};

pub struct Loopback<D, E> {
    driver: D,
    line: Line<E>,
    connected: bool,
    partings: usize,
    written: Vec<u8>,
}

impl<D: Driver, E: Emulator> Loopback<D, E> {
    pub fn new(driver: D, emulator: E) -> Self {
        Self { driver, line: Line::new(emulator), connected: false, partings: 0, written: Vec::new() }
    }

    /// One exchange: the driver writes, the emulator answers and the driver reads.
    pub fn step(&mut self, now: Time, plant: &mut dyn Plant) {
        let abandoned = self.driver.is_abandoned();
        if abandoned {
            if self.partings < PARTING_REPEATS {
                self.partings += 1;
                self.driver.part(&mut self.written);
            }
        } else if self.line.is_plugged_in() {
            if !std::mem::replace(&mut self.connected, true) {
                self.driver.connect(now, None);
            }
            self.driver.step(now, &[], &mut self.written);
        }
        let answer = self.line.step(now, &self.written, plant);
        self.written.clear();
        if !abandoned && !answer.is_empty() {
            self.driver.step(now, answer, &mut self.written);
        }
    }

    pub fn cue(&mut self, cue: Cue<E::Fault>) {
        self.line.cue(cue);
        if !self.line.is_plugged_in() {
            self.connected = false;
            self.written.clear();
            self.driver.disconnect("the emulated device is unplugged; cue `healthy` to plug it in".into());
        }
    }
}
