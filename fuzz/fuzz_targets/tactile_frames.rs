//! Both tactile decoders, in small framings of every shape.
#![no_main]

use std::time::Duration;

use rgbs_core::Time;
use rgbs_tactile::{Binary, Framing, Number, Text};

fn framing([kind, a, b, c]: [u8; 4]) -> Framing {
    let (values, skip) = (usize::from(a % 4) + 1, usize::from(a / 4 % 2));
    if kind % 2 == 0 {
        let separator = [None, Some(""), Some("END")][usize::from(b % 3)].map(String::from);
        let prefix = ["", "F:"][usize::from(c % 2)].into();
        Framing::Text(Text {
            separator,
            prefix,
            skip,
            integers: c > 127,
            ..Text::new(usize::from(kind / 2 % 3) + 1, values)
        })
    } else {
        let number =
            [Number::U8, Number::U16, Number::I16, Number::U32, Number::I32, Number::F32][usize::from(kind / 2 % 6)];
        let (header, trailer) = ([0xAA, 0x55][..usize::from(b % 3)].into(), b"\r\n"[..usize::from(c % 3)].into());
        Framing::Binary(Binary { header, skip, values, number, big_endian: c > 127, trailer })
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&[kind, a, b, c, piece], bytes)) = data.split_first_chunk() else { return };
    let framing = framing([kind, a, b, c]);
    let (Ok(mut decoder), mut now) = (framing.decoder(), Time(0)) else { return };
    for piece in bytes.chunks(usize::from(piece) + 1).flat_map(|piece| [piece, &[]]) {
        now += Duration::from_millis(if piece.is_empty() { 5 } else { 0 });
        decoder.push(now, piece, |frame| {
            if let Some(frame) = frame {
                assert!(frame.time <= now && frame.value.len() == framing.channels());
                assert!(frame.value.iter().all(|count| count.is_finite()));
            }
        });
        assert!(decoder.waiting() <= 4096);
    }
});
