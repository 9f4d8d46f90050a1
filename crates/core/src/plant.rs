//! How emulators reach the physics.

use crate::{ArmJoints, Forces, Joints};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JointStates {
    pub position: Joints,
    pub velocity: Joints,
    /// What each motor exerts, in N m.
    pub torque: Joints,
}

/// A finger's position servo with its torque on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FingerDrive {
    pub goal: f64,
    /// In N m.
    pub torque_limit: f64,
}

/// A robot's body. Whoever owns it advances it; emulators only read it and set its motors.
pub trait Plant {
    fn joints(&self) -> JointStates;
    /// The arm's servos hold `position`, which moves at `velocity`, until the next call.
    fn drive_arm(&mut self, position: &ArmJoints, velocity: &ArmJoints);
    /// `None` turns the motor's torque off.
    fn drive_finger(&mut self, motor: usize, drive: Option<FingerDrive>);
    /// Newtons on each node, noise included. Reading again before the plant advances gives the same.
    fn forces(&self) -> Forces;
}
