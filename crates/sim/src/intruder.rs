//! A physical occluder: somebody's forearm, waved up and down between a camera and the object. It touches nothing.

use std::f64::consts::TAU;
use std::time::Duration;

use nalgebra::{Point3, Vector3};
use rand::RngExt;
use rgbs_kinematics::{Pose, Shape};

use crate::{Scene, Stream, random};

pub const FOREARM: Shape = Shape::Capsule { radius: 0.035, half_length: 0.13 };
/// Of the way from the camera to the object. There it hides a band as high as the paper's mask.
const DEPTH: f64 = 0.55;
const SWING_M: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub struct Intruder {
    /// At the middle of its swing, lying level and across the line of sight.
    middle: Pose,
    period_s: f64,
    phase: f64,
}

impl Intruder {
    pub fn at(&self, time: Duration) -> Pose {
        let height = SWING_M * (TAU * time.as_secs_f64() / self.period_s + self.phase).sin();
        Pose::translation(0.0, 0.0, height) * self.middle
    }
}

impl Scene {
    /// Puts a forearm in front of the camera at each of these places.
    pub fn blocked(self, cameras: impl IntoIterator<Item = Point3<f64>>) -> Self {
        let (object, mut random) = (Point3::from(self.cube.translation.vector), random(self.seed, Stream::Intruder));
        let intruder = |camera: Point3<f64>| {
            let (centre, sight) = (camera.lerp(&object, DEPTH), object - camera);
            let middle = Pose::face_towards(&centre, &(centre + sight.cross(&Vector3::z())), &Vector3::z());
            Intruder { middle, period_s: random.random_range(2.0..4.0), phase: random.random_range(0.0..TAU) }
        };
        Self { intruders: cameras.into_iter().map(intruder).collect(), ..self }
    }
}
