//! Moves the palm as the operator's wrist moves.
//!
//! Motion that the robot cannot make is dropped, as a mouse's is at the edge of the screen. So nothing is stored up,
//! and the palm comes back as soon as the wrist does.

use nalgebra::{UnitQuaternion, Vector3};
use rgbs_core::{ARM, Joints, lerp};
use rgbs_kinematics::{Model, Pose};
use rgbs_safety::{Clearance, Envelope, Limits};

/// How far the operator may get ahead of the robot.
const LEAD_M: f64 = 0.06;
const LEAD_RAD: f64 = 0.5;
const MAX_TURN_RAD_S: f64 = 2.0;
/// Outside the guard's 3 mm, so that the guard need not brake. Sliding gets a little more room, for its rounding.
const MARGIN_M: f64 = 0.0045;
const SLIDING_MARGIN_M: f64 = 0.0035;
/// Of the Jacobian's determinant, which is zero at a singularity and about 0.024 in mid-workspace.
const MIN_DETERMINANT_M3: f64 = 0.004;
/// Weighs a turn against a shift: about the hand's size.
const LEVER_M: f64 = 0.15;
/// A step whose solution misses by more than this is out of reach.
const MISS_M: f64 = 2e-4;

pub(crate) struct Arm {
    pub model: Model,
    pub envelope: Envelope,
    pub limits: Limits,
}

/// The parts of a step that are kept: x, y, z and the turn.
type Parts = [bool; 4];
const WHOLE: Parts = [true; 4];

/// Where a step begins.
struct Stance<'a> {
    joints: &'a Joints,
    palm: Pose,
    clearance: Clearance,
    determinant: f64,
}

impl Arm {
    pub fn palm(&self, joints: &Joints) -> Pose {
        self.model.forward(joints).base_from(&self.model.palm)
    }

    /// The step of `dt` seconds from `target` towards `wanted`, which loses what the robot cannot follow.
    pub fn step(&self, target: &Joints, wanted: &mut Pose, commanded: &Joints, dt: f64) -> Joints {
        let robot = self.palm(commanded);
        let (shift, turn) = between(&robot, wanted);
        *wanted = moved(&robot, shift.cap_magnitude(LEAD_M), turn.cap_magnitude(LEAD_RAD));

        let from = Stance {
            joints: target,
            palm: self.palm(target),
            clearance: self.clearance(target),
            determinant: self.determinant(target),
        };
        if distance(&from.palm, wanted) < 1e-5 {
            return *target;
        }
        if let Some(joints) = self.attempt(&from, wanted, WHOLE, dt) {
            return joints;
        }
        let options = (0..15).map(|bits| [0, 1, 2, 3].map(|part| bits >> part & 1 == 1));
        let possible = options.filter_map(|parts| Some((parts, self.attempt(&from, wanted, parts, dt)?)));
        let left = |parts: Parts| distance(&only(parts, &from.palm, wanted), wanted);
        let (parts, joints) = possible.min_by(|a, b| left(a.0).total_cmp(&left(b.0))).unwrap_or(([false; 4], *target));
        *wanted = only(parts, &self.palm(&joints), wanted);
        joints
    }

    fn attempt(&self, from: &Stance, wanted: &Pose, parts: Parts, dt: f64) -> Option<Joints> {
        let settings = self.limits.settings();
        let (mut shift, turn) = between(&from.palm, &only(parts, &from.palm, wanted));
        if !parts[2] {
            // Fingers that have reached for the table would otherwise pin the arm.
            shift.z = (MARGIN_M - from.clearance.table).max(0.0);
        }
        let pace = (settings.tool_speed * dt / shift.norm()).min(MAX_TURN_RAD_S * dt / turn.norm()).min(1.0);
        let goal = moved(&from.palm, shift * pace, turn * pace);
        let reached = self.model.reach(&goal, from.joints);
        let pace = (0..ARM).map(|j| settings.arm.speed * dt / (reached[j] - from.joints[j]).abs()).fold(1.0, f64::min);
        let joints = lerp(from.joints, &reached, pace);

        let margin = if parts == WHOLE { MARGIN_M } else { SLIDING_MARGIN_M };
        let is_clear = self.clearance(&joints).closing_on(&from.clearance, margin).is_none();
        // An arm that never crosses a singularity never flips its wrist or elbow.
        let is_regular = self.determinant(&joints) * from.determinant.signum()
            >= (MIN_DETERMINANT_M3 * margin / MARGIN_M).min(from.determinant.abs());
        (distance(&self.palm(&reached), &goal) <= MISS_M && is_clear && is_regular).then_some(joints)
    }

    fn clearance(&self, joints: &Joints) -> Clearance {
        self.envelope.clearance(joints, &self.limits.settings().workspace)
    }

    fn determinant(&self, joints: &Joints) -> f64 {
        self.model.arm_jacobian(&self.model.forward(joints)).determinant()
    }
}

/// The shift and the turn from one pose to another, along the axes of the frame that both are given in.
pub(crate) fn between(from: &Pose, to: &Pose) -> (Vector3<f64>, Vector3<f64>) {
    (to.translation.vector - from.translation.vector, (to.rotation * from.rotation.inverse()).scaled_axis())
}

pub(crate) fn moved(pose: &Pose, shift: Vector3<f64>, turn: Vector3<f64>) -> Pose {
    Pose::from_parts((pose.translation.vector + shift).into(), UnitQuaternion::new(turn) * pose.rotation)
}

fn distance(from: &Pose, to: &Pose) -> f64 {
    let (shift, turn) = between(from, to);
    shift.norm().hypot(LEVER_M * turn.norm())
}

/// `to` in the parts that are kept, and `from` in the others.
fn only(parts: Parts, from: &Pose, to: &Pose) -> Pose {
    let source = parts.map(|is_kept| if is_kept { to } else { from });
    Pose::from_parts(Vector3::from_fn(|axis, _| source[axis].translation.vector[axis]).into(), source[3].rotation)
}
