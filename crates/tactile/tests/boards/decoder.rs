use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rgbs_core::Time;
use rgbs_tactile::{Config, Framing};

use crate::known_boards;

/// Each burst is followed by a pause, and arrives in pieces of `piece` bytes.
fn decode(framing: &Framing, bursts: &[impl AsRef<[u8]>], piece: usize) -> Vec<Vec<f64>> {
    let (mut decoder, mut now, mut frames) = (framing.decoder().unwrap(), Time(0), Vec::new());
    for burst in bursts {
        for piece in burst.as_ref().chunks(piece).chain([&[][..]]) {
            now += Duration::from_millis(if piece.is_empty() { 10 } else { 0 });
            decoder.push(now, piece, |frame| frames.extend(frame.map(|frame| frame.value.to_vec())));
            assert!(decoder.waiting() <= 4096);
        }
    }
    frames
}

fn framing(board: usize) -> Framing {
    known_boards()[board].framing().unwrap()
}

fn counting(to: u8) -> Vec<f64> {
    (1..=to).map(f64::from).collect()
}

#[test]
fn a_twintac_line_is_eight_plain_numbers_and_nothing_else() {
    let good = ["1 2 3 4 5 6 7 8\n", "1.00 2.0 3 4 5 6 7 8 \r\n", " 1,2, 3;4\t5  6 7 8\r\n"];
    let bad = [
        "7",
        "7 8 9",
        "7 nan",
        "7 inf",
        "7 ovf",
        "7 1e3",
        "7 .8",
        "7 8.",
        "7 +8",
        "7 8.1.2",
        "7 8-1",
        "7 \u{b5}8",
        "7\r8",
    ];
    // The first line is dropped whatever it holds, since its start may have been missed.
    let mut lines = vec!["9 2 3 4 5 6 7 8\n".to_string(), "rst:0x1 1 2 3 4 5 6 7 8\n".into()];
    lines.extend(bad.map(|end| format!("1 2 3 4 5 6 {end}\n")));
    lines.extend([format!("1 2 3 4 5 6 7 8{}9\n", " ".repeat(5000)), format!("1 2 3 4 5 6 7 {}\n", "9".repeat(400))]);
    lines.extend(good.map(String::from));
    assert_eq!(decode(&framing(0), &lines, 7), vec![counting(8); 3]);
}

#[test]
fn fsr_rows_never_rotate() {
    let [a, b, c] = ["1 2 3 4\n", "5 6 7 8\n", "9 10 11 12\n"];
    let frames = |bursts: &[&[&str]]| {
        let frames = decode(&framing(1), &Vec::from_iter(bursts.iter().map(|burst| burst.concat())), 5);
        assert!(frames.iter().all(|frame| *frame == counting(12)), "{frames:?}");
        frames.len()
    };
    assert_eq!(frames(&[&[b, c], &[a, b, c]]), 1, "joined in mid-frame");
    assert_eq!(frames(&[&[c, "\n", a, b, c, "\r\n", a, c, "\n", a, b, c, "\n"]]), 2, "blank lines and no pause");
    assert_eq!(frames(&[&[c], &[a, c], &[a, b, c], &[a, b, c]]), 1, "a line lost");
    assert_eq!(frames(&[&[c], &[a], &[b, c, a], &[b, c], &[a, b, c], &[a, b, c]]), 1, "pauses inside frames");
    assert_eq!(frames(&[&[c], &[a, "5 6"], &[" 7 8\n", c]]), 1, "a pause inside a line");
    assert_eq!(frames(&[&[c], &[a, b, c, a, b, c]]), 1, "read late");
    assert_eq!(frames(&[&[c], &[a, "5 6.7 8 9\n", c], &[a, b, c]]), 1, "a decimal point");
}

#[test]
fn binary_values_follow_their_type_and_byte_order() {
    let frame = [0xA5, 9, 9, 0x01, 0x02, 0xFF, 0xFE, 0x80, 0x00, 0x00, 0x5A, 0x5A];
    assert_eq!(decode(&framing(7), &[frame], 1), [[258.0, -2.0, -32768.0, 90.0]]);
    let floats = |first: f32| [&first.to_le_bytes()[..], &1.5f32.to_le_bytes().repeat(19), b"\r\n"].concat();
    assert_eq!(decode(&framing(6), &[floats(9.0), floats(f32::NAN), floats(1.5)], 3), [[1.5; 20]]);
}

#[test]
fn a_frame_that_waits_for_the_next_header_keeps_its_own_time() {
    let (mut decoder, mut frame, mut times) = (framing(5).decoder().unwrap(), Vec::new(), Vec::new());
    framing(5).encode(&[7.0; 512], &mut frame);
    for time in [10, 500, 520] {
        decoder.push(Time(time), &frame, |frame| times.push(frame.unwrap().time.0));
    }
    assert_eq!(times, [10, 500]);
}

/// A known board's framing, with the counts and the bytes of eight frames.
fn stream() -> impl Strategy<Value = (Framing, Vec<Vec<f64>>, Vec<Vec<u8>>)> {
    (select(known_boards()), 0..80usize).prop_map(|(board, seed): (Config, usize)| {
        let framing = board.framing().unwrap();
        let frame =
            |index: usize| Vec::from_iter((0..framing.channels()).map(|at| ((seed + index * 7 + at * 13) % 80) as f64));
        let frames = Vec::from_iter((0..8).map(frame));
        let mut bytes = vec![Vec::new(); 8];
        frames.iter().zip(&mut bytes).for_each(|(counts, bytes)| framing.encode(counts, bytes));
        (framing, frames, bytes)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    // The last frame may still wait for a header, so these look at the frames before it.
    #[test]
    fn a_stream_can_be_joined_and_split_anywhere((framing, frames, mut bytes) in stream(), join: Index, piece in 1..70usize) {
        bytes[0] = bytes[0][join.index(bytes[0].len())..].to_vec();
        let found = decode(&framing, &bytes, piece);
        prop_assert!(found.iter().all(|frame| frames.contains(frame)));
        prop_assert!(frames[2..7].iter().all(|frame| found.contains(frame)));
    }

    #[test]
    fn damage_costs_at_most_its_own_frame_and_the_next(
        (framing, frames, mut bytes) in stream(), at: Index, kind in 0..3, noise in vec(any::<u8>(), 1..60), piece in 1..70usize,
    ) {
        let at = at.index(bytes[3].len());
        match kind {
            0 => bytes[3].truncate(at),
            1 => bytes[3][at] = noise[0],
            _ => drop(bytes[3].splice(at..at, noise)),
        }
        let found = decode(&framing, &bytes, piece);
        prop_assert!(frames[5..7].iter().all(|frame| found.contains(frame)));
        prop_assert!(found.iter().filter(|frame| !frames.contains(frame)).count() <= 1);
    }

    #[test]
    fn noise_gives_no_frame_of_text_and_no_panic(board in select(known_boards()), noise in vec(any::<u8>(), 0..1000)) {
        let framing = board.framing().unwrap();
        let found = decode(&framing, &[noise.repeat(6)], 64);
        prop_assert!(found.is_empty() || matches!(framing, Framing::Binary(_)));
    }
}
