//! Pick-and-place: where things start, and what counts as success.

use std::f64::consts::TAU;
use std::time::Duration;

use nalgebra::{Vector2, Vector3};
use rand::RngExt;
use rgbs_core::Joints;
use rgbs_kinematics::{Model, Pose};
use serde::Serialize;

use crate::physics::Contact;
use crate::{STEP, Stream, random};

pub const CUBE_SIDE: f64 = 0.055;
/// The centre of the mark on the table, at least 16 cm from any start.
pub const TARGET: Vector2<f64> = Vector2::new(0.42, 0.22);
pub const TARGET_RADIUS: f64 = 0.03;
/// The open hand, palm down, above the middle of the cube's starts.
#[rustfmt::skip]
pub const START: Joints = [
    0.0, -0.28, -0.59, 0.0, 0.87, 0.0,
    0.0, 0.7, 0.5, 0.2, 0.0, 0.7, 0.5, 0.2, 0.0, 0.3, 0.3, 0.2, 1.68, 0.0, -0.5, 0.3,
];

const CUBE_CENTRE: Vector2<f64> = Vector2::new(0.42, 0.0);
const CUBE_SPAN_M: f64 = 0.06;
const CUBE_SPAN_DEGREES: f64 = 30.0;
const LIFT_M: f64 = 0.04;
const REST_SPEED: f64 = 0.005;
const REST_TIME: Duration = Duration::from_millis(500);

/// How an episode starts.
#[derive(Clone, Debug)]
pub struct Scene {
    pub seed: u64,
    pub joints: Joints,
    pub cube: Pose,
    pub(crate) shove: Option<Shove>,
}

/// Knocks the cube aside once the palm has come down to a height.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shove {
    pub below: f64,
    pub velocity: [f64; 2],
}

impl Scene {
    pub fn new(seed: u64) -> Self {
        Self::draw(seed).0
    }

    /// For demonstrations, which must show how to recover: the hand starts elsewhere and the cube may be knocked.
    pub fn disturbed(seed: u64, model: &Model) -> Self {
        let (scene, mut random) = Self::draw(seed);
        let mut palm = model.forward(&START).base_from(&model.palm);
        let spread = random.random_range(0.0..1.0);
        palm.translation.vector += Vector3::new(0.06, 0.06, 0.03).map(|s| spread * random.random_range(-s..s));
        palm.append_rotation_wrt_center_mut(&yawed(spread * random.random_range(-0.4..0.4)).rotation);
        // It slides 1.5 to 6 cm. A late knock spoils the grasp.
        let (speed, heading) = (random.random_range(0.38..0.75), random.random_range(0.0..TAU));
        let shove =
            Shove { below: random.random_range(0.166..0.21), velocity: [speed * heading.cos(), speed * heading.sin()] };
        Self { joints: model.reach(&palm, &START), shove: random.random_bool(0.4).then_some(shove), ..scene }
    }

    fn draw(seed: u64) -> (Self, rand_pcg::Pcg64) {
        let mut random = random(seed, Stream::Scene);
        let centre = CUBE_CENTRE.map(|x| x + random.random_range(-CUBE_SPAN_M..CUBE_SPAN_M));
        let mut cube = yawed(random.random_range(-CUBE_SPAN_DEGREES..CUBE_SPAN_DEGREES).to_radians());
        cube.translation.vector = centre.push(CUBE_SIDE / 2.0);
        (Self { seed, joints: START, cube, shove: None }, random)
    }
}

fn yawed(angle: f64) -> Pose {
    Pose::rotation(Vector3::z() * angle)
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Score {
    /// The cube was lifted, and has since been left at rest on the target.
    pub success: bool,
    /// It has been 4 cm clear of the table.
    pub lifted: bool,
    /// From the cube's centre to the target's, along the table.
    pub distance_m: f64,
    /// The hardest that the robot has pressed on the table.
    pub table_force_n: f64,
    #[serde(skip)]
    rested: Duration,
}

impl Score {
    pub(crate) fn step(&mut self, cube: &Pose, speed: f64, contacts: &[Contact]) {
        let centre = cube.translation.vector;
        let on_table: f64 = contacts.iter().filter(|contact| !contact.with_cube).map(|contact| contact.newtons).sum();
        let left_alone = speed < REST_SPEED && contacts.iter().all(|contact| !contact.with_cube);
        self.table_force_n = self.table_force_n.max(on_table);
        self.lifted |= centre.z > CUBE_SIDE / 2.0 + LIFT_M;
        self.distance_m = (centre.xy() - TARGET).norm();
        self.rested = if left_alone { self.rested + STEP } else { Duration::ZERO };
        self.success = self.lifted && self.rested >= REST_TIME && self.distance_m <= TARGET_RADIUS;
    }
}
