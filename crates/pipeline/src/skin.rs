//! What touch and the fingers' lag say about the hand: whether it holds something, and whether a node lies.

use std::time::Duration;

use rgbs_core::device::HandSample;
use rgbs_core::{Forces, HandJoints, NODES, Time};
use rgbs_kinematics::Nodes;

/// Of a node's limit.
const LOADED: f32 = 0.2;
/// A finger that stays this far from its goal is pressing. Its own weight holds it back by about half as much.
const PRESSING_RAD: f64 = 0.05;
/// A hand that is as far from its goals as this holds something, whatever touch says.
const SQUEEZING_RAD: f64 = 0.1;
const NEAR_POSE_RAD: f64 = 0.15;
/// A live node under load is never this steady.
const STUCK: Duration = Duration::from_millis(950);

pub(crate) struct Skin {
    limits: Forces,
    forces: Forces,
    changed: [Time; NODES],
    /// The summed load when the hand faulted.
    load_at_fault: Option<f32>,
}

fn furthest(a: &HandJoints, b: &HandJoints) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

pub(crate) fn is_near(hand: &HandJoints, pose: &HandJoints) -> bool {
    furthest(hand, pose) <= NEAR_POSE_RAD
}

impl Skin {
    pub fn new(nodes: &Nodes) -> Self {
        Self {
            limits: nodes.0.each_ref().map(|node| node.limit),
            forces: [0.0; NODES],
            changed: [Time(0); NODES],
            load_at_fault: None,
        }
    }

    pub fn update(&mut self, now: Time, forces: &Forces) {
        for node in (0..NODES).filter(|&node| forces[node] != self.forces[node]) {
            self.changed[node] = now;
        }
        self.forces = *forces;
    }

    /// True on the one tick on which the load falls to half of what it was when the hand faulted.
    pub fn is_slipping(&mut self, hand_is_faulted: bool) -> bool {
        let load: f32 = self.forces.iter().sum();
        let before = self.load_at_fault.unwrap_or(load);
        let slipping = hand_is_faulted && before > 0.0 && load < before / 2.0;
        self.load_at_fault = hand_is_faulted.then_some(if slipping { 0.0 } else { before });
        slipping
    }

    pub fn is_holding(&self, hand: &HandSample) -> bool {
        let gap = furthest(&hand.goal, &hand.position);
        gap > SQUEEZING_RAD || (gap > PRESSING_RAD && self.loaded().next().is_some())
    }

    /// A node that sits at its limit without a flicker, or reads a load while the hand is in its `open` pose.
    pub fn suspect(&self, now: Time, hand: &HandSample, open: Option<&HandJoints>) -> Option<usize> {
        let is_open = open.is_some_and(|open| is_near(&hand.goal, open)) && !self.is_holding(hand);
        self.loaded()
            .find(|&node| is_open || (self.forces[node] >= self.limits[node] && now - self.changed[node] >= STUCK))
    }

    fn loaded(&self) -> impl Iterator<Item = usize> {
        (0..NODES).filter(|&node| self.forces[node] > LOADED * self.limits[node])
    }
}
