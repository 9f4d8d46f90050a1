//! Sixteen emulated servos on one bus, driving the fingers of a plant.

use std::time::Duration;

use rgbs_core::{HAND, Plant, Time};
use serde::{Deserialize, Serialize};

use crate::Config;
use crate::codec::{self, BROADCAST, Decoder, Packet};
use crate::servo::{AMBIENT_CELSIUS, BAD_INSTRUCTION, BAD_LENGTH, NO_ACCESS, Servo};
use crate::table::*;

/// How often the servos look at their joints when nobody asks.
const IDLE_PERIOD: Duration = Duration::from_millis(10);
const SUPPLY_VOLTS: f64 = 5.0;
const FIRMWARE_VERSION: u8 = 52;
const FIRST_FIRMWARE_WITH_FAST_READ: u8 = 46;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// A new hand that has just been given power: limp, in the wrong mode and with no cap on its current.
    PoweredUp,
    /// As an earlier run leaves it: configured, and holding the plant's first pose with the holding current.
    Holding,
}

/// A motor that the hand does not have is ignored. An error that a servo has latched lasts until it is rebooted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Fault {
    /// The motor shuts down from overload.
    Overload {
        motor: usize,
    },
    /// The motor is now at this temperature.
    Heat {
        motor: usize,
        celsius: u8,
    },
    /// The motor loses power for a moment, and comes back limp.
    Restart {
        motor: usize,
    },
    /// The motor's data wire is broken.
    Silent {
        motor: usize,
    },
    Supply {
        volts: f32,
    },
    /// Before version 46 there is no fast sync read.
    Firmware {
        version: u8,
    },
}

pub struct Emulator {
    servos: [Servo; HAND],
    decoder: Decoder,
    volts: f64,
    firmware: u8,
    sensed: Option<Time>,
}

impl Emulator {
    pub fn new(config: &Config, start: Start) -> Self {
        let servos = std::array::from_fn(|motor| {
            let mut servo = Servo::new(motor, config.model);
            if start == Start::Holding {
                let holding = config.holding_cap_ma().into();
                let left =
                    [(RETURN_DELAY, 0), (OPERATING_MODE, CAPPED_POSITION_MODE), (GOAL_CURRENT, holding), (TORQUE, 1)];
                left.into_iter().chain(config.gains.of(motor)).for_each(|(at, value)| servo.table.set(at, value));
            }
            servo
        });
        Self { servos, decoder: Decoder::default(), volts: SUPPLY_VOLTS, firmware: FIRMWARE_VERSION, sensed: None }
    }

    fn serve(&mut self, id: u8, code: u8, parameters: &[u8], send: &mut dyn FnMut(&[u8])) {
        let word = |low: u8, high: u8| usize::from(u16::from_le_bytes([low, high]));
        match (id, code, parameters) {
            (BROADCAST, codec::SYNC_READ | codec::FAST_SYNC_READ, &[a, b, c, d, ref ids @ ..]) => {
                let (address, count) = (word(a, b), word(c, d));
                // Each servo waits for the one before it, so the answer stops at the first that is silent.
                let blocks = ids.iter().map_while(|&id| {
                    let servo = self.servos.iter().find(|servo| servo.hears() && servo.id() == id)?;
                    let data = servo.table.0.get(address..address + count)?;
                    (servo.table.get(STATUS_LEVEL) > 0).then_some((id, servo.error_byte(0), data))
                });
                if code == codec::SYNC_READ {
                    blocks.for_each(|(id, error, data)| answer(Packet::Status { id, error, data }, send));
                } else if self.firmware >= FIRST_FIRMWARE_WITH_FAST_READ {
                    let mut reply = Vec::new();
                    codec::fast_reply(&mut reply, ids.len(), blocks);
                    if !reply.is_empty() {
                        send(&reply);
                    }
                }
            }
            (BROADCAST, codec::SYNC_WRITE, &[a, b, c, d, ref entries @ ..]) => {
                for entry in entries.chunks_exact(1 + word(c, d)) {
                    for servo in self.addressed(entry[0]) {
                        // A sync write has no answer in which to refuse.
                        let _ = servo.write(word(a, b), &entry[1..]);
                    }
                }
            }
            _ => {
                for servo in self.addressed(id) {
                    let (own_id, level, table) = (servo.id(), servo.table.get(STATUS_LEVEL), servo.table);
                    let identity = [table.0[0], table.0[1], table.get(FIRMWARE) as u8];
                    let (least_level, result): (_, Result<&[u8], u8>) = match (code, parameters) {
                        (codec::PING, []) => (0, Ok(&identity)),
                        (codec::READ, &[a, b, c, d]) => {
                            (1, table.0.get(word(a, b)..word(a, b) + word(c, d)).ok_or(NO_ACCESS))
                        }
                        (codec::WRITE, &[a, b, ref data @ ..]) => (2, servo.write(word(a, b), data).map(|()| &[][..])),
                        (codec::REBOOT, []) => {
                            servo.reboot();
                            (2, Ok(&[]))
                        }
                        (codec::PING | codec::READ | codec::WRITE | codec::REBOOT, _) => (2, Err(BAD_LENGTH)),
                        _ => (2, Err(BAD_INSTRUCTION)),
                    };
                    if level >= least_level && (id != BROADCAST || code == codec::PING) {
                        let error = servo.error_byte(result.err().unwrap_or(0));
                        answer(Packet::Status { id: own_id, error, data: result.unwrap_or_default() }, send);
                    }
                }
            }
        }
    }

