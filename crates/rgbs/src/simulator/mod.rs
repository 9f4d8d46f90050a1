//! The simulated rig in real time: the arm on loopback, hand and boards on pseudo-terminals, and a socket for frames,
//! resets, scores and cues.

mod body;
mod camera;
mod folder;
mod hidden;
mod physics;
mod sight;

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr, miette};
use rgbs_core::Clock;
use rgbs_sim::{Scene, Score, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use body::Act;
pub use camera::{CameraCue, CameraState, Feed};
pub use folder::{choose_task, write_policy};
pub use hidden::{Flaw, Hidden};
pub use sight::Sight;

use crate::config::Rig;
use crate::socket::{self, Answer, Connection};
use camera::Cameras;
use physics::{Job, Physics};

const ANSWER_LIMIT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    /// The reply's line is followed by the frame's RGB bytes.
    Frame { camera: String, width: usize, height: usize },
    /// Puts the object where this seed has it.
    Reset { seed: u64 },
    /// Also gives the true joints, the object's position and the arm controller's state.
    Score,
    /// `device` is `arm`, `hand`, `operator`, `boards`, the file name of one board's port, or a camera's name.
    Cue { device: String, cue: Value },
    /// Gives the [`Sight`] of a frame that was sent lately, by the CRC-32 of its pixels.
    Sight { camera: String, checksum: u32 },
    /// Turns a camera on its stand, about its own x, y and z axes, until the simulator ends.
    Bump { camera: String, degrees: [f64; 3] },
    /// Gives what is [`Hidden`].
    Hidden,
}

/// Where clients find the devices.
#[derive(Serialize)]
pub struct Ready {
    pub rig: PathBuf,
    pub socket: PathBuf,
    pub arm_host: String,
    pub arm_port: u16,
    pub hand_port: PathBuf,
    pub board_ports: Vec<PathBuf>,
    pub cameras: Vec<String>,
}

/// A killed simulator leaves its links to pseudo-terminals behind, and their numbers are given to other programs.
/// So an emulated rig's ports may be opened only while its physics answers, which it does once it has made the links.
pub fn port_check(rig: &Rig) -> impl Fn() -> Result<(), String> + Clone + use<> {
    let socket = rig.emulated.then(|| rig.simulator_socket());
    move || {
        let Some(socket) = &socket else { return Ok(()) };
        let reply =
            Connection::open(socket, Some(ANSWER_LIMIT)).and_then(|mut open| open.call::<Value>(&Request::Hidden));
        reply.unwrap_or_else(|error| Err(error.to_string())).map(drop).map_err(|why| {
            format!("no emulated port is opened while {} does not answer: {why}; start `rgbs sim`", socket.display())
        })
    }
}

/// Reaches the physics from any thread.
#[derive(Clone)]
pub struct Handle {
    jobs: mpsc::Sender<Option<Job>>,
    cameras: Cameras,
}

/// Serves until it is dropped.
pub struct Simulator {
    pub rig: Rig,
    pub handle: Handle,
    _server: socket::Server,
    thread: Option<JoinHandle<()>>,
}

impl Simulator {
    /// Writes whatever is missing of the rig's files in `dir`. A `shared` clock is held back when the physics is late.
    pub fn start(dir: &Path, scene: &Scene, clock: &Clock, shared: bool) -> Result<Self> {
        Self::start_hiding(&Hidden::default(), dir, scene, clock, shared)
    }

    pub fn start_hiding(hidden: &Hidden, dir: &Path, scene: &Scene, clock: &Clock, shared: bool) -> Result<Self> {
        let (rig, truth) = folder::prepare(dir, hidden)?;
        let (jobs, waiting) = mpsc::channel();
        let handle = Handle { jobs, cameras: Cameras::new(&truth, hidden, clock) };
        // Its lock comes first, so that a second simulator changes nothing in the folder.
        let serving = handle.clone();
        let server = socket::Server::start(&rig.simulator_socket(), move |request, _| serving.serve(request))?;
        let arm = rgbs_xarm::Server::bind(rgbs_xarm::Firmware::default())
            .into_diagnostic()
            .wrap_err("cannot serve the arm")?;
        let rig = folder::point_at(&rig, arm.host(), arm.port())?;
        let physics = Physics::new(&truth, hidden, rig.wiring()?, scene, arm, handle.cameras.clone())?;
        let clock = clock.clone();
        let thread = thread::Builder::new().name("physics".into()).spawn(move || physics.run(&clock, shared, &waiting));
        Ok(Self { rig, handle, _server: server, thread: Some(thread.into_diagnostic()?) })
    }

    pub fn ready(&self) -> Result<Ready> {
        let wiring = self.rig.wiring()?;
        Ok(Ready {
            rig: self.rig.file.path.clone(),
            socket: self.rig.simulator_socket(),
            arm_host: wiring.arm.host.to_string(),
            arm_port: wiring.arm.port,
            hand_port: wiring.hand.port.clone(),
            board_ports: wiring.boards.iter().map(|board| board.port.clone()).collect(),
            cameras: self.rig.camera_names(),
        })
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        let _ = self.handle.jobs.send(None);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Handle {
    pub fn score(&self) -> Result<Score> {
        self.with(|physics| physics.world.score())
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.with(|physics| physics.world.snapshot())
    }

    pub fn cue(&self, device: String, cue: Value) -> Result<()> {
        let cued = match self.cameras.named(&device) {
            Ok(camera) => serde_json::from_value(cue).map(|cue| camera.cue(cue)).into_diagnostic(),
            Err(_) => self.with(move |physics| physics.cue(&device, cue))?,
        };
        cued.wrap_err("cannot give that cue")
    }

    fn serve(&self, request: Request) -> Result<Answer> {
        let value = match request {
            Request::Frame { camera, width, height } => return self.cameras.frame(&camera, width, height),
            Request::Reset { seed } => self
                .with(move |physics| physics.world.reset(&Scene::of(physics.world.task(), seed)))
                .map(|()| json!({}))?,
            Request::Sight { camera, checksum } => json!(self.cameras.sight(&camera, checksum)?),
            Request::Bump { camera, degrees } => self.cameras.named(&camera)?.bump(degrees).map(|()| json!({}))?,
            Request::Hidden => self.with(|physics| json!(physics.hidden))?,
            Request::Score => self.with(|physics| physics.report())?,
            Request::Cue { device, cue } => self.cue(device, cue).map(|()| json!({}))?,
        };
        Ok((value, Vec::new()))
    }

    /// Runs `work` on the physics thread, between two steps.
    fn with<T: Send + 'static>(&self, work: impl FnOnce(&mut Physics) -> T + Send + 'static) -> Result<T> {
        let (done, result) = mpsc::channel();
        let _ = self.jobs.send(Some(Box::new(move |physics| _ = done.send(work(physics)))));
        result.recv().map_err(|_| miette!("the simulator has stopped"))
    }
}
