//! The LEAP Hand's fingers, and where they end.

use std::ops::Range;

use nalgebra::Point3;
use rgbs_core::{ARM, HAND};
use serde::Serialize;

use crate::{Frame, Model, Poses, pose_from};

/// In each finger's last link, from the LEAP Hand in dex-urdf, for a URDF that has no tip frames.
const TIPS_M: [[f64; 3]; 4] = [[0.0, -0.048, 0.015], [0.0, -0.048, 0.015], [0.0, -0.048, 0.015], [0.0, -0.06, -0.015]];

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
    pub const MOTORS: usize = HAND / Self::ALL.len();

    pub fn name(self) -> &'static str {
        ["index", "middle", "ring", "thumb"][self as usize]
    }

    pub fn in_words(self) -> &'static str {
        ["index finger", "middle finger", "ring finger", "thumb"][self as usize]
    }

    pub fn joints(self) -> Range<usize> {
        let first = ARM + self as usize * Self::MOTORS;
        first..first + Self::MOTORS
    }

    /// The body at its end.
    pub fn tip_body(self) -> usize {
        self.joints().end
    }

    /// Its very end.
    pub fn tip(self, model: &Model) -> Frame {
        let usual = Frame { body: self.tip_body(), body_from_frame: pose_from(TIPS_M[self as usize], [0.0; 3]) };
        model.link(&format!("{}_tip_head", self.name())).unwrap_or(usual)
    }
}

/// In the order of [`Finger::ALL`].
#[derive(Clone)]
pub struct Fingertips([Frame; 4]);

impl Fingertips {
    pub fn new(model: &Model) -> Self {
        Self(Finger::ALL.map(|finger| finger.tip(model)))
    }

    /// In the base's frame.
    pub fn positions(&self, poses: &Poses) -> [Point3<f64>; 4] {
        self.0.map(|tip| poses.base_from(&tip) * Point3::origin())
    }
}
