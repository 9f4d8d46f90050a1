//! Simulated cameras: the end that draws frames, and the end that fetches them for a pipeline.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail, miette};
use rgbs_camera::Calibration;
use rgbs_core::device::{FrameInput, Monitor, Phase};
use rgbs_core::{Clock, Image, Stamped, Time};
use rgbs_kinematics::{FLANGE, Fingertips, Nodes, pose_from};
use rgbs_sim::{Renderer, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::sight::{Exposure, Exposures};
use super::{Hidden, Request, Sight};
use crate::config::{self, Rig};
use crate::socket::{Answer, Connection};

/// From exposure to arrival, about as a D435's.
const LATENCY: Duration = Duration::from_millis(33);
/// Half a second of physics steps.
const SNAPSHOTS: usize = 250;
const TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum CameraCue {
    /// Frames are black.
    Dark,
    /// No frames come.
    Vanish,
    Healthy,
}

#[derive(Clone, Copy, Default)]
pub struct CameraState {
    pub dark: bool,
    pub vanished: bool,
}

impl CameraState {
    pub fn cue(&mut self, cue: CameraCue) {
        match cue {
            CameraCue::Dark => self.dark = true,
            CameraCue::Vanish => self.vanished = true,
            CameraCue::Healthy => *self = Self::default(),
        }
    }

    pub fn draw(&self, renderer: &mut Renderer, snapshot: &Snapshot, camera: &Calibration, image: &mut Image) {
        renderer.draw(snapshot, camera, image);
        if self.dark {
            image.rgb.fill(0);
        }
    }
}

pub(super) struct Camera {
    name: String,
    calibration: Mutex<Calibration>,
    /// How much older a frame is than its header says.
    delay: Duration,
    drawing: Mutex<(CameraState, Renderer)>,
    exposures: Mutex<Exposures>,
}

impl Camera {
    pub fn cue(&self, cue: CameraCue) {
        lock(&self.drawing).0.cue(cue);
    }

    pub fn bump(&self, degrees: [f64; 3]) -> Result<()> {
        if !degrees.iter().all(|angle| angle.abs() <= 180.0) {
            bail!("the bump is {degrees:?}, expected degrees from -180 to 180");
        }
        let pose = &mut lock(&self.calibration).camera_from_mount;
        *pose = pose_from([0.0; 3], degrees.map(f64::to_radians)).inv_mul(pose);
        Ok(())
    }
}

/// Draws on the caller's thread, from what the physics thread has left, so that a large frame delays no emulator.
#[derive(Clone)]
pub(super) struct Cameras {
    cameras: Arc<[Camera]>,
    hand: Arc<(Fingertips, Nodes)>,
    past: Arc<Mutex<VecDeque<Stamped<Snapshot>>>>,
    clock: Clock,
}

#[derive(Serialize, Deserialize)]
struct FrameHeader {
    width: usize,
    height: usize,
    /// From the exposure to when the request came.
    age_s: f64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of this lock panics")
}

impl Cameras {
    pub fn new(truth: &Rig, hidden: &Hidden, clock: &Clock) -> Self {
        let camera = |(index, camera): (usize, &config::Camera)| Camera {
            name: camera.calibration.name.clone(),
            calibration: Mutex::new(camera.calibration.clone()),
            delay: hidden.camera_delay(index),
            exposures: Mutex::default(),
            drawing: Mutex::new((CameraState::default(), Renderer::new(&truth.model))),
        };
        let hand = Arc::new((Fingertips::new(&truth.model), truth.nodes.clone()));
        Self {
            cameras: truth.cameras.iter().enumerate().map(camera).collect(),
            hand,
            past: Arc::default(),
            clock: clock.clone(),
        }
    }

    /// Skips the snapshot rather than wait for a thread of lower priority.
    pub fn remember(&self, time: Time, snapshot: Snapshot) {
        if let Ok(mut past) = self.past.try_lock() {
            past.truncate(SNAPSHOTS);
            past.push_front(Stamped { time, value: snapshot });
        }
    }

    pub fn named(&self, name: &str) -> Result<&Camera> {
        let names = || self.cameras.iter().map(|camera| &camera.name).collect::<Vec<_>>();
        let found = self.cameras.iter().find(|camera| camera.name == name);
        found.ok_or_else(|| miette!("the simulator has no camera `{name}`; it has {:?}", names()))
    }

    pub fn frame(&self, name: &str, width: usize, height: usize) -> Result<Answer> {
        let (camera, now) = (self.named(name)?, self.clock.now());
        let mut calibration = lock(&camera.calibration).clone();
        calibration.intrinsics = calibration.intrinsics.in_mode(width, height);
        calibration.intrinsics.check().into_diagnostic()?;
        let seen = {
            let past = lock(&self.past);
            past.iter().find(|snapshot| now - snapshot.time >= LATENCY + camera.delay).or(past.back()).cloned()
        };
        let (state, renderer) = &mut *lock(&camera.drawing);
        let Some(seen) = seen.filter(|_| !state.vanished) else { bail!("the simulated camera is unplugged") };
        let mut image = Image::default();
        state.draw(renderer, &seen.value, &calibration, &mut image);
        let (poses, intrinsics) = (seen.value.poses, calibration.intrinsics);
        let camera_from_base = calibration.camera_from_base(&poses.0[FLANGE]);
        lock(&camera.exposures).remember(&image, Exposure { poses, camera_from_base, intrinsics });
        let age_s = (now - (seen.time + camera.delay)).as_secs_f64();
        Ok((json!(FrameHeader { width, height, age_s }), image.rgb))
    }

    pub fn sight(&self, name: &str, checksum: u32) -> Result<Sight> {
        let sight = lock(&self.named(name)?.exposures).sight(checksum, &self.hand.0, &self.hand.1);
        sight.ok_or_else(|| miette!("camera `{name}` has lately sent no frame with the checksum {checksum}"))
    }
}

/// Fetches one camera's frames from a simulator, until it is dropped.
pub struct Feed {
    pub monitor: Monitor,
    _alive: Arc<()>,
}

struct Fetcher {
    request: Request,
    period: Duration,
    clock: Clock,
    frames: FrameInput,
    monitor: Monitor,
    alive: Weak<()>,
}

impl Feed {
    pub fn spawn(socket: PathBuf, camera: &config::Camera, clock: &Clock, frames: FrameInput) -> Self {
        let (feed, capture) = (Self { monitor: Monitor::default(), _alive: Arc::new(()) }, &camera.capture);
        feed.monitor.update(|report| report.identity = format!("simulated, {}x{}", capture.width, capture.height));
        let mut fetcher = Fetcher {
            request: Request::Frame {
                camera: camera.calibration.name.clone(),
                width: capture.width,
                height: capture.height,
            },
            period: Duration::from_secs(1) / capture.rate_hz,
            clock: clock.clone(),
            frames,
            monitor: feed.monitor.clone(),
            alive: Arc::downgrade(&feed._alive),
        };
        thread::spawn(move || {
            while let Err(error) = fetcher.fetch(&socket) {
                let cause = format!("no frames from {}: {error}; is `rgbs sim` running?", socket.display());
                fetcher.monitor.update(|report| report.fault = Some(cause));
                fetcher.monitor.set_phase(Phase::Offline);
                thread::sleep(RETRY);
            }
        });
        feed
    }
}

impl Fetcher {
    /// Succeeds when the feed has been dropped.
    fn fetch(&mut self, socket: &Path) -> io::Result<()> {
        let (mut connection, mut due) = (None, self.clock.now());
        while self.alive.strong_count() > 0 {
            self.clock.sleep_towards(due);
            let asked = self.clock.now();
            due = (due + self.period).max(asked);
            let connection = match &mut connection {
                Some(connection) => connection,
                None => connection.insert(Connection::open(socket, Some(TIMEOUT))?),
            };
            let FrameHeader { width, height, age_s } = connection.call(&self.request)?.map_err(io::Error::other)?;
            let frame = self.frames.input_buffer_mut().get_or_insert_default();
            frame.time = asked - Duration::try_from_secs_f64(age_s).map_err(io::Error::other)?;
            (frame.value.width, frame.value.height) = (width, height);
            frame.value.rgb.resize(width * height * 3, 0);
            connection.reader.read_exact(&mut frame.value.rgb)?;
            self.frames.publish();
            self.monitor.update(|report| (report.fault, report.good_frames) = (None, report.good_frames + 1));
            self.monitor.set_phase(Phase::Observing);
        }
        Ok(())
    }
}
