//! The rig file and the calibration files that it names.

use std::path::{Path, PathBuf};

use miette::{Result, bail, miette};
use rgbs_core::{JOINT_NAMES, JOINTS, Manifest, NODES};
use rgbs_kinematics::{MAX_URDFS, Model, NodeEntry, Nodes};
use rgbs_pipeline::{Delays, Robot};
use rgbs_safety::Limits;
use serde::Deserialize;
use toml::Spanned;

use super::cameras::{self, Camera, CameraEntry};
use super::delays::DelaysEntry;
use super::file::{File, Read};
use super::mount::{MountEntry, mount_pose, raise_floor};
use super::wiring::{self, Wiring};

/// About fifteen faults at the paper's image size.
const FAULT_QUOTA_MB: u64 = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RigFile {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(default)]
    pub emulated: bool,
    #[serde(default)]
    rehearsal: bool,
    task: Option<String>,
    fault_quota_mb: Option<u64>,
    calibration: CalibrationPaths,
    mount: Option<Spanned<MountEntry>>,
    pub limits: Spanned<rgbs_safety::Settings>,
    pub arm: Option<Spanned<rgbs_xarm::Config>>,
    pub hand: Option<Spanned<rgbs_leap::Config>>,
    #[serde(default)]
    pub board: Vec<Spanned<rgbs_tactile::Config>>,
    camera: Vec<Spanned<CameraEntry>>,
    delays: Option<DelaysEntry>,
    #[serde(default)]
    view: crate::view::Settings,
    teleop: Option<Spanned<rgbs_teleop::Config>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CalibrationPaths {
    urdf: Spanned<Vec<Spanned<PathBuf>>>,
    /// What the URDF calls the joints, where that is not what their makers do.
    joints: Option<[String; JOINTS]>,
    cameras: Spanned<PathBuf>,
    nodes: Spanned<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodesFile {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(default)]
    example: bool,
    nodes: Vec<NodeEntry>,
}

#[derive(Clone)]
pub struct Rig {
    pub file: File,
    /// The files that it names.
    pub calibration: Vec<File>,
    pub emulated: bool,
    pub task: Option<String>,
    /// The most that the recordings of faults may take up.
    pub fault_quota_mb: u64,
    pub model: Model,
    pub nodes: Nodes,
    /// The workspace's floor is the file's, raised by the mount's error.
    pub limits: Limits,
    pub cameras: Vec<Camera>,
    /// Each board's, as the rig file writes it.
    pub ports: Vec<String>,
    /// `None` until they have been measured.
    pub delays: Option<Delays>,
    pub view: crate::view::Settings,
    pub teleop: rgbs_teleop::Config,
    /// Commands that only compute need none.
    wiring: Option<Wiring>,
    /// It is emulated, but needs the calibration that hardware does.
    pub(super) rehearsal: bool,
    pub(super) nodes_are_examples: bool,
    pub(super) mount_is_measured: bool,
    /// The most by which the mount may misplace a point of the hand.
    pub(super) mount_error_m: f64,
}

