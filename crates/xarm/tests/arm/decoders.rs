use std::fmt::Debug;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rgbs_xarm::codec::{Decoder, Frame, Identity, Message, MotionReport, Reply, StatusReport};

use crate::sdk::recorded;

const FRAMES: usize = 8;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() }
}

#[derive(Clone, Debug)]
enum Damage {
    None,
    Noise(Vec<u8>),
    Cut(prop::sample::Index),
}

fn damage() -> impl Strategy<Value = Damage> {
    prop_oneof![
        Just(Damage::None),
        vec(any::<u8>(), 1..2000).prop_map(Damage::Noise),
        vec(0..4u8, 1..2000).prop_map(Damage::Noise),
        any::<prop::sample::Index>().prop_map(Damage::Cut),
    ]
}

fn decode<F: Frame>(stream: &[u8], pieces: &[usize], expected: impl Fn(&[u8]) -> bool) -> Vec<F> {
    let (mut decoder, mut frames, mut rest) = (Decoder::default(), Vec::new(), stream);
    for &piece in pieces.iter().cycle() {
        let Some(bytes) = rest.split_off(..piece.min(rest.len())).filter(|bytes| !bytes.is_empty()) else { break };
        decoder.push(bytes);
        frames.extend(std::iter::from_fn(|| decoder.pop_expected(&expected)));
        assert!(decoder.buffered() < 1500);
    }
    frames
}

/// Damages the third frame. Every frame before it comes out, and so does every frame from the second after it.
fn check<F: Frame + PartialEq + Debug>(
    mut frames: Vec<Vec<u8>>,
    damage: &Damage,
    pieces: &[usize],
    expected: impl Fn(&[u8]) -> bool,
) {
    let clean: Vec<F> = frames.iter().map(|frame| F::parse(frame).unwrap()).collect();
    match damage {
        Damage::None => {}
        Damage::Noise(noise) => frames[2] = noise.clone(),
        Damage::Cut(at) => frames[2] = frames[2][..at.index(frames[2].len())].to_vec(),
    }
    let stream = frames.concat();
    let found: Vec<F> = decode(&stream, pieces, &expected);
    assert_eq!(found, decode(&stream, &[stream.len()], &expected));
    assert!(found.starts_with(&clean[..2]) && found.ends_with(&clean[4..]), "{found:?}");
    assert!(!matches!(damage, Damage::None) || found == clean);
}

/// Copies of a report that the SDK has read, told apart by one byte.
fn reports(name: &str, at: usize) -> Vec<Vec<u8>> {
    let mut report = recorded(name).0;
    (0..FRAMES as u8)
        .map(|number| {
            report[at] = number;
            report.clone()
        })
        .collect()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn motion_reports_resynchronise(damage in damage(), pieces in vec(1..900usize, 1..9)) {
        check::<MotionReport>(reports("motion", 11), &damage, &pieces, |_| true);
    }

    #[test]
    fn status_reports_resynchronise(damage in damage(), pieces in vec(1..900usize, 1..9)) {
        check::<StatusReport>(reports("status", 230), &damage, &pieces, |_| true);
    }

    /// The driver takes only replies to requests that it is waiting for.
    #[test]
    fn replies_resynchronise(
        first in 1..65000u16,
        body in vec(any::<u8>(), 1..180),
        damage in damage(),
        pieces in vec(1..40usize, 1..9),
    ) {
        let ids = first..first + FRAMES as u16;
        let frames = ids.clone().map(|id| Message { id, protocol: 2, register: 29, body: body.clone() }.to_bytes());
        let is_awaited = |head: &[u8]| ids.contains(&u16::from_be_bytes([head[0], head[1]])) && head[6] == 29;
        check::<Message>(frames.collect(), &damage, &pieces, is_awaited);
    }

    #[test]
    fn no_parameters_panic_or_give_joints_that_are_not_angles(parameters in vec(any::<u8>(), 0..200)) {
        let reply = Reply { status: 0, parameters };
        let _ = (reply.codes(), reply.origins(), reply.reduced(), Identity::parse(&reply.text()));
        prop_assert!(reply.joints().is_none_or(|joints| joints.iter().all(|q| q.abs() < 6.5)));
    }
}

#[test]
fn a_head_that_claims_too_much_starts_no_frame() {
    let report = |length: u32| MotionReport::length(&length.to_be_bytes());
    assert_eq!([1500, 1501, u32::MAX].map(report), [Some(1500), None, None]);
    let reply = |[high, low]: [u8; 2]| Message::length(&[0, 1, 0, 2, high, low, 29]);
    assert_eq!([[0, 255], [1, 0]].map(reply), [Some(261), None]);
}
