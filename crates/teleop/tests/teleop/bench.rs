//! The core on a simulated clock, in front of a robot that does as it is told.

use std::sync::LazyLock;
use std::time::Duration;

use nalgebra::{UnitQuaternion, Vector3};
use rgbs_core::{Joints, Pilot, RateLimits, Time};
use rgbs_kinematics::{Model, Pose};
use rgbs_safety::{Clearance, Envelope, Limits, Settings, Workspace, testing};
use rgbs_teleop::{Action, Config, Event, Input, Robot, Teleop};

pub static MODEL: LazyLock<Model> = LazyLock::new(testing::model);
pub const PERIOD: Duration = Duration::from_millis(14);
#[rustfmt::skip]
pub const START: Joints = [
    0.0, -0.28, -0.59, 0.0, 0.87, 0.0,
    0.0, 0.7, 0.5, 0.2, 0.0, 0.7, 0.5, 0.2, 0.0, 0.3, 0.3, 0.2, 1.68, 0.0, -0.5, 0.3,
];
/// Those of the simulated rig.
pub const SETTINGS: Settings = Settings {
    arm: RateLimits { speed: 1.0, acceleration: 8.0, jerk: 200.0 },
    hand: RateLimits { speed: 4.0, acceleration: 40.0, jerk: 1000.0 },
    tool_speed: 0.4,
    grip: 4.0,
    arm_lag: 0.1,
    workspace: Workspace { min: [0.15, -0.4, 0.0], max: [0.75, 0.5, 0.6] },
};
pub const OPEN_ROOM: Settings = Settings { workspace: Workspace { min: [-2.0; 3], max: [2.0; 3] }, ..SETTINGS };
pub const ROBOT: Robot = Robot { pilot: Pilot::Waiting, commanded: START, spent: 0, holding: false };

pub fn teleop(config: &Config, settings: Settings, slack: u32) -> Teleop {
    Teleop::new(config, &MODEL, &[], Limits::new(MODEL.lower(), MODEL.upper(), settings).unwrap(), slack)
}

pub fn clearance(joints: &Joints) -> Clearance {
    static ENVELOPE: LazyLock<Envelope> = LazyLock::new(|| Envelope::new(&MODEL, &[]));
    ENVELOPE.clearance(joints, &SETTINGS.workspace)
}

pub fn furthest(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

pub struct Bench {
    pub teleop: Teleop,
    pub now: Time,
    pub robot: Robot,
    pub wrist: Pose,
    pub input: Input,
    /// The robot follows nothing, as when the guard blocks it.
    pub is_stuck: bool,
}

impl Bench {
    /// With a device that is connected and has not closed the clutch.
    pub fn new(config: &Config, settings: Settings) -> Self {
        let input = Input { tracked: true, ..Input::default() };
        let teleop = teleop(config, settings, 1);
        let mut bench = Self { teleop, now: Time(0), robot: ROBOT, wrist: Pose::identity(), input, is_stuck: false };
        bench.event(Event::Connected);
        bench.send();
        bench
    }

    pub fn steering() -> Self {
        let mut bench = Self::new(&Config::default(), SETTINGS);
        bench.reclutch();
        bench
    }

    pub fn reclutch(&mut self) {
        self.input.clutch = false;
        self.send();
        self.input.clutch = true;
        assert!(self.steers(), "{:?}", self.teleop.blocked());
    }

    pub fn event(&mut self, event: Event) -> Option<Action> {
        let action = self.teleop.step(self.now, event, &self.robot);
        if let Some(Action::Steer { target, .. }) = action.filter(|_| !self.is_stuck) {
            self.robot.commanded = target;
        }
        action
    }

    pub fn send(&mut self) -> Option<Action> {
        self.now += PERIOD;
        self.input.sequence += 1;
        self.event(Event::Message(&Input { wrist: Some(self.wrist.into()), ..self.input.clone() }))
    }

    pub fn steers(&mut self) -> bool {
        matches!(self.send(), Some(Action::Steer { .. }))
    }

    /// Moves and turns the wrist evenly, then rests for half a second. Returns every target.
    pub fn sweep(&mut self, shift: [f64; 3], turn: [f64; 3], seconds: f64) -> Vec<Joints> {
        let steps = (seconds / PERIOD.as_secs_f64()).ceil() as usize;
        let step = |step| {
            if step < steps {
                self.wrist.translation.vector += Vector3::from(shift) / steps as f64;
                self.wrist.rotation = UnitQuaternion::new(Vector3::from(turn) / steps as f64) * self.wrist.rotation;
            }
            assert!(self.steers(), "{:?}", self.teleop.blocked());
            self.robot.commanded
        };
        (0..steps + 36).map(step).collect()
    }

    pub fn palm(&self) -> Pose {
        MODEL.forward(&self.robot.commanded).base_from(&MODEL.palm)
    }

    /// How far the palm goes when the wrist is moved.
    pub fn response(&mut self, shift: [f64; 3], seconds: f64) -> Vector3<f64> {
        let before = self.palm();
        self.sweep(shift, [0.0; 3], seconds);
        self.palm().translation.vector - before.translation.vector
    }

    pub fn hint(&self) -> String {
        self.teleop.feedback(&self.robot, "").hint
    }
}
