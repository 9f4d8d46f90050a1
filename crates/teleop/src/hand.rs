//! Where the LEAP Hand's fingertips are.

use nalgebra::{Point3, SMatrix, Vector3};
use rgbs_core::{ARM, HAND, HandJoints, join};
use rgbs_kinematics::{Finger, Frame, Model};

pub(crate) const THUMB: usize = Finger::Thumb as usize;
pub(crate) const MOTORS: usize = Finger::MOTORS;

/// A right hand's, in the order of [`Finger::ALL`], from its wrist: x along the fingers, y towards the thumb, and z out
/// of the back of the hand. The LEAP Hand's palm has the same axes.
pub type Fingertips = [[f64; 3]; 4];

/// How a point moves with each motor.
pub(crate) type Jacobian = SMatrix<f64, 3, HAND>;

#[derive(Clone)]
pub struct Hand {
    model: Model,
    tips: [Frame; 4],
}

impl Hand {
    pub fn new(model: &Model) -> Self {
        Self { model: model.clone(), tips: Finger::ALL.map(|finger| finger.tip(model)) }
    }

    /// In the palm's frame.
    pub fn tips(&self, joints: &HandJoints) -> [Vector3<f64>; 4] {
        self.linearise(joints).map(|(tip, _)| tip)
    }

    /// From the thumb's tip to each other finger's.
    pub fn gaps(&self, joints: &HandJoints) -> [f64; THUMB] {
        let tips = self.tips(joints);
        std::array::from_fn(|finger| (tips[finger] - tips[THUMB]).norm())
    }

    pub(crate) fn range(&self, motor: usize) -> (f64, f64) {
        let body = &self.model.bodies[ARM + motor];
        (body.lower, body.upper)
    }

    pub(crate) fn linearise(&self, joints: &HandJoints) -> [(Vector3<f64>, Jacobian); 4] {
        let poses = self.model.forward(&join(&[0.0; ARM], joints));
        let palm_from_base = poses.base_from(&self.model.palm).inverse();
        std::array::from_fn(|finger| {
            let tip = (palm_from_base * poses.base_from(&self.tips[finger]) * Point3::origin()).coords;
            let mut jacobian = Jacobian::zeros();
            for motor in motors(finger) {
                let body = palm_from_base * poses.0[ARM + motor + 1];
                let axis = body.rotation * self.model.bodies[ARM + motor].axis.into_inner();
                jacobian.set_column(motor, &axis.cross(&(tip - body.translation.vector)));
            }
            (tip, jacobian)
        })
    }
}

pub(crate) fn motors(finger: usize) -> std::ops::Range<usize> {
    MOTORS * finger..MOTORS * (finger + 1)
}
