//! An emulated board, which sends a plant's forces as raw counts in any framing.

use std::time::Duration;

use rgbs_core::{NODES, Plant, Time};
use serde::{Deserialize, Serialize};

use crate::config::Tap;
use crate::{Config, ConfigError, Framing};

const PERIOD: Duration = Duration::from_millis(20);
/// In the manner of an ESP32's ROM: text with numbers in it, which are no readings.
const BANNER: &[u8] = b"ESP-ROM:emulated-1\r\nrst:0x1 (POWERON),boot:0x8\r\nload 1 2 3 4 5 6 7\r\n\r\n";

/// A node that the board does not feed is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Fault {
    /// The node's channel sends this count, whatever presses on it.
    Stuck { node: usize, count: i32 },
    /// Every channel's resting count moves by this much.
    Drift { counts: i32 },
    /// The board resets, and prints its banner.
    Restart,
}

pub struct Emulator {
    framing: Framing,
    taps: Vec<Tap>,
    range: [f64; 2],
    is_booting: bool,
    stuck: [Option<f64>; NODES],
    drift: f64,
    due: Time,
}

impl Emulator {
    /// The board for which `config` is right: its driver reads newtons, in steps of `scale` or finer.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let (taps, framing, range) = (config.taps()?, config.framing()?, config.range());
        Ok(Self { framing, taps, range, is_booting: true, stuck: [None; NODES], drift: 0.0, due: Time(0) })
    }

    fn counts(&self, plant: &dyn Plant) -> Vec<f64> {
        let ([low, high], forces) = (self.range, plant.forces());
        let or = |bound: f64, otherwise: f64| if bound.is_finite() { bound } else { otherwise };
        let mut counts = vec![or(low, 0.0); self.framing.channels()];
        for &Tap { channel, node, scale } in &self.taps {
            // Each channel rests at a count of its own, a little way from the end that it moves away from.
            let offset = (20 + channel * 7 % 20) as f64;
            let rest = if scale > 0.0 { or(low, 0.0) + offset } else { or(high, 255.0) - offset };
            let count = self.stuck[node].unwrap_or(rest + self.drift + f64::from(forces[node]) / scale);
            counts[channel] = count.clamp(low, high);
        }
        counts
    }
}

impl rgbs_serial::Emulator for Emulator {
    type Fault = Fault;

    fn step(&mut self, now: Time, _input: &[u8], plant: &mut dyn Plant, send: &mut dyn FnMut(&[u8])) {
        if now < self.due {
            return;
        }
        self.due = if now - self.due < PERIOD / 2 { self.due + PERIOD } else { now + PERIOD };
        if std::mem::take(&mut self.is_booting) {
            return send(BANNER);
        }
        let mut frame = Vec::new();
        self.framing.encode(&self.counts(plant), &mut frame);
        send(&frame);
    }

    fn raise(&mut self, fault: Fault) {
        match fault {
            Fault::Stuck { node, count } if node < NODES => self.stuck[node] = Some(count.into()),
            Fault::Stuck { .. } => {}
            Fault::Drift { counts } => self.drift = counts.into(),
            Fault::Restart => self.is_booting = true,
        }
    }

    fn heal(&mut self) {
        (self.stuck, self.drift) = ([None; NODES], 0.0);
    }

    /// A board is powered by its USB cable.
    fn replug(&mut self) {
        self.is_booting = true;
    }
}
