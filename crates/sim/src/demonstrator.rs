//! A script that picks and places as a person would: it eases in and out, wavers, slips and corrects itself.
//! It sees the cube's true pose, but whether it has hold of the cube it knows only by touch.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;
use std::time::Duration;

use nalgebra::{Rotation2, SVector, Vector2, Vector3, Vector4};
use rand::RngExt;
use rand_distr::StandardNormal;
use rgbs_core::{ARM, Forces, HAND, HandJoints, Joints};
use rgbs_kinematics::{Model, Pose, pose_from};

use crate::{CUBE_SIDE, START, Stream, TARGET, random};

/// A pinch between the thumb and the first two fingers.
const PINCH: HandJoints = [0.0, 1.23, 0.54, 0.124, 0.0, 1.23, 0.54, 0.124, 0.0, 0.3, 0.3, 0.2, 1.68, 0.0, 0.07, 0.396];
/// Where a pinched cube's centre is, in the plane of the palm.
const POCKET: Vector2<f64> = Vector2::new(-0.03, -0.015);
const GRASP_HEIGHT: f64 = CUBE_SIDE / 2.0 + 0.14;
const TRAVEL_M: f64 = 0.08;
const FINGER_NODES: Range<usize> = 0..16;
const THUMB_NODES: Range<usize> = 24..32;
const TOUCH_N: f32 = 0.12;
const FIRM_N: f32 = 1.3;
/// The closure at which it gives up on finding the cube. The pinch is 1.
const SHUT: f64 = 1.1;
const ROWS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Reach,
    Close,
    Carry,
    Release,
    Retreat,
}

/// What it is doing, apart from its wavering.
#[derive(Clone, Debug)]
struct Intent {
    phase: Phase,
    /// The palm's x, y, z and yaw.
    palm: Vector4<f64>,
    velocity: Vector4<f64>,
    closure: f64,
    pace: f64,
}

/// What it has noticed.
#[derive(Clone, Copy)]
struct Percept {
    cube: Pose,
    /// From the cube to the palm, along the table.
    palm_from_cube: Vector2<f64>,
    fingers: f32,
    thumb: f32,
}

pub struct Demonstrator {
    model: Model,
    dt: f64,
    random: rand_pcg::Pcg64,
    intent: Option<Intent>,
    /// Slow noise on the palm's velocity (4), its roll and pitch (2), and the fingers.
    waver: SVector<f64, { 6 + HAND }>,
}

impl Demonstrator {
    pub fn new(model: &Model, period: Duration, seed: u64) -> Self {
        let random = random(seed, Stream::Demonstrator);
        Self { model: model.clone(), dt: period.as_secs_f64(), random, intent: None, waver: SVector::zeros() }
    }

    /// Takes one period's step, and returns it with the steps that would follow if nothing changed.
    pub fn plan(&mut self, joints: &Joints, forces: &Forces, cube: &Pose) -> Vec<Joints> {
        let palm = self.model.forward(joints).base_from(&self.model.palm);
        let strongest = |nodes: Range<usize>| forces[nodes].iter().copied().fold(0.0, f32::max);
        let percept = Percept {
            cube: *cube,
            palm_from_cube: (palm.translation.vector - cube.translation.vector).xy(),
            fingers: strongest(FINGER_NODES),
            thumb: strongest(THUMB_NODES),
        };
        let mut intent = self.intent.take().unwrap_or_else(|| Intent {
            phase: Phase::Reach,
            palm: palm.translation.vector.push(palm.rotation.euler_angles().2),
            velocity: Vector4::zeros(),
            closure: 0.0,
            pace: self.random.random_range(0.9..1.1),
        });
        self.wander(&mut intent);
        intent.decide(&percept);

        let mut row = *joints;
        let rows = (0..ROWS).map(|step| {
            intent.advance(&percept, self.dt);
            if step == 0 {
                self.intent = Some(intent.clone());
            }
            row = self.posture(&intent, &row);
            row
        });
        rows.collect()
    }

    /// Every waver fades, so that a policy learns to return from its own errors instead of copying them.
    fn wander(&mut self, intent: &mut Intent) {
        let keep = (-self.dt / 0.4).exp();
        let fresh = (1.0 - keep * keep).sqrt();
        self.waver.apply(|x| *x = *x * keep + fresh * self.random.sample::<f64, _>(StandardNormal));
        intent.palm += self.waver.fixed_rows::<4>(0).component_mul(&Vector4::new(0.008, 0.008, 0.004, 0.03)) * self.dt;
        let clear_of_the_table = intent.palm.z > GRASP_HEIGHT + 0.02;
        if clear_of_the_table && self.random.random_bool(0.25 * self.dt) {
            intent.velocity += Vector4::new(0.2, 0.2, 0.08, 0.8).map(|most| self.random.random_range(-most..most));
        }
    }

