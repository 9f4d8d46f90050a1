//! Cube-push and rotate-cross: it comes down behind the object, feels for it, pushes it along with its pads, and
//! lets go when it feels it stop. Whenever the object is not in front of its fingers, it lifts them and starts over.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{Rotation2, Vector2, Vector4};
use rgbs_core::{HandJoints, split};
use rgbs_kinematics::Pose;

use super::{Palm, Percept, Script, face_yaw};
use crate::props::{ARM_WIDTH, SLOT, STOP_RAD, to_the_stop};
use crate::{CUBE_SIDE, TaskKind};

const TIP_RADIUS_M: f64 = 0.012;
const TOUCH_N: f32 = 0.08;
const SEEK_M_S: f64 = 0.045;
/// How far behind the contact it comes down.
const STANDOFF_M: f64 = 0.02;
/// How far from the cross's axle it pushes.
const LEVER_M: f64 = 0.043;
/// The cube heads for the point of the slot's axis that is this far ahead.
const LOOKAHEAD_M: f64 = 0.04;
/// How far from square to the cube's face it pushes, and turns its hand. Beyond that the cube spins away.
const MAX_SLIP_RAD: f64 = 0.5;
const MAX_HELM_RAD: f64 = 0.28;

/// Where and which way to push an object as it lies now.
struct Line {
    /// Where the middle of the fingertips is when they touch.
    contact: Vector2<f64>,
    /// Of the push, with zero towards the robot's base.
    heading: f64,
    /// Of the hand.
    yaw: f64,
    /// How far the contact has still to go.
    left: f64,
}

#[derive(Clone)]
pub struct Push {
    line: fn(&Pose) -> Line,
    hand: HandJoints,
    /// The middle of the fingertips, in the plane of the palm.
    tips: Vector2<f64>,
    height: f64,
    /// How far above that the fingertips clear the object.
    clearance: f64,
    speed: f64,
    /// A reading that sliding never gives.
    stopped_n: f32,
    done: bool,
}

impl Push {
    pub fn cube() -> Self {
        let line = |cube: &Pose| {
            let from_slot = cube.translation.vector.xy() - SLOT;
            let (face, course) =
                (face_yaw(cube), (from_slot.y / LOOKAHEAD_M).atan() * (from_slot.x / 0.05).clamp(0.0, 1.0));
            // Friction carries the cube a little sideways, and the leading finger turns it.
            let heading = course.clamp(face - MAX_SLIP_RAD, face + MAX_SLIP_RAD);
            let yaw = (0.5 * course).clamp(face - MAX_HELM_RAD, face + MAX_HELM_RAD);
            let behind =
                Rotation2::new(face + 0.3 * (heading - face)) * Vector2::x() * (CUBE_SIDE / 2.0 + TIP_RADIUS_M);
            Line { contact: cube.translation.vector.xy() + behind, heading, yaw, left: from_slot.x }
        };
        let (hand, tips) = (split(&TaskKind::CubePush.start()).1, Vector2::new(0.0265, -0.0146));
        Self { line, hand, tips, height: 0.161, clearance: 0.055, speed: 0.065, stopped_n: 0.9, done: false }
    }

    pub fn cross() -> Self {
        let line = |cross: &Pose| {
            let left = to_the_stop(cross);
            let heading = STOP_RAD - left - FRAC_PI_2;
            let beside = Rotation2::new(heading) * Vector2::new(ARM_WIDTH / 2.0 + TIP_RADIUS_M, LEVER_M);
            // The wrist turns less than the cross, and the pad rolls a little.
            Line { contact: cross.translation.vector.xy() + beside, heading, yaw: 0.7 * heading, left: left * LEVER_M }
        };
        let (hand, tips) = (split(&TaskKind::RotateCross.start()).1, Vector2::new(0.0267, 0.0081));
        Self { line, hand, tips, height: 0.157, clearance: 0.035, speed: 0.035, stopped_n: 1.3, done: false }
    }
}

impl Script for Push {
    fn height(&self) -> f64 {
        self.height
    }

    fn decide(&mut self, _: &Palm, percept: &Percept) {
        let left = (self.line)(&percept.object).left;
        self.done = left < 0.005 && (self.done || percept.fingers > self.stopped_n);
    }

    fn steer(&self, palm: &Palm, percept: &Percept) -> Vector4<f64> {
        let line = (self.line)(&percept.object);
        let along = Rotation2::new(line.heading);
        let tips = Rotation2::new(palm.place.w) * self.tips;
        // How far the tips are behind the contact, and to its side.
        let mut off = along.inverse() * (palm.place.xy() + tips - line.contact);
        let above = palm.place.z - self.height;
        let travel = self.clearance + 0.015;
        if self.done {
            let back = along * Vector2::new(STANDOFF_M - off.x, 0.0);
            let height = self.height + travel * (off.x / 0.008).clamp(0.0, 1.0);
            return palm.towards(&(palm.place.xy() + back).push(height).push(palm.place.w));
        }
        let low = ((0.025 - above) / 0.015).clamp(0.0, 1.0);
        let touching = percept.fingers > TOUCH_N && low > 0.0 && off.x < 0.015;
        if touching && off.x > -0.03 {
            // The object will move along with the fingers.
            off.x = off.x.max(0.0);
        }
        let nearest = 0.008 - 0.018 * low;
        let astray =
            [4.0 * (nearest - off.x), 2.5 * (off.y.abs() - 0.008 - 0.01 * low), 1.5 * (off.x - STANDOFF_M - 0.015)];
        let funnel = astray.into_iter().fold(0.0, f64::max).min(travel);
        let free = palm.risen(self.height, funnel.min(self.clearance));
        let to_standoff = Vector2::new(STANDOFF_M - off.x, -off.y) * free;
        let goal = (palm.place.xy() + along * to_standoff).push(self.height + funnel).push(line.yaw);
        let reach = palm.towards(&goal);

        let pace = if touching { self.speed.min(0.025 + 2.0 * line.left) } else { SEEK_M_S.min(self.speed) };
        // The pads stick, so a sideways correction would drag the object along.
        let push = along * Vector2::new(-pace, -off.y * if touching { 1.0 } else { 5.0 });
        let ready = low * (1.0 - funnel / 0.01).max(0.0);
        // The hand turns about its fingertips.
        let swing = Vector2::new(tips.y, -tips.x) * reach.w;
        (reach.xy().lerp(&push, ready) + swing).push(reach.z).push(reach.w)
    }

    fn shape(&mut self, _: f64) -> HandJoints {
        self.hand
    }

    fn fork(&self) -> Box<dyn Script> {
        Box::new(self.clone())
    }
}
