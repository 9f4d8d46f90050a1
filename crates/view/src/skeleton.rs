//! The robot as lines from joint to joint.

use std::ops::Range;

use nalgebra::Point3;
use rgbs_core::{ARM, JOINTS};
use rgbs_kinematics::{BASE, FLANGE, Model, Nodes, Poses};
use serde::Serialize;

const FINGER_JOINTS: usize = 4;
/// A joint's axis passes this close to the middle of its finger, unless it runs along the finger.
const HALF_FINGER_M: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finger {
    Index,
    Middle,
    Ring,
    Thumb,
}

impl Finger {
    /// In the order of the hand's motors.
    pub const ALL: [Self; 4] = [Self::Index, Self::Middle, Self::Ring, Self::Thumb];

    pub fn name(self) -> &'static str {
        ["index", "middle", "ring", "thumb"][self as usize]
    }

    pub(crate) fn joints(self) -> Range<usize> {
        let first = ARM + self as usize * FINGER_JOINTS;
        first..first + FINGER_JOINTS
    }

    /// The body at its end.
    pub(crate) fn tip_body(self) -> usize {
        self.joints().end
    }
}

/// From the base to the flange, in the base's frame.
pub(crate) fn arm(poses: &Poses) -> Vec<Point3<f64>> {
    poses.0[BASE..=FLANGE].iter().map(|pose| pose * Point3::origin()).collect()
}

/// From its root to its end, in the base's frame.
pub(crate) fn finger(model: &Model, nodes: &Nodes, poses: &Poses, finger: Finger) -> Vec<Point3<f64>> {
    let (tip, flat) = (tip(model, nodes, finger), model.forward(&[0.0; JOINTS]));
    // A URDF has each joint on the side of its motor, which would make a straight finger zigzag.
    let centred = |joint: usize| {
        let axis = model.bodies[joint].axis.into_inner();
        let along = axis.dot(&flat.0[joint + 1].inverse_transform_point(&(flat.0[finger.tip_body()] * tip)).coords);
        poses.0[joint + 1] * Point3::from(axis * if along.abs() < HALF_FINGER_M { along } else { 0.0 })
    };
    let joints = model.order.into_iter().filter(|joint| finger.joints().contains(joint));
    joints.map(centred).chain([poses.0[finger.tip_body()] * tip]).collect()
}

/// In its body's frame. Not every URDF has a link for it, and then the furthest node stands in.
fn tip(model: &Model, nodes: &Nodes, finger: Finger) -> Point3<f64> {
    let link = model.link(&format!("{}_tip_head", finger.name())).ok().filter(|link| link.body == finger.tip_body());
    let on_tip = nodes.0.iter().filter(|node| node.body == finger.tip_body()).map(|node| node.point);
    link.map(|link| link.body_from_frame * Point3::origin())
        .or_else(|| on_tip.max_by(|a, b| a.coords.norm().total_cmp(&b.coords.norm())))
        .unwrap_or_default()
}