    fn posture(&self, intent: &Intent, near: &Joints) -> Joints {
        let turn = [0.01 * self.waver[4], 0.01 * self.waver[5], intent.palm.w];
        let mut joints = self.model.reach(&pose_from(intent.palm.xyz().into(), turn), near);
        for (motor, pinch) in PINCH.iter().enumerate() {
            let open = START[ARM + motor];
            joints[ARM + motor] = open + (pinch - open) * intent.closure + 0.008 * self.waver[6 + motor];
        }
        joints
    }
}

impl Intent {
    fn decide(&mut self, percept: &Percept) {
        let (place, yaw) = self.destination(percept);
        let (distance, aligned) = ((place - self.palm.xy()).norm(), (yaw - self.palm.w).abs() < 0.15);
        let low = self.palm.z < GRASP_HEIGHT + 0.012;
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

    /// Where over the table the palm should end up, and at what yaw.
    fn destination(&self, percept: &Percept) -> (Vector2<f64>, f64) {
        let (here, yaw) = (self.palm.xy(), self.palm.w);
        match self.phase {
            Phase::Reach => {
                let yaw = face_yaw(&percept.cube);
                (percept.cube.translation.vector.xy() - Rotation2::new(yaw) * POCKET, yaw)
            }
            Phase::Close => {
                // Give way to whichever side touches first, which centres the cube.
                let side = f64::from(i8::from(percept.fingers > TOUCH_N) - i8::from(percept.thumb > TOUCH_N));
                (here + Rotation2::new(yaw) * Vector2::new(0.008 * side, 0.0), yaw)
            }
            Phase::Carry => (TARGET + percept.palm_from_cube, 0.0),
            Phase::Release | Phase::Retreat => (here, yaw),
        }
    }

    /// Where the palm is heading now. It stays high while it has far to go, so it comes down in a funnel,
    /// and it rises before it travels, so that it neither drags the cube nor sweeps it away.
    fn goal(&self, percept: &Percept) -> Vector4<f64> {
        let (here, (place, yaw)) = (self.palm.xy(), self.destination(percept));
        let funnel = (1.5 * ((place - here).norm() - 0.012)).clamp(0.0, TRAVEL_M);
        let height = if self.phase == Phase::Retreat { TRAVEL_M } else { funnel };
        let risen = ((self.palm.z - GRASP_HEIGHT + 0.005) / (0.6 * funnel + 0.003)).clamp(0.0, 1.0);
        here.lerp(&place, risen.powi(3)).push(GRASP_HEIGHT + height).push(yaw)
    }

    fn advance(&mut self, percept: &Percept, dt: f64) {
        let dt = dt * self.pace;
        let pull = (self.goal(percept) - self.palm) * 3.5;
        let wanted = pull.xy().cap_magnitude(0.2).push(pull.z.clamp(-0.1, 0.15)).push(pull.w.clamp(-0.6, 0.6));
        self.velocity = self.velocity.lerp(&wanted, (dt / 0.1).min(1.0));
        self.palm += self.velocity * dt;
        self.palm.z = self.palm.z.max(GRASP_HEIGHT - 0.002);
        let closing = match self.phase {
            Phase::Close if self.closure < 0.8 => 1.8,
            Phase::Close => 0.8,
            Phase::Carry => 3.0 * (1.02 - self.closure),
            Phase::Reach | Phase::Release | Phase::Retreat => -(8.0 * self.closure).min(1.8),
        };
        self.closure = (self.closure + closing * dt).clamp(0.0, SHUT);
    }
}

/// The yaw, within 45 degrees of zero, that faces two of the cube's sides, whichever way up it lies.
fn face_yaw(cube: &Pose) -> f64 {
    let [x, y] = [Vector3::x(), Vector3::y()].map(|axis| cube.rotation * axis);
    let level = if x.z.abs() < y.z.abs() { x } else { y };
    let yaw = level.y.atan2(level.x);
    yaw - FRAC_PI_2 * (yaw / FRAC_PI_2).round()
}
