//! The room that the robot takes up, against the table, the workspace's walls and its own arm.

use std::fmt;

use nalgebra::{Point3, Vector3};
use rgbs_core::Joints;
use rgbs_kinematics::{BODIES, FLANGE, Model, Node, Poses, Shape};

use crate::{DT, Settings, Workspace, is_finite, largest};

/// The bodies before the elbow stand on the table, so only those from here on are tested.
const ELBOW: usize = 3;
/// The base column, the upper arm and the forearm, as capsules between two bodies' origins.
const ARM_CAPSULES: [(usize, usize, f64); 3] = [(0, 2, 0.07), (2, 3, 0.09), (3, 4, 0.055)];
/// For a body whose shape the URDF gives only as a mesh.
const ARM_RADIUS_M: f64 = 0.06;
const FINGER_RADIUS_M: f64 = 0.02;
/// Nodes lie on the skin, which a URDF of the bare hand leaves out.
const SKIN_M: f64 = 0.003;
/// The arm is stiff: a few millimetres too low presses on the table with hundreds of newtons.
const LANDING_SPEED_M_S: f64 = 0.1;
/// 50 mm, and the distance by which smoothing delays the slowing down.
const LANDING_HEIGHT_M: f64 = 0.07;
const LANDING_DECELERATION_M_S2: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Table,
    Wall,
    Arm,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Table => "the table",
            Self::Wall => "a wall of the workspace",
            Self::Arm => "the arm itself",
        })
    }
}

/// Metres to each obstacle. Negative is inside it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clearance {
    pub table: f64,
    pub wall: f64,
    pub arm: f64,
}

impl Clearance {
    pub fn nearest(&self) -> (Obstacle, f64) {
        self.each().into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are three")
    }

    /// An obstacle that is nearer than `margin` here, and nearer than it was `before`. Leaving one is always allowed.
    pub fn closing_on(&self, before: &Self, margin: f64) -> Option<(Obstacle, f64)> {
        let mut pairs = self.each().into_iter().zip(before.each());
        pairs.find(|((_, now), (_, before))| *now < margin.min(*before)).map(|(now, _)| now)
    }

    fn each(&self) -> [(Obstacle, f64); 3] {
        [(Obstacle::Table, self.table), (Obstacle::Wall, self.wall), (Obstacle::Arm, self.arm)]
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sphere {
    body: usize,
    centre: Point3<f64>,
    radius: f64,
}

impl Sphere {
    fn at(&self, poses: &Poses) -> Point3<f64> {
        poses.0[self.body] * self.centre
    }
}

/// The robot as the corners of its boxes, the ends of its capsules and its tactile nodes.
#[derive(Debug)]
pub struct Envelope {
    pub(crate) model: Model,
    pub(crate) spheres: Vec<Sphere>,
}

impl Envelope {
    pub fn new(model: &Model, nodes: &[Node]) -> Self {
        let mut spheres = Vec::new();
        for solid in &model.solids {
            let (half, radius, corners) = match solid.shape {
                Shape::Box { half } => (half, 0.0, 0..8),
                Shape::Capsule { radius, half_length } => (Vector3::z() * half_length, radius, 0..2),
            };
            for corner in corners {
                let signs = Vector3::new(4, 2, 1).map(|bit| if corner & bit == 0 { -1.0 } else { 1.0 });
                let centre = solid.frame.body_from_frame * Point3::from(half.component_mul(&signs));
                spheres.push(Sphere { body: solid.frame.body, centre, radius });
            }
        }
        for body in (0..BODIES).filter(|body| model.solids.iter().all(|solid| solid.frame.body != *body)) {
            let radius = if body <= FLANGE { ARM_RADIUS_M } else { FINGER_RADIUS_M };
            spheres.push(Sphere { body, centre: Point3::origin(), radius });
        }
        spheres.extend(nodes.iter().map(|node| Sphere { body: node.body, centre: node.point, radius: SKIN_M }));
        spheres.retain(|sphere| sphere.body >= ELBOW);
        Self { model: model.clone(), spheres }
    }

    /// The walls and the arm are tested against the hand; the table against everything beyond the elbow.
    /// Joints that are not finite are inside everything.
    pub fn clearance(&self, joints: &Joints, workspace: &Workspace) -> Clearance {
        if !is_finite(joints) {
            return Clearance { table: f64::NEG_INFINITY, wall: f64::NEG_INFINITY, arm: f64::NEG_INFINITY };
        }
        let poses = self.model.forward(joints);
        let origin = |body: usize| Point3::from(poses.0[body].translation.vector);
        let mut least = Clearance { table: f64::INFINITY, wall: f64::INFINITY, arm: f64::INFINITY };
        for sphere in &self.spheres {
            let at = sphere.at(&poses);
            let (above, below) = (at - Point3::from(workspace.min), Point3::from(workspace.max) - at);
            least.table = least.table.min(above.z - sphere.radius);
            if sphere.body >= FLANGE {
                least.wall = least.wall.min(above.xy().min().min(below.min()) - sphere.radius);
                for (from, to, radius) in ARM_CAPSULES {
                    least.arm = least.arm.min(distance(at, origin(from), origin(to)) - radius - sphere.radius);
                }
            }
        }
        least
    }

    /// The part of the step from `from` to `to`, at most all of it, that one tick may take without the hand going
    /// faster than the tool speed or landing hard.
    pub(crate) fn pace(&self, from: &Joints, to: &Joints, settings: &Settings) -> f64 {
        let braking_s = largest(&std::array::from_fn(|j| (to[j] - from[j]) / DT)) / settings.arm.acceleration;
        let (from, to) = (self.model.forward(from), self.model.forward(to));
        self.spheres.iter().filter(|sphere| sphere.body >= FLANGE).fold(1.0, |pace: f64, sphere| {
            let at = sphere.at(&from);
            let velocity = (sphere.at(&to) - at) / DT;
            let room = (at.z - sphere.radius - settings.workspace.min[2] - LANDING_HEIGHT_M).max(0.0);
            let sinking = (-velocity.z).max(0.0);
            // An arm with a low acceleration limit must begin to slow down higher up.
            let deceleration = LANDING_DECELERATION_M_S2.min(sinking / braking_s);
            let descent = (LANDING_SPEED_M_S.powi(2) + 2.0 * deceleration * room).sqrt();
            pace.min(settings.tool_speed / velocity.norm()).min(descent / sinking.max(descent))
        })
    }
}

/// From a point to a line segment.
fn distance(point: Point3<f64>, from: Point3<f64>, to: Point3<f64>) -> f64 {
    let along = ((point - from).dot(&(to - from)) / (to - from).norm_squared()).clamp(0.0, 1.0);
    (point - from.lerp(&to, along)).norm()
}
