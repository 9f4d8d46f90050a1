//! The xArm's control port: the framing of both directions, and every reader of a reply.
#![no_main]

use rgbs_xarm::codec::{Decoder, Identity, Message, Reply};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&piece, stream)) = data.split_first() else { return };
    let mut decoder = Decoder::<Message>::default();
    for bytes in stream.chunks(usize::from(piece) + 1) {
        decoder.push(bytes);
        while let Some(message) = decoder.pop() {
            let frame = message.to_bytes();
            assert!(stream.windows(frame.len()).any(|window| window == frame));
            let Some(reply) = Reply::from_body(&message.body) else { continue };
            let _ = (reply.codes(), reply.reduced(), Identity::parse(&reply.text()).map(|arm| arm.has_narrow_ranges()));
            let origins = reply.origins().into_iter().flatten().flat_map(|origin| [origin.xyz, origin.rpy]).flatten();
            assert!(origins.chain(reply.joints().into_iter().flatten()).all(f64::is_finite));
        }
        assert!(decoder.buffered() < 262);
    }
});