    fn addressed(&mut self, id: u8) -> impl Iterator<Item = &mut Servo> {
        self.servos.iter_mut().filter(move |servo| servo.hears() && (id == BROADCAST || servo.id() == id))
    }

    fn with(&mut self, motor: usize, change: impl FnOnce(&mut Servo)) {
        self.servos.get_mut(motor).map(change);
    }
}

fn answer(status: Packet, send: &mut dyn FnMut(&[u8])) {
    let mut frame = Vec::new();
    status.encode(&mut frame);
    send(&frame);
}

impl rgbs_serial::Emulator for Emulator {
    type Fault = Fault;

    fn step(&mut self, now: Time, input: &[u8], plant: &mut dyn Plant, send: &mut dyn FnMut(&[u8])) {
        if input.is_empty() && self.sensed.is_some_and(|sensed| now - sensed < IDLE_PERIOD) {
            return;
        }
        let (elapsed, joints) = (now - self.sensed.replace(now).unwrap_or(now), plant.joints());
        for servo in &mut self.servos {
            servo.table.set(FIRMWARE, self.firmware.into());
            servo.sense(now, elapsed, &joints, self.volts);
        }
        let mut decoder = std::mem::take(&mut self.decoder);
        decoder.push(input, |packet| {
            if let Packet::Instruction { id, code, parameters } = packet {
                self.addressed(BROADCAST).for_each(Servo::feed_watchdog);
                self.serve(id, code, parameters, send);
            }
        });
        self.decoder = decoder;
        for (motor, servo) in self.servos.iter().enumerate() {
            plant.drive_finger(motor, servo.drive());
        }
    }

    fn raise(&mut self, fault: Fault) {
        match fault {
            Fault::Overload { motor } => self.with(motor, |servo| servo.trip(OVERLOAD)),
            Fault::Heat { motor, celsius } => self.with(motor, |servo| servo.celsius = celsius.into()),
            Fault::Restart { motor } => self.with(motor, Servo::reboot),
            Fault::Silent { motor } => self.with(motor, |servo| servo.is_wired = false),
            Fault::Supply { volts } => self.volts = volts.into(),
            Fault::Firmware { version } => self.firmware = version,
        }
    }

    fn heal(&mut self) {
        (self.volts, self.firmware) = (SUPPLY_VOLTS, FIRMWARE_VERSION);
        self.servos.iter_mut().for_each(|servo| (servo.is_wired, servo.celsius) = (true, AMBIENT_CELSIUS));
    }

    fn frame_length(bytes: &[u8]) -> usize {
        codec::find_header(&bytes[1..]).map_or(bytes.len(), |at| at + 1)
    }
}
