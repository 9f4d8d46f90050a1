//! The xArm's reports on ports 30000 and 30002.
#![no_main]

use rgbs_xarm::codec::{Decoder, Frame, MotionReport, StatusReport};

/// Zeros follow the input, so that a short one can already complete a frame.
const PADDING: [u8; 800] = [0; 800];

fn decode<F: Frame>(stream: &[u8], piece: usize) -> Vec<F> {
    let (mut decoder, mut reports) = (Decoder::default(), Vec::new());
    for bytes in stream.chunks(piece).chain([&PADDING[..]]) {
        decoder.push(bytes);
        reports.extend(std::iter::from_fn(|| decoder.pop()));
        assert!(decoder.buffered() < 1500);
    }
    reports
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&piece, stream)) = data.split_first() else { return };
    let piece = usize::from(piece) + 1;
    let motion = decode::<MotionReport>(stream, piece);
    assert_eq!(motion, decode(stream, usize::MAX));
    assert!(motion.iter().filter_map(|report| report.measured).flatten().all(|angle| angle.abs() < 6.5));
    assert_eq!(decode::<StatusReport>(stream, piece), decode(stream, usize::MAX));
});
