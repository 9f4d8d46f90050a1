//! The paper's three simulated tasks, and how their episodes start.

use std::f64::consts::TAU;
use std::ops::Range;
use std::str::FromStr;

use nalgebra::{Vector2, Vector3};
use rand::RngExt;
use rgbs_core::Joints;
use rgbs_kinematics::{Model, Pose};

use crate::intruder::Intruder;
use crate::{CUBE_SIDE, Stream, random};

/// The open hand, palm down, above the middle of pick-and-place's starts.
#[rustfmt::skip]
pub const START: Joints = [
    0.0, -0.28, -0.59, 0.0, 0.87, 0.0,
    0.0, 0.7, 0.5, 0.2, 0.0, 0.7, 0.5, 0.2, 0.0, 0.3, 0.3, 0.2, 1.68, 0.0, -0.5, 0.3,
];
/// Two fingers point down with their pads towards the base, and the thumb is out of the way.
#[rustfmt::skip]
const PUSH_START: Joints = [
    0.12, 0.13, -0.92, 0.0, 0.79, 0.12,
    0.08, 1.0, 0.4, 0.15, -0.08, 1.0, 0.4, 0.15, 0.0, 0.3, 0.3, 0.2, 0.3, 0.0, 0.0, 0.0,
];
/// Only the index finger points down.
#[rustfmt::skip]
const TURN_START: Joints = [
    0.21, -0.09, -0.63, 0.0, 0.72, 0.66,
    0.0, 1.0, 0.4, 0.15, 0.0, 0.3, 0.3, 0.2, 0.0, 0.3, 0.3, 0.2, 0.3, 0.0, 0.0, 0.0,
];
/// Demonstrations cover more of the table than trials do, so that no trial is at the edge of what was shown.
const WIDER: f64 = 4.0 / 3.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TaskKind {
    #[default]
    PickAndPlace,
    CubePush,
    RotateCross,
}

/// Where an object may start, and how it may be knocked.
struct Starts {
    centre: Vector3<f64>,
    /// Either way along x and y.
    span: Vector2<f64>,
    degrees: Range<f64>,
    /// Of the palm.
    knock_heights: Range<f64>,
    /// In m/s for a cube, and in rad/s for the cross.
    knock_speeds: Range<f64>,
}

impl TaskKind {
    pub const ALL: [Self; 3] = [Self::PickAndPlace, Self::CubePush, Self::RotateCross];

    pub fn name(self) -> &'static str {
        match self {
            Self::PickAndPlace => "pick-and-place",
            Self::CubePush => "cube-push",
            Self::RotateCross => "rotate-cross",
        }
    }

    pub fn start(self) -> Joints {
        match self {
            Self::PickAndPlace => START,
            Self::CubePush => PUSH_START,
            Self::RotateCross => TURN_START,
        }
    }

    /// The links of the fingertips that do the task.
    pub fn fingertips(self) -> &'static [&'static str] {
        match self {
            Self::PickAndPlace => &["fingertip", "fingertip_2", "thumb_fingertip"],
            Self::CubePush => &["fingertip", "fingertip_2"],
            Self::RotateCross => &["fingertip"],
        }
    }

    fn starts(self) -> Starts {
        match self {
            // It slides 1.5 to 6 cm. A late knock spoils the grasp.
            Self::PickAndPlace => Starts {
                centre: Vector3::new(0.42, 0.0, CUBE_SIDE / 2.0),
                span: Vector2::new(0.06, 0.06),
                degrees: -30.0..30.0,
                knock_heights: 0.166..0.21,
                knock_speeds: 0.38..0.75,
            },
            // It slides 1 to 3 cm.
            Self::CubePush => Starts {
                centre: Vector3::new(0.48, 0.08, CUBE_SIDE / 2.0),
                span: Vector2::new(0.02, 0.04),
                degrees: -20.0..20.0,
                knock_heights: 0.16..0.2,
                knock_speeds: 0.32..0.55,
            },
            // It spins by up to 25 degrees.
            Self::RotateCross => Starts {
                centre: Vector3::new(0.42, 0.06, 0.0),
                span: Vector2::new(0.04, 0.04),
                degrees: 35.0..75.0,
                knock_heights: 0.155..0.2,
                knock_speeds: 9.0..17.0,
            },
        }
    }
}

impl FromStr for TaskKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|task| task.name() == name);
        found.ok_or_else(|| format!("the simulator has no task {name:?}; it has {:?}", Self::ALL.map(Self::name)))
    }
}

/// How an episode starts.
#[derive(Clone, Debug)]
pub struct Scene {
    pub task: TaskKind,
    pub seed: u64,
    pub joints: Joints,
    /// The task's object: a cube, or the cross.
    pub cube: Pose,
    pub(crate) shove: Option<Shove>,
    pub(crate) intruders: Vec<Intruder>,
}

/// Knocks the object once the palm has come down to a height.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shove {
    pub below: f64,
    pub speed: f64,
    pub heading: f64,
}

impl Scene {
    /// Of pick-and-place.
    pub fn new(seed: u64) -> Self {
        Self::of(TaskKind::PickAndPlace, seed)
    }

    pub fn of(task: TaskKind, seed: u64) -> Self {
        Self::draw(task, seed, 1.0).0
    }

    /// Of pick-and-place.
    pub fn disturbed(seed: u64, model: &Model) -> Self {
        Self::new(seed).with_disturbances(model)
    }

    /// For demonstrations, which must show how to recover: the hand starts elsewhere and the object may be knocked.
    pub fn with_disturbances(self, model: &Model) -> Self {
        let (starts, (Self { cube, .. }, mut random)) = (self.task.starts(), Self::draw(self.task, self.seed, WIDER));
        let mut palm = model.forward(&self.joints).base_from(&model.palm);
        let spread = random.random_range(0.0..1.0);
        palm.translation.vector += Vector3::new(0.06, 0.06, 0.03).map(|s| spread * random.random_range(-s..s));
        palm.append_rotation_wrt_center_mut(&yawed(spread * random.random_range(-0.4..0.4)).rotation);
        let (speed, heading) = (random.random_range(starts.knock_speeds), random.random_range(0.0..TAU));
        let shove = Shove { below: random.random_range(starts.knock_heights), speed, heading };
        Self { joints: model.reach(&palm, &self.joints), shove: random.random_bool(0.4).then_some(shove), cube, ..self }
    }

    fn draw(task: TaskKind, seed: u64, scale: f64) -> (Self, rand_pcg::Pcg64) {
        let (starts, mut random) = (task.starts(), random(seed, Stream::Scene));
        let shift = starts.span.map(|span| scale * random.random_range(-span..span));
        let middle = f64::midpoint(starts.degrees.start, starts.degrees.end);
        let mut cube = yawed((middle + scale * (random.random_range(starts.degrees) - middle)).to_radians());
        cube.translation.vector = starts.centre + shift.push(0.0);
        (Self { task, seed, joints: task.start(), cube, shove: None, intruders: Vec::new() }, random)
    }
}

fn yawed(angle: f64) -> Pose {
    Pose::rotation(Vector3::z() * angle)
}
