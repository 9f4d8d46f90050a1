//! The simulated world wired to the pipeline, with each device's rate and delay.

use std::collections::VecDeque;
use std::time::Duration;

use miette::Result;
use rgbs_camera::Calibration;
use rgbs_core::device::{self, FrameInput, HandSample, Phase, Port, Request};
use rgbs_core::{ArmJoints, FingerDrive, Forces, HandJoints, Image, Manifest, Plant, Stamped, TICK, Time, split};
use rgbs_pipeline::Devices;
use rgbs_safety::CheckedCommand;
use rgbs_sim::{Renderer, Scene, World};

use super::expert::Truth;
use crate::config::Rig;

const ARM_DELAY: Duration = Duration::from_millis(8);
const HAND_PERIOD: Duration = Duration::from_millis(10);
const TOUCH_PERIOD: Duration = Duration::from_millis(20);
const FINGER_TORQUE_NM: f64 = 0.4;

struct Camera {
    calibration: Calibration,
    period: Duration,
    due: Time,
    /// A frame arrives one period after its exposure, as a real camera's does.
    exposed: Option<Stamped<Image>>,
    frames: FrameInput,
}

pub struct Bench {
    pub world: World,
    renderer: Renderer,
    blind: bool,
    cameras: Vec<Camera>,
    arm: Port<ArmJoints, CheckedCommand>,
    arm_targets: VecDeque<Stamped<ArmJoints>>,
    arm_target: ArmJoints,
    hand: Port<HandSample, CheckedCommand>,
    hand_goal: HandJoints,
    touch: Port<Forces, ()>,
    truth: Truth,
}

impl Bench {
    pub fn new(rig: &Rig, scene: &Scene, manifest: &Manifest, blind: bool, truth: &Truth) -> Result<(Self, Devices)> {
        let ((arm_device, arm), (hand_device, hand), (board, touch)) = (device::link(), device::link(), device::link());
        let mut devices = Devices { arm: arm_device, hand: hand_device, boards: vec![board], cameras: Vec::new() };
        let mut cameras = Vec::new();
        for name in &manifest.cameras {
            let (camera, (frames, output)) = (rig.camera(name)?, device::frames());
            let (calibration, period) = (camera.calibration.clone(), Duration::from_secs(1) / camera.rate_hz);
            cameras.push(Camera { calibration, period, due: Time(0), exposed: None, frames });
            devices.cameras.push((output, rig.projector(name, &manifest.image, manifest.saliency)?));
        }
        arm.monitor.set_phase(Phase::Observing);
        hand.monitor.set_phase(Phase::Observing);
        let (world, renderer) = (World::new(&rig.model, &rig.nodes, scene), Renderer::new(&rig.model));
        let (arm_target, hand_goal) = split(&scene.joints);
        let arm_targets = VecDeque::new();
        let bench = Self {
            world,
            renderer,
            blind,
            cameras,
            arm,
            arm_targets,
            arm_target,
            hand,
            hand_goal,
            touch,
            truth: truth.clone(),
        };
        Ok((bench, devices))
    }

    /// Advances the world by one physics step, to `now`.
    pub fn step(&mut self, now: Time) {
        self.world.step();
        *self.truth.lock().expect("no holder of this lock panics") = self.world.cube();
        let every = |period: Duration| u128::from(now.0).is_multiple_of(period.as_nanos());
        let (arm, hand) = split(&self.world.joints().position);
        if self.arm.request() == Some(Request::Enable) {
            self.arm.monitor.set_phase(Phase::Enabled);
        }
        if self.hand.request() == Some(Request::Enable) {
            self.hand.monitor.set_phase(Phase::Enabled);
        }
        if let Some(command) = self.arm.command() {
            self.arm_targets.push_back(Stamped { time: now + ARM_DELAY, value: command.arm() });
        }
        if let Some(target) = self.arm_targets.pop_front_if(|target| target.time <= now) {
            let velocity = std::array::from_fn(|j| (target.value[j] - self.arm_target[j]) / TICK.as_secs_f64());
            self.world.drive_arm(&target.value, &velocity);
            self.arm_target = target.value;
        }
        if every(TICK) {
            self.arm.publish(Stamped { time: now, value: arm });
        }
        if every(HAND_PERIOD) {
            self.hand_goal = self.hand.command().map_or(self.hand_goal, |command| command.hand());
            for (motor, &goal) in self.hand_goal.iter().enumerate() {
                self.world.drive_finger(motor, Some(FingerDrive { goal, torque_limit: FINGER_TORQUE_NM }));
            }
            self.hand.publish(Stamped { time: now, value: HandSample { position: hand, goal: self.hand_goal } });
        }
        if every(TOUCH_PERIOD) {
            self.touch.publish(Stamped { time: now, value: self.world.forces() });
        }
        for camera in self.cameras.iter_mut().filter(|camera| camera.due <= now) {
            std::mem::swap(camera.frames.input_buffer_mut(), &mut camera.exposed);
            camera.frames.publish();
            let frame = camera.exposed.get_or_insert_default();
            frame.time = now;
            self.renderer.draw(&self.world, &camera.calibration, &mut frame.value);
            if self.blind {
                frame.value.rgb.fill(0);
            }
            camera.due += camera.period;
        }
    }
}
