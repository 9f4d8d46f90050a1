//! Scripts that work as a person would: they ease in and out, waver, slip and correct themselves.
//! They see the object's true pose, but whether they are in contact with it they know only by touch.

mod pick;
mod push;

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;
use std::time::Duration;

use nalgebra::{SVector, Vector2, Vector3, Vector4};
use rand::RngExt;
use rand_distr::StandardNormal;
use rgbs_core::{ARM, Forces, HAND, HandJoints, Joints};
use rgbs_kinematics::{Model, Pose, pose_from};

use crate::{Stream, TaskKind, random};
use pick::Pick;
use push::Push;

const FINGER_NODES: Range<usize> = 0..16;
const THUMB_NODES: Range<usize> = 24..32;
const ROWS: usize = 16;

/// Where the palm is meant to be, apart from its wavering.
#[derive(Clone, Copy, Debug)]
struct Palm {
    /// x, y, z and yaw.
    place: Vector4<f64>,
    velocity: Vector4<f64>,
}

/// What it has noticed.
#[derive(Clone, Copy)]
struct Percept {
    object: Pose,
    /// From the object to the palm, along the table.
    palm_from_object: Vector2<f64>,
    fingers: f32,
    thumb: f32,
}

/// One task's way of doing things.
trait Script: Send {
    /// The palm's height while it works.
    fn height(&self) -> f64;
    fn decide(&mut self, palm: &Palm, percept: &Percept);
    /// The velocity that the palm should have.
    fn steer(&self, palm: &Palm, percept: &Percept) -> Vector4<f64>;
    /// Moves the fingers on by `dt`.
    fn shape(&mut self, dt: f64) -> HandJoints;
    fn fork(&self) -> Box<dyn Script>;
}

pub struct Demonstrator {
    model: Model,
    dt: f64,
    random: rand_pcg::Pcg64,
    script: Box<dyn Script>,
    palm: Option<Palm>,
    pace: f64,
    /// Slow noise on the palm's velocity (4), its roll and pitch (2), and the fingers.
    waver: SVector<f64, { 6 + HAND }>,
}

impl Demonstrator {
    pub fn new(task: TaskKind, model: &Model, period: Duration, seed: u64) -> Self {
        let mut random = random(seed, Stream::Demonstrator);
        let script: Box<dyn Script> = match task {
            TaskKind::PickAndPlace => Box::new(Pick::default()),
            TaskKind::CubePush => Box::new(Push::cube()),
            TaskKind::RotateCross => Box::new(Push::cross()),
        };
        let (dt, pace) = (period.as_secs_f64(), random.random_range(0.9..1.1));
        Self { model: model.clone(), dt, random, script, palm: None, pace, waver: SVector::zeros() }
    }

    /// Takes one period's step, and returns it with the steps that would follow if nothing changed.
    pub fn plan(&mut self, joints: &Joints, forces: &Forces, object: &Pose) -> Vec<Joints> {
        let measured = self.model.forward(joints).base_from(&self.model.palm);
        let strongest = |nodes: Range<usize>| forces[nodes].iter().copied().fold(0.0, f32::max);
        let percept = Percept {
            object: *object,
            palm_from_object: (measured.translation.vector - object.translation.vector).xy(),
            fingers: strongest(FINGER_NODES),
            thumb: strongest(THUMB_NODES),
        };
        let mut palm = self.palm.unwrap_or_else(|| Palm {
            place: measured.translation.vector.push(measured.rotation.euler_angles().2),
            velocity: Vector4::zeros(),
        });
        self.wander(&mut palm);
        self.script.decide(&palm, &percept);

        let (dt, mut script, mut row) = (self.dt * self.pace, self.script.fork(), *joints);
        let rows = (0..ROWS).map(|step| {
            palm.velocity = palm.velocity.lerp(&script.steer(&palm, &percept), (dt / 0.1).min(1.0));
            palm.place += palm.velocity * dt;
            palm.place.z = palm.place.z.max(script.height() - 0.002);
            let hand = script.shape(dt);
            if step == 0 {
                (self.palm, self.script) = (Some(palm), script.fork());
            }
            row = self.posture(&palm, &hand, &row);
            row
        });
        rows.collect()
    }

    /// Every waver fades, so that a policy learns to return from its own errors instead of copying them.
    fn wander(&mut self, palm: &mut Palm) {
        let keep = (-self.dt / 0.4).exp();
        let fresh = (1.0 - keep * keep).sqrt();
        self.waver.apply(|x| *x = *x * keep + fresh * self.random.sample::<f64, _>(StandardNormal));
        palm.place += self.waver.fixed_rows::<4>(0).component_mul(&Vector4::new(0.008, 0.008, 0.004, 0.03)) * self.dt;
        let clear_of_the_table = palm.place.z > self.script.height() + 0.02;
        if clear_of_the_table && self.random.random_bool(0.25 * self.dt) {
            palm.velocity += Vector4::new(0.2, 0.2, 0.08, 0.8).map(|most| self.random.random_range(-most..most));
        }
    }

    fn posture(&self, palm: &Palm, hand: &HandJoints, near: &Joints) -> Joints {
        let turn = [0.01 * self.waver[4], 0.01 * self.waver[5], palm.place.w];
        let mut joints = self.model.reach(&pose_from(palm.place.xyz().into(), turn), near);
        for (motor, angle) in hand.iter().enumerate() {
            joints[ARM + motor] = angle + 0.008 * self.waver[6 + motor];
        }
        joints
    }
}

impl Palm {
    /// The velocity that takes it to `goal`, easing in.
    fn towards(&self, goal: &Vector4<f64>) -> Vector4<f64> {
        let pull = (goal - self.place) * 3.5;
        pull.xy().cap_magnitude(0.2).push(pull.z.clamp(-0.1, 0.15)).push(pull.w.clamp(-0.6, 0.6))
    }

    /// From 0 to 1, how nearly it has risen `clearance` above `height`. It travels only so far, so that it neither
    /// drags the object nor sweeps it away.
    fn risen(&self, height: f64, clearance: f64) -> f64 {
        ((self.place.z - height + 0.005) / (clearance + 0.003)).clamp(0.0, 1.0).powi(3)
    }
}

/// The yaw, within 45 degrees of zero, that faces two of the cube's sides, whichever way up it lies.
fn face_yaw(cube: &Pose) -> f64 {
    let [x, y] = [Vector3::x(), Vector3::y()].map(|axis| cube.rotation * axis);
    let level = if x.z.abs() < y.z.abs() { x } else { y };
    let yaw = level.y.atan2(level.x);
    yaw - FRAC_PI_2 * (yaw / FRAC_PI_2).round()
}
