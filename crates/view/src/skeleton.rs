//! The robot as lines from joint to joint.

use nalgebra::Point3;
use rgbs_core::JOINTS;
use rgbs_kinematics::{BASE, FLANGE, Finger, Model, Poses};

/// A joint's axis passes this close to the middle of its finger, unless it runs along the finger.
const HALF_FINGER_M: f64 = 0.02;

/// From the base to the flange, in the base's frame.
pub(crate) fn arm(poses: &Poses) -> Vec<Point3<f64>> {
    poses.0[BASE..=FLANGE].iter().map(|pose| pose * Point3::origin()).collect()
}

/// From its root to its end, in the base's frame.
pub(crate) fn finger(model: &Model, poses: &Poses, finger: Finger) -> Vec<Point3<f64>> {
    let (tip, flat) = (finger.tip(model), model.forward(&[0.0; JOINTS]));
    let end = |poses: &Poses| poses.base_from(&tip) * Point3::origin();
    // A URDF has each joint on the side of its motor, which would make a straight finger zigzag.
    let centred = |joint: usize| {
        let axis = model.bodies[joint].axis.into_inner();
        let along = axis.dot(&flat.0[joint + 1].inverse_transform_point(&end(&flat)).coords);
        poses.0[joint + 1] * Point3::from(axis * if along.abs() < HALF_FINGER_M { along } else { 0.0 })
    };
    let joints = model.order.into_iter().filter(|joint| finger.joints().contains(joint));
    joints.map(centred).chain([end(poses)]).collect()
}
