//! An emulator behind a line that can misbehave.

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;
use rgbs_core::mischief::{Chance, span};
use rgbs_core::{Plant, Stamped, Time};
use serde::{Deserialize, Serialize};

use crate::Emulator;

/// Frames beyond this many are lost, as in a full buffer.
const QUEUE_FRAMES: usize = 1024;

/// Makes an emulated device misbehave. Cues add up until `Healthy`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Cue<F> {
    /// Holds back the frames in both directions for this long, then delivers them at once.
    Stall { seconds: f64 },
    /// Delays each of the device's frames.
    Lag { seconds: f64 },
    /// Changes one byte in this fraction of the frames, in both directions.
    Corrupt {
        fraction: f64,
        #[serde(default)]
        seed: u64,
    },
    /// Drops this fraction of the frames, in both directions.
    Lose {
        fraction: f64,
        #[serde(default)]
        seed: u64,
    },
    /// Something goes wrong in the device itself.
    Fault(F),
    /// Pulls the USB cable.
    Vanish,
    /// Ends all of the above.
    Healthy,
}

#[derive(Default)]
struct Harm {
    /// A stall starts at the next step, since a cue comes without the time.
    stall: Option<Duration>,
    stalled_until: Time,
    lag: Duration,
    corrupt: Chance,
    lose: Chance,
    unplugged: bool,
}

/// Frames on their way, each with the time at which it arrives.
#[derive(Default)]
struct Queue(VecDeque<Stamped<Vec<u8>>>);

impl Queue {
    fn put(&mut self, harm: &mut Harm, time: Time, frame: &[u8]) {
        if harm.unplugged || self.0.len() == QUEUE_FRAMES || harm.lose.strikes().is_some() {
            return;
        }
        let mut value = frame.to_vec();
        if let Some(random) = harm.corrupt.strikes() {
            value[random.random_range(0..frame.len())] ^= random.random_range(1..=u8::MAX);
        }
        self.0.push_back(Stamped { time, value });
    }

    fn take(&mut self, harm: &Harm, now: Time, bytes: &mut Vec<u8>) {
        bytes.clear();
        while let Some(frame) = self.0.pop_front_if(|frame| frame.time.max(harm.stalled_until) <= now) {
            bytes.extend(frame.value);
        }
    }
}

pub(crate) struct Line<E> {
    emulator: E,
    harm: Harm,
    to_device: Queue,
    to_host: Queue,
    arrived: Vec<u8>,
}

impl<E: Emulator> Line<E> {
    pub fn new(emulator: E) -> Self {
        let (to_device, to_host) = Default::default();
        Self { emulator, harm: Harm::default(), to_device, to_host, arrived: Vec::new() }
    }

    pub fn is_plugged_in(&self) -> bool {
        !self.harm.unplugged
    }

    pub fn cue(&mut self, cue: Cue<E::Fault>) {
        match cue {
            Cue::Stall { seconds } => self.harm.stall = Some(span(seconds)),
            Cue::Lag { seconds } => self.harm.lag = span(seconds),
            Cue::Corrupt { fraction, seed } => self.harm.corrupt = Chance::new(fraction, seed, 0),
            Cue::Lose { fraction, seed } => self.harm.lose = Chance::new(fraction, seed, 1),
            Cue::Fault(fault) => self.emulator.raise(fault),
            Cue::Vanish => {
                self.harm.unplugged = true;
                (self.to_device, self.to_host) = Default::default();
            }
            Cue::Healthy => {
                self.emulator.heal();
                if std::mem::take(&mut self.harm).unplugged {
                    self.emulator.replug();
                }
                self.to_host.0.iter_mut().for_each(|frame| frame.time = Time(0));
            }
        }
    }

    /// Takes what the host wrote, and returns what reaches the host.
    pub fn step(&mut self, now: Time, mut written: &[u8], plant: &mut dyn Plant) -> &[u8] {
        let Self { emulator, harm, to_device, to_host, arrived } = self;
        if let Some(stall) = harm.stall.take() {
            harm.stalled_until = now + stall;
        }
        while !written.is_empty() {
            let (frame, rest) = written.split_at(E::frame_length(written));
            to_device.put(harm, now, frame);
            written = rest;
        }
        to_device.take(harm, now, arrived);
        let arrival = now + harm.lag;
        emulator.step(now, arrived, plant, &mut |frame| to_host.put(harm, arrival, frame));
        to_host.take(harm, now, arrived);
        arrived
    }
}
