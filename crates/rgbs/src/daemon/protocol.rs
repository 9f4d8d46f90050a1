//! What goes over the control socket.

use std::path::PathBuf;
use std::time::Duration;

use miette::{Result, miette};
use rgbs_core::device::{Phase, Report};
use rgbs_core::{Joints, Pilot};
use rgbs_pipeline::{Counts, State, Summary};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::recorder::{FaultRecording, Source};
use super::trials::TrialRequest;
use crate::socket::Connection;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Status,
    Enable,
    Home,
    Jog {
        joint: String,
        by: f64,
    },
    Start {
        speed: Option<f64>,
        #[serde(default)]
        shadow: bool,
        seed: Option<u64>,
    },
    Stop,
    Clear,
    Release,
    /// For a program that gives one command after another: `stops` is what `status` said before its first.
    UnlessStopped {
        stops: u64,
        request: Box<Request>,
    },
    RecordSettings,
    RecordBegin {
        source: Source,
        #[serde(default)]
        seed: u64,
        speed: Option<f64>,
    },
    /// As `Start`, for a run that must not go on without this process's take.
    RecordStart {
        speed: Option<f64>,
        #[serde(default)]
        shadow: bool,
        seed: Option<u64>,
    },
    RecordRead,
    RecordEnd {
        success: bool,
    },
    TeleopArm,
    TeleopPoll {
        text: Option<String>,
    },
    TeleopDisarm,
    TeleopHandBack,
    Calibrate(super::calibration::protocol::Step),
    Trials(TrialRequest),
    TaskList,
    TaskCheck {
        name: String,
    },
    TaskSwitch {
        name: String,
    },
}

impl Request {
    pub fn unless_stopped(self, stops: u64) -> Self {
        Self::UnlessStopped { stops, request: Box::new(self) }
    }
}

/// The reply to `status`, and to each command that changes the state.
#[derive(Serialize, Deserialize)]
pub struct StatusReport {
    pub state: State,
    /// The rig file, by its real path.
    pub rig: String,
    /// Where the daemon keeps its state and the recordings of faults.
    #[serde(default)]
    pub state_folder: String,
    pub task: Option<String>,
    /// Still enabling, clearing, going home, releasing or braking.
    pub busy: bool,
    pub shadow: bool,
    /// How many times it has been told to stop, to release or to clear a fault.
    pub stops: u64,
    /// Trials are under way, so `stages` and the counts of plans are left out: they would tell the policies apart.
    pub blind: bool,
    /// Teleoperation may move the robot.
    pub armed: bool,
    pub pilot: Pilot,
    pub holding: bool,
    pub real_time: bool,
    /// The live page's URL.
    pub view: Option<String>,
    /// What first caused the latest pause or fault.
    pub cause: Option<Cause>,
    /// Of the seconds before it, if it is a fault.
    pub fault_recording: Option<FaultRecording>,
    pub warnings: Vec<String>,
    pub joints: Option<Joints>,
    pub devices: Vec<DeviceReport>,
    pub counts: Counts,
    /// Slots of the policy's grid for which some sensor had nothing new.
    pub repeated_observations: u64,
    pub stages: Vec<Summary>,
}

impl StatusReport {
    /// What is wrong with each device, after its name.
    pub fn device_faults(&self) -> impl Iterator<Item = String> {
        self.devices.iter().filter_map(|device| Some(format!("{}: {}", device.name, device.report.fault.as_ref()?)))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Cause {
    pub what: String,
    pub seconds_ago: f64,
    /// What the device or the policy itself said.
    pub evidence: Option<String>,
    pub remedy: String,
}

#[derive(Serialize, Deserialize)]
pub struct DeviceReport {
    pub name: String,
    pub phase: Phase,
    pub age_ms: Option<f64>,
    pub rate_hz: f64,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Serialize, Deserialize)]
pub struct TaskList {
    pub tasks: Vec<String>,
    pub active: Option<String>,
}

/// A task that fits the rig and this machine.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskFit {
    pub task: String,
    /// The slowest of the warm-up runs, with the time that encoding takes from it.
    pub inference_ms: f64,
    /// How much of a plan is used up before the next can replace it, with braking, and how long a plan is.
    pub needed_ms: f64,
    pub plan_ms: f64,
    pub notes: Vec<String>,
}

pub fn socket_path() -> PathBuf {
    std::env::var_os("RGBS_SOCKET").map_or("/run/rgbs/control.sock".into(), PathBuf::from)
}

/// Asks the daemon once. Nothing is ever retried, so no command can arrive after a restart.
pub fn call<T: DeserializeOwned>(request: &Request) -> Result<T> {
    let path = socket_path();
    // The others take as long as the robot or the policy does.
    let timeout =
        matches!(request, Request::Status | Request::Stop | Request::TaskList).then_some(Duration::from_secs(10));
    let help = "is the daemon running, is this user in its group, and is RGBS_SOCKET the same for both?";
    let reply = Connection::open(&path, timeout).and_then(|mut connection| connection.call(request));
    reply
        .map_err(|error| miette!(help = help, "no answer from the daemon at {}: {error}", path.display()))?
        .map_err(|refusal| miette!("{refusal}"))
}
