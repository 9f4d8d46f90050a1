//! The Manus stream's messages. scripts/checks/test_teleop_page.py sends them with the real ZMQ.

use std::time::Duration;

use rgbs_core::{Time, split};
use rgbs_teleop::{Config, Event, Fingertips, Glove, Manus, NodeOrder, Opened};

use crate::bench::{Bench, SETTINGS};
use crate::fingers::gap;
use crate::person::pinching;

const TIPS: Fingertips = [[0.17, 0.025, -0.01], [0.18, 0.001, -0.02], [0.16, -0.021, -0.03], [0.09, 0.08, -0.04]];
/// The tips of the index, middle and ring fingers and the thumb.
const CORE: [usize; 4] = [9, 14, 19, 4];

fn manus(nodes: NodeOrder) -> Manus {
    Manus { address: "tcp://127.0.0.1:8000".into(), glove: Some("0x0A1B2C3D".into()), nodes }
}

fn skeleton(id: &str, nodes: [usize; 4], tips: &Fingertips, tremor: u64) -> String {
    let node = |node| {
        let [x, y, z] = nodes.iter().position(|tip| *tip == node).map_or([0.0; 3], |finger| tips[finger]);
        format!(",{:.3},{z:.3},{x:.3},0.00{},0.000,0.000,1.000", -y, tremor % 10)
    };
    id.to_owned() + &(0..25).map(node).collect::<String>()
}

#[test]
fn the_right_glove_is_picked_out_in_both_node_orders() {
    for (order, nodes) in [(NodeOrder::Core, CORE), (NodeOrder::Integrated, [5, 10, 20, 24])] {
        let (left, right) = (skeleton("ffee", nodes, &pinching(0, 1.0), 0), skeleton("a1b2c3d", nodes, &TIPS, 0));
        for message in [format!("{left},{right}"), format!("{right},{left},"), format!("{right}\n")] {
            let mut glove = Glove::new(&manus(order), Duration::from_secs(1));
            glove.receive(Time(0), message.as_bytes());
            assert_eq!(glove.fingertips(Time(0)), Ok(TIPS));
        }
    }
}

#[test]
fn nothing_else_counts_as_a_glove() {
    let right = skeleton("a1b2c3d", CORE, &TIPS, 0);
    let mut glove = Glove::new(&manus(NodeOrder::Core), Duration::from_secs(1));
    for message in [
        ["12.5"; 40].join(",").into_bytes(),
        right[..right.len() / 2].into(),
        right.replace("0.170", "nan").into(),
        right.replace("0.170", "170").into(),
        skeleton("a1b2c3d", CORE, &[[0.0; 3]; 4], 0).into(),
        [right.as_str(); 100].join(",").into(),
        vec![0xff; 100],
        vec![],
    ] {
        glove.receive(Time(0), &message);
        assert_eq!(glove.fingertips(Time(0)), Err(Opened::GloveSilent));
    }
}

fn wear(bench: &mut Bench, id: &str, closure: f64, tremor: u64) -> bool {
    bench.event(Event::Glove(skeleton(id, CORE, &pinching(0, closure), tremor).as_bytes()));
    bench.steers()
}

fn gloved() -> Bench {
    Bench::new(&Config { manus: Some(manus(NodeOrder::Core)), ..Config::default() }, SETTINGS)
}

#[test]
fn a_glove_pinches_and_one_that_freezes_or_falls_silent_opens_the_clutch() {
    let mut bench = gloved();
    wear(&mut bench, "a1b2c3d", 0.0, 0);
    bench.reclutch();
    for at in (0..=100).chain((0..100).rev()).chain(0..300) {
        assert!(wear(&mut bench, "a1b2c3d", (at as f64 / 100.0).min(1.0), at));
    }
    assert!(gap(&split(&bench.robot.commanded).1, 0, 3) < 0.003);

    assert_eq!((0..100).filter(|_| wear(&mut bench, "a1b2c3d", 1.0, 0)).count(), 71, "a second of messages");
    assert_eq!(bench.teleop.blocked(), Some(Opened::GloveFrozen));
    assert!(!wear(&mut bench, "a1b2c3d", 1.0, 1));
    bench.reclutch();
    assert!((0..100).filter(|at| wear(&mut bench, "ffee", 1.0, *at)).count() < 15);
    assert_eq!(bench.teleop.blocked(), Some(Opened::GloveSilent));
}

#[test]
fn the_hint_names_the_gloves_that_are_there() {
    let mut bench = gloved();
    wear(&mut bench, "ffee", 0.0, 0);
    assert!(bench.hint().contains("has ffee; set `teleop.manus.glove`"), "{}", bench.hint());
}
