//! For the tests of drivers, which need commands but have no robot around them.

use std::sync::Arc;

use rgbs_core::{JOINT_NAMES, JOINTS, Joints, MotionLimits};
use rgbs_kinematics::Model;

use crate::{Envelope, Guard, Limits, Settings, Workspace};

pub fn model() -> Model {
    Model::from_urdf(&[include_str!("../../../calibration/robot.urdf")], &JOINT_NAMES, None)
        .expect("it is the shipped URDF")
}

/// The same range for every joint.
pub fn limits(lower: f64, upper: f64, MotionLimits { arm, hand }: MotionLimits) -> Limits {
    let workspace = Workspace { min: [-5.0; 3], max: [5.0; 3] };
    let settings = Settings { arm, hand, tool_speed: 0.5, grip: 4.0, arm_lag: 0.1, workspace };
    Limits::new([lower; JOINTS], [upper; JOINTS], settings).expect("a test gives sensible limits")
}

/// At rest at `start`, for a robot that takes up no room.
pub fn guard(limits: Limits, start: &Joints) -> Guard {
    let mut guard = Guard::new(limits, Arc::new(Envelope { model: model(), spheres: Vec::new() }));
    assert!(guard.seat(0..JOINTS, start));
    guard
}
