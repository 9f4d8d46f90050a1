use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rgbs_core::{Stamped, Time};
use rgbs_tactile::{Binary, Framing, Number, Preset, Text, guess};

/// A second of a board at rest, joined in the middle of a frame. `finish` may change each frame's bytes.
fn heard(framing: &Framing, rest: f64, seed: u64, finish: impl Fn(u8, &mut Vec<u8>)) -> Vec<Stamped<Vec<u8>>> {
    let mut random = Pcg64::seed_from_u64(seed);
    let levels: Vec<f64> = (0..framing.channels()).map(|_| rest * random.random_range(0.3..1.0)).collect();
    let mut frame = |number: u8| {
        let mut value = Vec::new();
        framing
            .encode(&levels.iter().map(|level| level + random.random_range(0.0..6.0)).collect::<Vec<_>>(), &mut value);
        finish(number, &mut value);
        value.drain(..if number == 0 { 3 } else { 0 });
        Stamped { time: Time(0) + Duration::from_millis(10) * number.into(), value }
    };
    (0..100).map(&mut frame).collect()
}

fn binary(header: &[u8], values: usize, number: Number, big_endian: bool) -> Binary {
    Binary { header: header.into(), skip: 0, values, number, big_endian, trailer: Vec::new() }
}

#[test]
fn the_framing_of_a_board_at_rest_is_found() {
    let text = [
        Preset::Twintac.text(),
        Preset::Fsr.text(),
        Text { prefix: "T: ".into(), integers: true, ..Text::new(1, 6) },
        Text { separator: Some("---".into()), ..Text::new(4, 4) },
    ];
    let binaries = [
        (binary(&[0xAA, 0x55], 16, Number::U16, false), 3000.0),
        (binary(&[0xFF, 0xFE], 12, Number::U16, true), 900.0),
        (binary(&[0xAA, 0x55], 256, Number::U8, false), 100.0),
        (binary(&[0x5A, 0xA5], 8, Number::F32, false), 1000.0),
    ];
    let text = text.map(|text| (Framing::Text(text), 500.0));
    for (framing, rest) in text.into_iter().chain(binaries.map(|(binary, rest)| (Framing::Binary(binary), rest))) {
        for seed in 0..10 {
            assert_eq!(guess(&heard(&framing, rest, seed, |_, _| {})).as_ref(), Some(&framing), "seed {seed}");
        }
    }
}

#[test]
fn a_counter_or_a_time_is_skipped() {
    let counted = Framing::Binary(Binary { skip: 1, ..binary(&[0xAA, 0x55], 8, Number::U16, false) });
    assert_eq!(guess(&heard(&counted, 3000.0, 0, |number, frame| frame[2] = number)), Some(counted));
    let stamp = |number, line: &mut Vec<u8>| _ = line.splice(..0, format!("{number}0,").into_bytes());
    let timed = heard(&Framing::Text(Text::new(1, 8)), 500.0, 0, stamp);
    assert_eq!(guess(&timed), Some(Framing::Text(Text { skip: 1, ..Text::new(1, 8) })));
}

#[test]
fn noise_prose_and_silence_get_no_proposal() {
    let mut random = Pcg64::seed_from_u64(0);
    for length in [0, 1, 7, 100, 20_000] {
        let noise: Vec<u8> = (0..length).map(|_| random.random()).collect();
        let prose = "rst:0x1 (POWERON_RESET), é boot\r\n".bytes().cycle().take(length).collect();
        for value in [noise, prose, vec![0; length]] {
            assert_eq!(guess(&[Stamped { time: Time(0), value }]), None, "{length} bytes");
        }
    }
}
