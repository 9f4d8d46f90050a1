//! The world as each emulated device meets it: late, through a turned horn, and under an operator's hands.

use std::collections::VecDeque;
use std::f64::consts::FRAC_PI_2;
use std::time::Duration;

use miette::{Result, bail};
use rgbs_core::{ARM, ArmJoints, FingerDrive, Forces, JointStates, Joints, NODES, Plant, Stamped, Time};
use rgbs_kinematics::{FLANGE, Nodes};
use serde::{Deserialize, Serialize};

/// Longer than any hidden delay.
const REMEMBERED: Duration = Duration::from_millis(200);
/// As the simulated skin spreads a contact.
const SPREAD_M: f64 = 0.008;
const FLAT: FingerDrive = FingerDrive { goal: 0.0, torque_limit: 0.9 };
/// A sponge presses this hard where it is first held, and harder as the finger bends into it.
const SPONGE_N: f64 = 1.2;
const SPONGE_N_PER_RAD: f64 = 6.0;

/// What the operator does with their hands. Each replaces the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Act {
    #[default]
    Away,
    /// Holds the hand flat.
    Flat,
    /// Presses on this node, by its place in the nodes file, as hard as its true limit.
    Press { node: usize },
    /// Holds a sponge still against every finger. It is too soft to hold one back.
    Sponge,
}

pub(super) struct Body {
    nodes: Nodes,
    horn: Option<usize>,
    act: Act,
    /// Where the joints were when the act began.
    met_at: Joints,
    pressure: Forces,
    /// Newest first, and never empty.
    past: VecDeque<Stamped<(JointStates, Forces)>>,
}

/// For one pump of one emulator.
pub(super) struct Met<'a> {
    world: &'a mut dyn Plant,
    body: &'a Body,
    then: &'a (JointStates, Forces),
}

impl Body {
    pub fn new(nodes: &Nodes, horn: Option<usize>, world: &dyn Plant) -> Self {
        let (met_at, pressure) = (world.joints().position, [0.0; NODES]);
        let mut body = Self { nodes: nodes.clone(), horn, act: Act::Away, met_at, pressure, past: VecDeque::new() };
        body.remember(Time(0), world);
        body
    }

    pub fn act(&mut self, act: Act, world: &dyn Plant) -> Result<()> {
        self.pressure = match act {
            Act::Press { node: node @ NODES.. } => bail!("there is no node {node}, expected 0 to {}", NODES - 1),
            Act::Press { node } => self.nodes.0.each_ref().map(|other| {
                let pressed = &self.nodes.0[node];
                let share = (-(other.point - pressed.point).norm() / SPREAD_M).exp() as f32;
                if other.body == pressed.body { share * pressed.limit } else { 0.0 }
            }),
            _ => [0.0; NODES],
        };
        (self.act, self.met_at) = (act, world.joints().position);
        Ok(())
    }

    /// Call it after each step of the world.
    pub fn remember(&mut self, time: Time, world: &dyn Plant) {
        let (mut joints, mut forces) = (world.joints(), world.forces());
        if self.act == Act::Sponge {
            for (pressure, node) in self.pressure.iter_mut().zip(&self.nodes.0).filter(|(_, node)| node.body > FLANGE) {
                let first = ARM + (node.body - 1 - ARM) / 4 * 4;
                let bent: f64 = (first + 1..first + 4).map(|j| joints.position[j] - self.met_at[j]).sum();
                *pressure = (SPONGE_N + SPONGE_N_PER_RAD * bent).max(0.0) as f32;
            }
        }
        if self.act != Act::Away {
            forces.iter_mut().zip(self.pressure).for_each(|(force, pressure)| *force += pressure);
        }
        self.horn.into_iter().for_each(|motor| joints.position[ARM + motor] += FRAC_PI_2);
        while self.past.pop_back_if(|oldest| time - oldest.time > REMEMBERED).is_some() {}
        self.past.push_front(Stamped { time, value: (joints, forces) });
    }

    /// A device that senses what was true `delay` before the latest step, and acts at once.
    pub fn met<'a>(&'a self, delay: Duration, world: &'a mut dyn Plant) -> Met<'a> {
        let newest = self.past[0].time;
        let at = self.past.partition_point(|state| newest - state.time < delay).min(self.past.len() - 1);
        Met { world, body: self, then: &self.past[at].value }
    }
}

impl Plant for Met<'_> {
    fn joints(&self) -> JointStates {
        self.then.0
    }

    fn drive_arm(&mut self, position: &ArmJoints, velocity: &ArmJoints) {
        self.world.drive_arm(position, velocity);
    }

    fn drive_finger(&mut self, motor: usize, drive: Option<FingerDrive>) {
        let turn = if self.body.horn == Some(motor) { FRAC_PI_2 } else { 0.0 };
        let drive = drive.map(|drive| FingerDrive { goal: drive.goal - turn, ..drive });
        self.world.drive_finger(motor, if self.body.act == Act::Flat { Some(FLAT) } else { drive });
    }

    fn forces(&self) -> Forces {
        self.then.1
    }
}
