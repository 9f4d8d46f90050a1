use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rgbs_core::{HAND, Time};
use rgbs_leap::codec::{self, Decoder, MAX_LENGTH, Packet};
use rgbs_leap::{Emulator, Start};
use rgbs_serial::Emulator as _;

use crate::rig::{Fingers, config};

/// An ID, an error byte and data.
pub type Answer = (u8, u8, Vec<u8>);

pub fn hex(text: &str) -> Vec<u8> {
    text.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

pub fn encode(answers: &[Answer], fast: bool) -> Vec<u8> {
    let (mut bytes, blocks) = (Vec::new(), answers.iter().map(|(id, error, data)| (*id, *error, &data[..])));
    if fast {
        codec::fast_reply(&mut bytes, answers.len(), blocks);
    } else {
        blocks.for_each(|(id, error, data)| Packet::Status { id, error, data }.encode(&mut bytes));
    }
    bytes
}

pub fn decode(bytes: &[u8], piece: usize) -> Vec<Answer> {
    let (mut decoder, mut answers) = (Decoder::default(), Vec::new());
    for piece in bytes.chunks(piece) {
        decoder.push(piece, |packet| match packet {
            Packet::Status { id, error, data } => answers.push((id, error, data.to_vec())),
            other => panic!("nobody sent {other:?}"),
        });
        assert!(decoder.waiting() < MAX_LENGTH + 7);
    }
    answers
}

#[test]
fn the_manuals_examples_match() {
    let mut bytes = Vec::new();
    Packet::Instruction { id: 1, code: codec::PING, parameters: &[] }.encode(&mut bytes);
    Packet::Instruction { id: 1, code: codec::READ, parameters: &[132, 0, 4, 0] }.encode(&mut bytes);
    assert_eq!(bytes, hex("FF FF FD 00 01 03 00 01 19 4E FF FF FD 00 01 07 00 02 84 00 04 00 1D 15"));
    assert_eq!(decode(&hex("FF FF FD 00 01 07 00 55 00 06 04 26 65 5D"), 1), [(1, 0, vec![0x06, 0x04, 0x26])]);
}

/// Mostly the bytes of a header, so that stuffing and false starts are common.
fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![3 => Just(0xFF), 2 => Just(0xFD), 1 => Just(0), 2 => any::<u8>()]
}

fn reply() -> impl Strategy<Value = Vec<Answer>> {
    let answers = |data: Vec<Vec<u8>>| (0..).zip(data).map(|(id, data)| (id, id % 2 * codec::ALERT, data)).collect();
    (1..40usize).prop_flat_map(|count| vec(vec(byte(), count), HAND)).prop_map(answers)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_reply_survives_any_split(reply in reply(), fast: bool, piece in 1..100usize) {
        prop_assert_eq!(decode(&encode(&reply, fast), piece), reply);
    }

    #[test]
    fn damage_gives_no_false_answer_and_costs_only_that_reply(
        first in reply(), second in reply(), fast: bool, at: Index, flip in 0..=255u8, noise in vec(byte(), 0..40),
        piece in 1..100usize,
    ) {
        let mut bytes = encode(&first, fast);
        let at = at.index(bytes.len());
        if flip % 2 == 0 { bytes.truncate(at) } else { bytes[at] ^= flip }
        bytes.extend(noise);
        bytes.extend(encode(&second, fast));
        let answers = decode(&bytes, piece);
        prop_assert!(answers.ends_with(&second));
        prop_assert!(answers[..answers.len() - HAND].iter().all(|answer| first.contains(answer)));
    }

    #[test]
    fn noise_gives_nothing(noise in vec(byte(), 0..4000), piece in 1..100usize) {
        prop_assert_eq!(decode(&noise, piece), []);
    }

    #[test]
    fn the_emulator_survives_any_instruction(
        packets in vec((
            prop_oneof![0..17u8, Just(codec::BROADCAST)],
            prop::sample::select(&[1u8, 2, 3, 8, 0x82, 0x83, 0x8A, 0x92][..]),
            vec(prop_oneof![Just(0), 0..5u8, 0..150u8, any::<u8>()], 0..12),
        ), 0..50),
    ) {
        let (mut emulator, mut fingers) = (Emulator::new(&config(), Start::PoweredUp), Fingers::new());
        for (id, code, parameters) in packets {
            let mut bytes = Vec::new();
            Packet::Instruction { id, code, parameters: &parameters }.encode(&mut bytes);
            emulator.step(Time(0), &bytes, &mut fingers, &mut |frame| assert!(frame.starts_with(&codec::HEADER)));
        }
    }
}
