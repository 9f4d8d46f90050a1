//! The whole rig on a simulated clock: physics, emulators, the real drivers and the pipeline, stepped in turn.

use std::time::Duration;

use miette::{IntoDiagnostic, Result};
use rgbs_camera::Calibration;
use rgbs_core::device::{self, FrameInput, Monitor};
use rgbs_core::{Image, Stamped, Time};
use rgbs_pipeline::{Operator, Pipeline};
use rgbs_sim::{Renderer, STEP, Scene, World};

use crate::config::Rig;
use crate::devices::Drivers;
use crate::simulator::{CameraCue, CameraState};

const INFERENCE: Duration = Duration::from_millis(20);

pub struct Camera {
    pub monitor: Monitor,
    state: CameraState,
    calibration: Calibration,
    period: Duration,
    due: Time,
    /// A frame arrives one period after its exposure, as a real camera's does.
    exposed: Option<Stamped<Image>>,
    frames: FrameInput,
}

impl Camera {
    pub fn cue(&mut self, cue: CameraCue) {
        self.state.cue(cue);
    }
}

pub struct Bench {
    pub now: Time,
    pub world: World,
    pub arm: rgbs_xarm::Loopback,
    pub hand: rgbs_leap::Loopback,
    pub boards: Vec<rgbs_tactile::Loopback>,
    pub cameras: Vec<Camera>,
    pub pipeline: Pipeline,
    /// The arm's, the hand's, then the boards'.
    pub monitors: Vec<Monitor>,
    /// How long a plan takes to make.
    pub inference: Duration,
    renderer: Renderer,
}

impl Bench {
    pub fn new(rig: &Rig, scene: &Scene) -> Result<(Self, Operator)> {
        Self::with_slack(rig, scene, 1)
    }

    /// `slack` multiplies every deadline.
    pub fn with_slack(rig: &Rig, scene: &Scene, slack: u32) -> Result<(Self, Operator)> {
        let (wiring, (drivers, mut devices)) = (rig.wiring()?, Drivers::new(rig, slack)?);
        let mut boards = Vec::new();
        for (driver, config) in drivers.boards.into_iter().zip(&wiring.boards) {
            boards.push(rgbs_tactile::Loopback::new(driver, rgbs_tactile::Emulator::new(config).into_diagnostic()?));
        }
        let mut cameras = Vec::new();
        for camera in &rig.cameras {
            let (frames, output) = device::frames();
            let (calibration, period) = (camera.calibration.clone(), Duration::from_secs(1) / camera.capture.rate_hz);
            let monitor = Monitor::default();
            devices.cameras.push((output, monitor.clone()));
            cameras.push(Camera {
                monitor,
                state: CameraState::default(),
                calibration,
                period,
                due: Time(0),
                exposed: None,
                frames,
            });
        }
        let monitors = [&devices.arm.monitor, &devices.hand.monitor]
            .into_iter()
            .chain(devices.boards.iter().map(|board| &board.monitor));
        let monitors = monitors.cloned().collect();
        let (pipeline, operator) = Pipeline::new(devices, &rig.robot(slack));
        let bench = Self {
            now: Time(0),
            world: World::new(&rig.model, &rig.nodes, scene),
            arm: rgbs_xarm::Loopback::new(drivers.arm),
            hand: rgbs_leap::Loopback::new(
                drivers.hand,
                rgbs_leap::Emulator::new(&wiring.hand, rgbs_leap::Start::Holding),
            ),
            boards,
            cameras,
            pipeline,
            monitors,
            inference: INFERENCE,
            renderer: Renderer::new(&rig.model),
        };
        Ok((bench, operator))
    }

    /// Advances everything by one physics step.
    pub fn step(&mut self) {
        self.step_rig();
        self.pipeline.step(self.now, self.inference);
    }

    /// The same without the pipeline, as when its threads are not being run.
    pub fn step_rig(&mut self) {
        self.now += STEP;
        let (now, world) = (self.now, &mut self.world);
        world.step();
        self.arm.step(now, world);
        self.hand.step(now, world);
        self.boards.iter_mut().for_each(|board| board.step(now, world));
        for camera in self.cameras.iter_mut().filter(|camera| camera.due <= now) {
            if camera.exposed.is_some() && !camera.state.vanished {
                std::mem::swap(camera.frames.input_buffer_mut(), &mut camera.exposed);
                camera.frames.publish();
            }
            let frame = camera.exposed.get_or_insert_default();
            frame.time = now;
            camera.state.draw(&mut self.renderer, &world.snapshot(), &camera.calibration, &mut frame.value);
            camera.due += camera.period;
        }
    }
}
