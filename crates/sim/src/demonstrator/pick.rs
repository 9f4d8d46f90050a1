//! Pick-and-place: it centres, closes and regrasps by touch.

use nalgebra::{Rotation2, Vector2, Vector4};
use rgbs_core::{HandJoints, lerp, split};

use super::{Palm, Percept, Script, face_yaw};
use crate::{CUBE_SIDE, START, TARGET};

/// A pinch between the thumb and the first two fingers.
const PINCH: HandJoints = [0.0, 1.23, 0.54, 0.124, 0.0, 1.23, 0.54, 0.124, 0.0, 0.3, 0.3, 0.2, 1.68, 0.0, 0.07, 0.396];
/// Where a pinched cube's centre is, in the plane of the palm.
const POCKET: Vector2<f64> = Vector2::new(-0.03, -0.015);
const GRASP_HEIGHT: f64 = CUBE_SIDE / 2.0 + 0.14;
const TRAVEL_M: f64 = 0.08;
const TOUCH_N: f32 = 0.12;
const FIRM_N: f32 = 1.3;
/// The closure at which it gives up on finding the cube. The pinch is 1.
const SHUT: f64 = 1.1;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Reach,
    Close,
    Carry,
    Release,
    Retreat,
}

#[derive(Clone, Debug, Default)]
pub struct Pick {
    phase: Phase,
    closure: f64,
}

impl Pick {
    /// Where over the table the palm should end up, and at what yaw.
    fn destination(&self, palm: &Palm, percept: &Percept) -> (Vector2<f64>, f64) {
        let (here, yaw) = (palm.place.xy(), palm.place.w);
        match self.phase {
            Phase::Reach => {
                let yaw = face_yaw(&percept.object);
                (percept.object.translation.vector.xy() - Rotation2::new(yaw) * POCKET, yaw)
            }
            Phase::Close => {
                // Give way to whichever side touches first, which centres the cube.
                let side = f64::from(i8::from(percept.fingers > TOUCH_N) - i8::from(percept.thumb > TOUCH_N));
                (here + Rotation2::new(yaw) * Vector2::new(0.008 * side, 0.0), yaw)
            }
            Phase::Carry => (TARGET + percept.palm_from_object, 0.0),
            Phase::Release | Phase::Retreat => (here, yaw),
        }
    }
}

impl Script for Pick {
    fn height(&self) -> f64 {
        GRASP_HEIGHT
    }

    fn decide(&mut self, palm: &Palm, percept: &Percept) {
        let (place, yaw) = self.destination(palm, percept);
        let (distance, aligned) = ((place - palm.place.xy()).norm(), (yaw - palm.place.w).abs() < 0.15);
        let low = palm.place.z < GRASP_HEIGHT + 0.012;
        let weakest = percept.fingers.min(percept.thumb);
        let firm = weakest > TOUCH_N && percept.thumb > FIRM_N;
        self.phase = match self.phase {
            Phase::Reach if low && self.closure < 0.3 && distance < 0.012 && aligned => Phase::Close,
            Phase::Close if weakest > TOUCH_N && (firm && self.closure > 0.95 || self.closure >= SHUT) => Phase::Carry,
            Phase::Close if self.closure >= SHUT => Phase::Reach,
            Phase::Carry if percept.fingers.max(percept.thumb) < TOUCH_N => Phase::Reach,
            Phase::Carry if low && distance < 0.01 => Phase::Release,
            Phase::Release if self.closure < 0.4 => Phase::Retreat,
            phase => phase,
        };
    }

    /// It stays high while it has far to go, so it comes down in a funnel.
    fn steer(&self, palm: &Palm, percept: &Percept) -> Vector4<f64> {
        let (here, (place, yaw)) = (palm.place.xy(), self.destination(palm, percept));
        let funnel = (1.5 * ((place - here).norm() - 0.012)).clamp(0.0, TRAVEL_M);
        let height = if self.phase == Phase::Retreat { TRAVEL_M } else { funnel };
        palm.towards(&here.lerp(&place, palm.risen(GRASP_HEIGHT, 0.6 * funnel)).push(GRASP_HEIGHT + height).push(yaw))
    }

    fn shape(&mut self, dt: f64) -> HandJoints {
        let closing = match self.phase {
            Phase::Close if self.closure < 0.8 => 1.8,
            Phase::Close => 0.8,
            Phase::Carry => 3.0 * (1.02 - self.closure),
            Phase::Reach | Phase::Release | Phase::Retreat => -(8.0 * self.closure).min(1.8),
        };
        self.closure = (self.closure + closing * dt).clamp(0.0, SHUT);
        lerp(&split(&START).1, &PINCH, self.closure)
    }

    fn fork(&self) -> Box<dyn Script> {
        Box::new(self.clone())
    }
}
