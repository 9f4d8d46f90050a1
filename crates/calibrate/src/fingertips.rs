//! The points that an operator clicks.

use nalgebra::Point3;
use rgbs_core::ARM;
use rgbs_kinematics::{Frame, Model, Poses, pose_from};

/// Each tip's link, and for a URDF without it, the finger's last motor and where the makers' model has the tip.
const TIPS: [(&str, usize, [f64; 3]); 4] = [
    ("index_tip_head", 3, [0.0, -0.048, 0.015]),
    ("middle_tip_head", 7, [0.0, -0.048, 0.015]),
    ("ring_tip_head", 11, [0.0, -0.048, 0.015]),
    ("thumb_tip_head", 15, [0.0, -0.06, -0.015]),
];

/// The very ends of the index, middle and ring fingers and of the thumb.
pub struct Fingertips([Frame; 4]);

impl Fingertips {
    pub fn new(model: &Model) -> Self {
        Self(TIPS.map(|(link, motor, offset)| {
            model.link(link).unwrap_or(Frame { body: ARM + motor + 1, body_from_frame: pose_from(offset, [0.0; 3]) })
        }))
    }

    /// In the base's frame.
    pub fn positions(&self, poses: &Poses) -> [Point3<f64>; 4] {
        self.0.map(|tip| poses.base_from(&tip) * Point3::origin())
    }
}
