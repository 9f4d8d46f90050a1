//! The shipped robot, and its shape worked out without the envelope.

use std::sync::{Arc, LazyLock};

use nalgebra::{Point3, Vector3};
use rgbs_core::{ARM, JOINTS, Joints, RateLimits};
use rgbs_kinematics::{Model, Shape};
use rgbs_safety::{Envelope, Guard, Limits, Settings, Workspace, testing};

pub static MODEL: LazyLock<Model> = LazyLock::new(testing::model);

/// The hand is palm down, over the middle of the table.
#[rustfmt::skip]
pub const START: Joints = [
    0.0, -0.28, -0.59, 0.0, 0.87, 0.0,
    0.0, 0.7, 0.5, 0.2, 0.0, 0.7, 0.5, 0.2, 0.0, 0.3, 0.3, 0.2, 1.68, 0.0, -0.5, 0.3,
];
pub const STILL: Joints = [0.0; JOINTS];
pub const FINGER: usize = ARM + 1;

/// Those of the shipped rig file.
pub const SETTINGS: Settings = Settings {
    arm: RateLimits { speed: 0.5, acceleration: 8.0, jerk: 200.0 },
    hand: RateLimits { speed: 4.0, acceleration: 40.0, jerk: 1000.0 },
    tool_speed: 0.25,
    grip: 4.0,
    arm_lag: 0.1,
    workspace: Workspace { min: [0.15, -0.4, 0.0], max: [0.75, 0.5, 0.6] },
};
pub const OPEN: Workspace = Workspace { min: [-5.0; 3], max: [5.0; 3] };

pub fn limits(settings: Settings) -> Limits {
    Limits::new(MODEL.lower(), MODEL.upper(), settings).unwrap()
}

pub fn guard(settings: Settings, start: &Joints) -> Guard {
    let mut guard = Guard::new(limits(settings), Arc::new(Envelope::new(&MODEL, &[])));
    assert!(guard.seat(0..JOINTS, start));
    guard
}

pub fn with(joints: &Joints, joint: usize, value: f64) -> Joints {
    std::array::from_fn(|j| if j == joint { value } else { joints[j] })
}

/// The same pose of the hand, shifted in the base's frame.
pub fn shifted(joints: &Joints, by: [f64; 3]) -> Joints {
    let mut palm = MODEL.forward(joints).base_from(&MODEL.palm);
    palm.translation.vector += Vector3::from(by);
    MODEL.reach(&palm, joints)
}

/// The start pose, this far above the table.
pub fn at_height(height: f64) -> Joints {
    shifted(&START, [0.0, 0.0, height - guard(SETTINGS, &START).clearance(&START).table])
}

/// The corners of the boxes and the ends of the capsules from body `first` on, each with its radius.
pub fn extremes(joints: &Joints, first: usize) -> Vec<(Point3<f64>, f64)> {
    let (poses, mut points) = (MODEL.forward(joints), Vec::with_capacity(160));
    for solid in MODEL.solids.iter().filter(|solid| solid.frame.body >= first) {
        let pose = poses.base_from(&solid.frame);
        match solid.shape {
            Shape::Box { half } => {
                for x in [-half.x, half.x] {
                    for y in [-half.y, half.y] {
                        points.extend([-half.z, half.z].map(|z| (pose * Point3::new(x, y, z), 0.0)));
                    }
                }
            }
            Shape::Capsule { radius, half_length } => {
                points.extend([-half_length, half_length].map(|z| (pose * Point3::new(0.0, 0.0, z), radius)));
            }
        }
    }
    points
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "found {found}, expected {expected} within {tolerance}");
}
