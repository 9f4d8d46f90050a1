use std::time::Duration;

use rand::RngExt;
use rand_pcg::Pcg64;
use rgbs_calibrate::touch::{Counts, Event, Finding, Flaw, Mapper};
use rgbs_core::{NODES, Stamped, Time};

use crate::{gauss, random};

const PERIOD: Duration = Duration::from_millis(20);
const FIRM: f64 = 150.0;

/// Four fingertips of eight noisy taxels in a row, which feel their neighbours, and twelve FSRs that idle at zero.
struct Skin {
    /// By node.
    channels: [usize; NODES],
    gains: Counts,
    rests: Counts,
    noises: Counts,
    drifts: Counts,
    load: Counts,
    /// What the gel keeps of a press.
    creep: Counts,
    now: Time,
    random: Pcg64,
}

fn groups() -> [usize; NODES] {
    std::array::from_fn(|node| (node / 8).min(4))
}

impl Skin {
    fn new(seed: u64) -> Self {
        let (mut random, mut channels) =
            (random(seed), std::array::from_fn(|node| if node < 16 { node ^ 8 } else { node }));
        for board in [0..8, 8..16, 16..24, 24..32, 32..44] {
            board.clone().for_each(|node| channels.swap(node, random.random_range(board.clone())));
        }
        let taxels = |value: f64| std::array::from_fn(|node| if node < 32 { value } else { 0.0 });
        let gains = std::array::from_fn(|node| random.random_range(0.9..1.1) * if node == 5 { -1.0 } else { 1.0 });
        let [drifts, load, creep] = [[0.0; NODES]; 3];
        Self { channels, gains, rests: taxels(900.0), noises: taxels(1.0), drifts, load, creep, now: Time(0), random }
    }

    fn sample(&mut self, pressed: Option<usize>) -> Stamped<Counts> {
        self.now += PERIOD;
        let mut value = [0.0; NODES];
        for node in 0..NODES {
            let is_near = |at: &usize| *at == node || (node < 32 && at / 8 == node / 8);
            let force = pressed.filter(is_near).map_or(0.0, |at| FIRM * 0.45f64.powi(at.abs_diff(node) as i32));
            self.load[node] += (force - self.load[node]) * 0.3;
            self.creep[node] = (0.97 * self.creep[node]).max(0.08 * self.load[node]);
            let felt =
                self.load[node].max(self.creep[node]) * self.gains[node] + self.drifts[node] * self.now.seconds();
            value[self.channels[node]] = (self.rests[node] + felt + gauss(&mut self.random, self.noises[node])).round();
        }
        Stamped { time: self.now, value }
    }

    fn untouched(&mut self) -> Vec<Counts> {
        (0..150).map(|_| self.sample(None).value).skip(100).collect()
    }

    /// `operator` says which node is pressed when one is asked for.
    fn map(&mut self, nodes: &[usize], mut operator: impl FnMut(usize) -> usize) -> [Finding; NODES] {
        let mut mapper = Mapper::new(&self.untouched(), nodes, Duration::from_secs(5));
        let (mut pressed, mut span) = (0, Time(0)..Time(0));
        while mapper.left() > 0 {
            let sample = self.sample(span.contains(&self.now).then_some(pressed));
            if let Some(Event::Ask(node)) = mapper.push(&sample) {
                let begins = self.now + PERIOD * self.random.random_range(10..60);
                (pressed, span) = (operator(node), begins..begins + PERIOD * self.random.random_range(20..50));
            }
        }
        mapper.finish(&self.untouched(), &groups(), &groups())
    }
}

fn all() -> Vec<usize> {
    (0..NODES).collect()
}

#[test]
fn a_shuffled_map_is_recovered_whole_with_each_limit_and_sign() {
    for seed in 0..20 {
        let mut skin = Skin::new(seed);
        let found = skin.map(&all(), |node| node);
        assert_eq!(found.map(|node| (node.channel, node.flaw)), skin.channels.map(|channel| (channel, None)));
        for (node, gain) in found.iter().zip(skin.gains) {
            assert!((node.counts.unwrap() / (FIRM * gain) - 1.0).abs() < 0.1, "{seed}: {node:?}");
        }
    }
}

#[test]
fn an_operator_who_presses_the_wrong_node_is_asked_again() {
    for wrong in [2, 11, 40] {
        let (mut skin, mut slips) = (Skin::new(1), vec![wrong]);
        let found = skin.map(&all(), |node| if node == 10 { slips.pop().unwrap_or(node) } else { node });
        assert_eq!(found.map(|node| (node.channel, node.flaw)), skin.channels.map(|channel| (channel, None)));
    }
}

#[test]
fn dead_stuck_and_drifting_nodes_are_named_and_take_no_neighbours_channel() {
    let mut skin = Skin::new(2);
    // At the start of a row, in the middle of one, at the end of one, and an FSR.
    let dead = [0, 11, 23, 35];
    dead.into_iter().for_each(|node| skin.gains[node] = 0.0);
    (skin.gains[28], skin.noises[28], skin.rests[28]) = (0.0, 0.0, 1023.0);
    skin.drifts[3] = 0.5;
    for (node, found) in skin.map(&all(), |node| node).into_iter().enumerate() {
        assert_eq!(found.channel, skin.channels[node], "{node}");
        match node {
            3 => assert!(matches!(found.flaw, Some(Flaw::Drifting { share: 0.1.. }))),
            28 => assert_eq!(found.flaw, Some(Flaw::Stuck { count: 1023.0 })),
            _ => assert_eq!(found.flaw, dead.contains(&node).then_some(Flaw::Dead), "{node}"),
        }
    }
}

#[test]
fn pressing_one_of_two_swapped_nodes_brings_in_the_other_and_leaves_the_rest() {
    let mut skin = Skin::new(3);
    skin.channels = std::array::from_fn(|node| node);
    skin.channels.swap(33, 37);
    let found = skin.map(&[33], |node| node);
    assert_eq!(found.map(|node| node.channel), skin.channels);
    assert_eq!(found.iter().filter(|node| node.counts.is_some()).count(), 2);
}
