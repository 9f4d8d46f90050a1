//! An xArm6 controller at the level of bytes, and a network that can misbehave on cue.

mod controller;
mod reports;
mod servo;

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use rand::RngExt;
use rgbs_core::mischief::{Chance, span};
use rgbs_core::{ArmJoints, Plant, Stamped, Time};
use serde::{Deserialize, Serialize};

use crate::codec::{Channel, Decoder, Message};
use controller::Controller;

/// Frames or bytes that a held connection keeps before it breaks. It is half a minute of the fastest report.
const MAX_HELD_FRAMES: usize = 8192;
const MAX_HELD_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Firmware {
    /// 2.5.0
    #[default]
    Current,
    /// 1.9.0, with no port 30000 and no factory calibration.
    Older,
}

impl Firmware {
    pub(crate) fn has(self, channel: Channel) -> bool {
        self == Self::Current || channel != Channel::Motion
    }

    fn version(self) -> &'static str {
        match self {
            Self::Current => "6,6,XI1305,AC1303,v2.5.0",
            Self::Older => "6,6,XI1305,AC1303,v1.9.0",
        }
    }
}

/// A way to misbehave. Cues add up until [`Cue::Healthy`]. A time or fraction out of range is clamped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Cue {
    /// Nothing passes either way for this long, as with a pulled cable. Then the backlog does.
    Stall { seconds: f64 },
    /// The same on the control port alone.
    StallControl { seconds: f64 },
    /// The same on the report ports alone.
    StallReports { seconds: f64 },
    /// Every reply and report arrives this late.
    Lag { seconds: f64 },
    /// This fraction of replies and reports is replaced by noise.
    Corrupt {
        fraction: f64,
        #[serde(default)]
        seed: u64,
    },
    /// This fraction of replies and reports never arrives.
    Lose {
        fraction: f64,
        #[serde(default)]
        seed: u64,
    },
    /// Latches an error, such as 31 for a collision. An emergency stop, 1 to 3, stays pressed until `Healthy`.
    Fault { code: u8 },
    /// Latches a warning.
    Warn { code: u8 },
    /// Another client puts the controller in its planned mode.
    TakeOver,
    /// Requests to this register are acknowledged and have no effect. With 29, the arm does not follow.
    Ignore { register: u8 },
    /// The controller is switched to its own simulation.
    Simulate,
    /// The clock in the reports starts again from zero.
    ResetClock,
    /// Connections break, and new ones fail.
    Vanish,
    /// Ends all of the above. A latched code still has to be cleared.
    Healthy,
}

/// The emulated controller as it really is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Snapshot {
    pub state: u8,
    pub mode: u8,
    pub error: u8,
    pub warning: u8,
    pub motors_on: bool,
    /// The newest servo target that was accepted, and how many have been.
    pub target: Option<ArmJoints>,
    pub targets: u64,
}

/// One client on one port.
pub(crate) struct Connection {
    pub channel: Channel,
    /// How often the controller had vanished when this was made.
    epoch: u64,
    requests: Decoder<Message>,
    next_report: Time,
    held: VecDeque<Stamped<Vec<u8>>>,
}

#[derive(Default)]
struct Network {
    stalled_until: Time,
    control_stalled_until: Time,
    reports_stalled_until: Time,
    lag: Duration,
    corrupt: Chance,
    lose: Chance,
    has_vanished: bool,
}

impl Network {
    fn carry(&mut self, frame: Vec<u8>, now: Time) -> Option<Stamped<Vec<u8>>> {
        let value = match self.corrupt.strikes() {
            Some(random) => (0..random.random_range(1..=frame.len())).map(|_| random.random()).collect(),
            None => frame,
        };
        self.lose.strikes().is_none().then_some(Stamped { time: now + self.lag, value })
    }
}

pub(crate) struct Emulator {
    controller: Controller,
    network: Network,
    epoch: u64,
    now: Time,
}

impl Emulator {
    pub fn new(firmware: Firmware) -> Self {
        Self { controller: Controller::new(firmware), network: Network::default(), epoch: 0, now: Time(0) }
    }

    pub fn step(&mut self, now: Time, plant: &mut dyn Plant) {
        self.now = now;
        self.controller.step(now, plant);
    }

    pub fn connect(&self, channel: Channel) -> io::Result<Connection> {
        if self.network.has_vanished || !self.controller.firmware.has(channel) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (requests, held) = Default::default();
        Ok(Connection { channel, epoch: self.epoch, requests, next_report: self.now, held })
    }

    /// Takes what the client sent, and appends what it is sent. An error ends the connection.
    pub fn serve(&mut self, client: &mut Connection, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        let is_flooded = client.held.len() > MAX_HELD_FRAMES || client.requests.buffered() > MAX_HELD_BYTES;
        if client.epoch != self.epoch || is_flooded {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        let now = self.now;
        let mut is_stalled = now < self.network.stalled_until;
        if let Some(period) = reports::period(client.channel) {
            is_stalled |= now < self.network.reports_stalled_until;
            if now >= client.next_report {
                client.next_report = (client.next_report + period).max(now + period / 2);
                client.held.extend(self.network.carry(self.controller.report(client.channel), now));
            }
        } else {
            is_stalled |= now < self.network.control_stalled_until;
            client.requests.push(input);
            while !is_stalled && let Some(request) = client.requests.pop() {
                let reply = self.controller.answer(request);
                client.held.extend(reply.and_then(|reply| self.network.carry(reply.to_bytes(), now)));
            }
        }
        while let Some(frame) = client.held.pop_front_if(|frame| !is_stalled && frame.time <= now) {
            output.extend(frame.value);
        }
        Ok(())
    }

    pub fn cue(&mut self, cue: Cue) {
        let (network, controller) = (&mut self.network, &mut self.controller);
        match cue {
            Cue::Stall { seconds } => network.stalled_until = self.now + span(seconds),
            Cue::StallControl { seconds } => network.control_stalled_until = self.now + span(seconds),
            Cue::StallReports { seconds } => network.reports_stalled_until = self.now + span(seconds),
            Cue::Lag { seconds } => network.lag = span(seconds),
            Cue::Corrupt { fraction, seed } => network.corrupt = Chance::new(fraction, seed, 0),
            Cue::Lose { fraction, seed } => network.lose = Chance::new(fraction, seed, 1),
            Cue::Fault { code } => controller.raise(code),
            Cue::Warn { code } => controller.warning = code,
            Cue::TakeOver => controller.take_over(),
            Cue::Ignore { register } => controller.quirks.ignored = Some(register),
            Cue::Simulate => controller.quirks.is_simulated = true,
            Cue::ResetClock => controller.booted = Some(self.now),
            Cue::Vanish => (network.has_vanished, self.epoch) = (true, self.epoch + 1),
            Cue::Healthy => (*network, controller.quirks) = Default::default(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        self.controller.snapshot()
    }
}
