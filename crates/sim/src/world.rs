//! One episode's physics, touch and score.

use std::time::Duration;

use rgbs_core::{ARM, ArmJoints, FingerDrive, Forces, JOINTS, JointStates, Joints, Plant, join, split};
use rgbs_kinematics::{Model, Nodes, Pose, Poses};

use crate::intruder::Intruder;
use crate::physics::{Contact, Physics};
use crate::task::Shove;
use crate::touch::Skin;
use crate::{Scene, Score, TaskKind};

/// The physics step.
pub const STEP: Duration = Duration::from_millis(2);
/// What the fingers hold their start pose with, until something drives them.
const START_TORQUE_NM: f64 = 0.4;
/// Per second.
const INTEGRATOR_RATE: f64 = 15.0;
const MAX_TRIM_RAD: f64 = 0.003;

/// Where everything is at one instant, which is all that a camera needs.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub task: TaskKind,
    pub poses: Poses,
    /// The task's object: a cube, or the cross.
    pub cube: Pose,
    /// The forearms in front of the cameras.
    pub intruders: Vec<Pose>,
}

pub struct World {
    task: TaskKind,
    model: Model,
    physics: Physics,
    skin: Skin,
    contacts: Vec<Contact>,
    score: Score,
    shove: Option<Shove>,
    intruders: Vec<Intruder>,
    time: Duration,
    /// The arm's target position and velocity, and what its servos' integrators add to the first.
    arm: [ArmJoints; 2],
    trim: ArmJoints,
}

impl World {
    pub fn new(model: &Model, nodes: &Nodes, scene: &Scene) -> Self {
        let mut physics = Physics::new(model, scene);
        (ARM..JOINTS).for_each(|j| physics.drive(j, scene.joints[j], 0.0, START_TORQUE_NM));
        let (arm, trim) = ([split(&scene.joints).0, [0.0; ARM]], [0.0; ARM]);
        let skin = Skin::new(nodes, scene.seed);
        Self {
            task: scene.task,
            model: model.clone(),
            physics,
            skin,
            contacts: Vec::new(),
            score: Score::default(),
            shove: scene.shove,
            intruders: scene.intruders.clone(),
            time: Duration::ZERO,
            arm,
            trim,
        }
    }

    /// Advances by [`STEP`].
    pub fn step(&mut self) {
        if self.shove.is_some_and(|shove| self.poses().base_from(&self.model.palm).translation.z < shove.below) {
            self.physics.shove(self.shove.take().expect("it was just seen"));
        }
        self.time += STEP;
        self.servo_arm();
        self.physics.step();
        self.contacts.clear();
        self.contacts.extend(self.physics.contacts());
        self.skin.step(&self.contacts);
        self.score.step(self.task, &self.physics.object(), self.physics.object_speed(), &self.contacts);
    }

    /// Puts the object back for a scene of the same task, and clears the score. The robot stays where it is, as a real one would.
    pub fn reset(&mut self, scene: &Scene) {
        self.physics.place_object(&scene.cube);
        (self.score, self.shove) = (Score::default(), scene.shove);
    }

    pub fn task(&self) -> TaskKind {
        self.task
    }

    pub fn score(&self) -> Score {
        self.score
    }

    /// The task's object.
    pub fn cube(&self) -> Pose {
        self.physics.object()
    }

    /// What each motor was last told.
    pub fn targets(&self) -> Joints {
        join(&self.arm[0], &split(&self.physics.targets()).1)
    }

    pub fn snapshot(&self) -> Snapshot {
        let intruders = self.intruders.iter().map(|intruder| intruder.at(self.time)).collect();
        Snapshot { task: self.task, poses: self.poses(), cube: self.cube(), intruders }
    }

    /// Without an integrator the arm would rest below its target, and sink further each time that it is enabled.
    fn servo_arm(&mut self) {
        let ([position, velocity], measured) = (self.arm, self.physics.joints().position);
        for j in 0..ARM {
            let trim = self.trim[j] + (position[j] - measured[j]) * INTEGRATOR_RATE * STEP.as_secs_f64();
            self.trim[j] = trim.clamp(-MAX_TRIM_RAD, MAX_TRIM_RAD);
            self.physics.drive(j, position[j] + self.trim[j], velocity[j], self.model.bodies[j].effort);
        }
    }

    fn poses(&self) -> Poses {
        self.model.forward(&self.physics.joints().position)
    }
}

impl Plant for World {
    fn joints(&self) -> JointStates {
        self.physics.joints()
    }

    fn drive_arm(&mut self, position: &ArmJoints, velocity: &ArmJoints) {
        self.arm = [*position, *velocity];
    }

    fn drive_finger(&mut self, motor: usize, drive: Option<FingerDrive>) {
        let FingerDrive { goal, torque_limit } = drive.unwrap_or(FingerDrive { goal: 0.0, torque_limit: 0.0 });
        self.physics.drive(ARM + motor, goal, 0.0, torque_limit);
    }

    fn forces(&self) -> Forces {
        self.skin.readings()
    }
}
