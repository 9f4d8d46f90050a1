//! Asking a bus who is on it. A ping changes nothing in a servo.

use std::collections::BTreeMap;

use crate::Model;
use crate::codec::{BROADCAST, Decoder, PING, Packet};

/// The hand's own, our others, then what a new servo has.
pub const ROLL_BAUDS: [u32; 5] = [4_000_000, 3_000_000, 2_000_000, 1_000_000, 57_600];

pub fn roll_call() -> Vec<u8> {
    let mut request = Vec::new();
    Packet::Instruction { id: BROADCAST, code: PING, parameters: &[] }.encode(&mut request);
    request
}

/// The ID of each servo that answered, with the hand that its model belongs in, if any.
pub fn read_roll(bytes: &[u8]) -> BTreeMap<u8, Option<Model>> {
    let mut servos = BTreeMap::new();
    Decoder::default().push(bytes, |packet| {
        if let Packet::Status { id, data: &[low, high, _firmware], .. } = packet {
            let number = i32::from(u16::from_le_bytes([low, high]));
            servos.insert(id, [Model::Full, Model::Lite].into_iter().find(|model| model.motor().number == number));
        }
    });
    servos
}