impl Rig {
    pub fn load(read: impl Read, path: &Path) -> Result<Self> {
        let file = File::read(read, path)?;
        let rig: RigFile = file.parse()?;
        file.require_at_most(MAX_URDFS, "URDFs", rig.calibration.urdf.get_ref())?;
        file.require_at_most(Manifest::MAX_CAMERAS, "cameras", &rig.camera)?;
        file.require_at_most(NODES, "boards", &rig.board)?;
        let named = |path: &Spanned<PathBuf>| File::read(read, &file.named(path)?);

        let urdfs = rig.calibration.urdf.get_ref().iter().map(named).collect::<Result<Vec<_>>>()?;
        let texts: Vec<&str> = urdfs.iter().map(|urdf| urdf.text.as_str()).collect();
        let names = rig.calibration.joints.as_ref().map_or(JOINT_NAMES, |names| names.each_ref().map(String::as_str));
        let mount = rig.mount.as_ref().map(|mount| mount_pose(mount, &file)).transpose()?;
        let model =
            Model::from_urdf(&texts, &names, mount).map_err(|error| file.error(rig.calibration.urdf.span(), error))?;
        let mount_error_m = rig.mount.as_ref().map_or(0.0, |mount| mount.get_ref().error);
        let mut settings = *rig.limits.get_ref();
        raise_floor(&mut settings.workspace, mount_error_m);
        let limits = Limits::new(model.lower(), model.upper(), settings)
            .map_err(|error| file.error(rig.limits.span(), error))?;

        if let Some(teleop) = &rig.teleop {
            teleop.get_ref().check().map_err(|error| file.error(teleop.span(), error))?;
        }

        let nodes_file = named(&rig.calibration.nodes)?;
        let NodesFile { nodes, example, .. } = nodes_file.parse()?;
        let nodes = Nodes::new(&model, &nodes).map_err(|error| miette!("{}: {error}", nodes_file.path.display()))?;
        let cameras_file = named(&rig.calibration.cameras)?;
        let cameras = cameras::load(&rig.camera, &file, &cameras_file)?;
        let names: Vec<_> = cameras.iter().map(|camera| camera.calibration.name.clone()).collect();
        let ports: Vec<_> = rig.board.iter().map(|board| board.get_ref().port.display().to_string()).collect();
        Ok(Self {
            emulated: rig.emulated,
            rehearsal: rig.rehearsal,
            model,
            nodes,
            limits,
            cameras,
            delays: rig.delays.as_ref().map(|delays| delays.resolve(&ports, &names, &file)).transpose()?,
            ports,
            wiring: wiring::load(&rig, &file)?,
            nodes_are_examples: example,
            mount_is_measured: rig.mount.is_some_and(|mount| !mount.get_ref().example),
            mount_error_m,
            task: rig.task,
            fault_quota_mb: rig.fault_quota_mb.unwrap_or(FAULT_QUOTA_MB),
            view: rig.view,
            teleop: rig.teleop.map(Spanned::into_inner).unwrap_or_default(),
            calibration: [nodes_file, cameras_file].into_iter().chain(urdfs).collect(),
            file,
        })
    }

    /// Refuses a rig that cannot be connected to as it is described. [`Self::require`] says what it may then do.
    pub fn wiring(&self) -> Result<&Wiring> {
        let path = self.file.path.display();
        let wiring = self.wiring.as_ref();
        let wiring = wiring
            .ok_or_else(|| miette!("{path} must give the rig's devices: `[arm]`, `[hand]` and each `[[board]]`"))?;
        if let Some(camera) = self.cameras.iter().find(|camera| camera.capture.serial.is_empty() && !self.emulated) {
            bail!("{path} gives camera `{}` no `serial`; it is on the camera's label", camera.calibration.name);
        }
        Ok(wiring)
    }

    pub fn nodes_file(&self) -> &File {
        &self.calibration[0]
    }

    pub fn cameras_file(&self) -> &File {
        &self.calibration[1]
    }

    pub fn is_same_but_for_task(&self, other: &Self) -> bool {
        let content = |rig: &Self| {
            let mut keys: toml::Table = rig.file.text.parse().unwrap_or_default();
            keys.remove("task");
            (keys, rig.calibration.iter().map(|file| file.text.clone()).collect::<Vec<_>>())
        };
        content(self) == content(other)
    }

    /// The same from any working folder, and through any link.
    pub fn real_path(&self) -> String {
        self.file.path.canonicalize().as_ref().unwrap_or(&self.file.path).display().to_string()
    }

    pub fn tasks_folder(&self) -> PathBuf {
        self.file.beside("tasks")
    }

    /// Where the simulator of an emulated rig listens.
    pub fn simulator_socket(&self) -> PathBuf {
        self.file.beside("sim.sock")
    }

    pub fn robot(&self, slack: u32) -> Robot<'_> {
        Robot {
            model: &self.model,
            nodes: &self.nodes,
            limits: self.limits,
            delays: self.delays.clone().unwrap_or_default(),
            slack,
        }
    }
}
