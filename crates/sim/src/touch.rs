//! Touch in the manner of ETac (arXiv 2604.20295): each contact force spreads to the nodes near it on the same link.

use rand::RngExt;
use rand_distr::StandardNormal;
use rgbs_core::{Forces, NODES};
use rgbs_kinematics::Nodes;

use crate::physics::Contact;
use crate::{STEP, Stream, random};

/// The distance over which a contact's share falls by a factor of e.
const SPREAD_M: f64 = 0.008;
/// The elastomer's response, which also takes the spike out of an impact.
const RESPONSE_S: f32 = 0.01;
const NOISE_N: f32 = 0.01;

pub struct Skin {
    nodes: Nodes,
    pressure: Forces,
    readings: Forces,
    random: rand_pcg::Pcg64,
}

impl Skin {
    pub fn new(nodes: &Nodes, seed: u64) -> Self {
        let random = random(seed, Stream::Touch);
        Self { nodes: nodes.clone(), pressure: [0.0; NODES], readings: [0.0; NODES], random }
    }

    pub fn step(&mut self, contacts: &[Contact]) {
        for (i, node) in self.nodes.0.iter().enumerate() {
            let near = contacts.iter().filter(|contact| contact.body == node.body);
            let load: f64 = near.map(|c| c.newtons * (-(c.point - node.point).norm() / SPREAD_M).exp()).sum();
            self.pressure[i] += (load as f32 - self.pressure[i]) * STEP.as_secs_f32() / RESPONSE_S;
            self.readings[i] = self.pressure[i] + NOISE_N * self.random.sample::<f32, _>(StandardNormal);
        }
    }

    pub fn readings(&self) -> Forces {
        self.readings
    }
}
