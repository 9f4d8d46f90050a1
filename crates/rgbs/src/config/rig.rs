//! The rig file and the calibration files that it names.

use std::path::{Path, PathBuf};

use miette::{Result, miette};
use rgbs_camera::{Calibration, CalibrationEntry};
use rgbs_core::{ImageSettings, JOINT_NAMES, JOINTS, MotionLimits, SaliencySettings};
use rgbs_kinematics::{Model, NodeEntry, Nodes, pose_from};
use rgbs_pipeline::Projector;
use rgbs_safety::Limits;
use serde::Deserialize;
use toml::Spanned;

use super::file::{File, Read};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RigFile {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(default)]
    emulated: bool,
    calibration: CalibrationPaths,
    mount: Option<MountEntry>,
    limits: Spanned<MotionLimits>,
    camera: Vec<Spanned<CameraEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CalibrationPaths {
    urdf: Spanned<Vec<PathBuf>>,
    /// What the URDF calls the joints, where that is not what their makers do.
    joints: Option<[String; JOINTS]>,
    cameras: PathBuf,
    nodes: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MountEntry {
    xyz: [f64; 3],
    rpy: [f64; 3],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CameraEntry {
    name: String,
    width: usize,
    height: usize,
    rate_hz: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CamerasFile {
    #[serde(rename = "format")]
    _format: i64,
    camera: Vec<Spanned<CalibrationEntry>>,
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

pub struct Camera {
    /// For the size at which the camera runs.
    pub calibration: Calibration,
    pub rate_hz: u32,
}

pub struct Rig {
    pub model: Model,
    pub nodes: Nodes,
    pub limits: Limits,
    pub cameras: Vec<Camera>,
    /// The rig file, then those that it names.
    pub files: Vec<File>,
}

impl Rig {
    pub fn load(read: Read, path: &Path) -> Result<Self> {
        let file = File::read(read, path)?;
        let rig: RigFile = file.parse()?;
        let named = |path: &PathBuf| File::read(read, &file.beside(path));

        let urdfs = rig.calibration.urdf.get_ref().iter().map(named).collect::<Result<Vec<_>>>()?;
        let texts: Vec<&str> = urdfs.iter().map(|urdf| urdf.text.as_str()).collect();
        let names = rig.calibration.joints.as_ref().map_or(JOINT_NAMES, |names| names.each_ref().map(String::as_str));
        let mount = rig.mount.map(|mount| pose_from(mount.xyz, mount.rpy));
        let model =
            Model::from_urdf(&texts, &names, mount).map_err(|error| file.error(rig.calibration.urdf.span(), error))?;
        let limits = Limits::new(model.lower(), model.upper(), *rig.limits.get_ref())
            .map_err(|error| file.error(rig.limits.span(), error))?;

        let nodes_file = named(&rig.calibration.nodes)?;
        let NodesFile { nodes, .. } = nodes_file.parse()?;
        let nodes = Nodes::new(&model, &nodes).map_err(|error| miette!("{}: {error}", nodes_file.path.display()))?;

        let cameras_file = named(&rig.calibration.cameras)?;
        let CamerasFile { camera: calibrations, .. } = cameras_file.parse()?;
        named_once(&file, &rig.camera, |camera| &camera.name)?;
        named_once(&cameras_file, &calibrations, |camera| &camera.name)?;
        let cameras = rig.camera.iter().map(|entry| camera(entry, &file, &calibrations, &cameras_file));
        let cameras = cameras.collect::<Result<_>>()?;

        let files = [file, nodes_file, cameras_file].into_iter().chain(urdfs).collect();
        Ok(Self { model, nodes, limits, cameras, files })
    }

    pub fn camera(&self, name: &str) -> Result<&Camera> {
        self.cameras.iter().find(|camera| camera.calibration.name == name).ok_or_else(|| {
            let names: Vec<_> = self.cameras.iter().map(|camera| &camera.calibration.name).collect();
            miette!("the rig has no camera named `{name}`; it has {names:?}")
        })
    }

    pub fn projector(&self, camera: &str, image: &ImageSettings, saliency: SaliencySettings) -> Result<Projector> {
        Ok(Projector::new(&self.model, &self.nodes, &self.camera(camera)?.calibration, image, saliency))
    }
}

fn named_once<T>(file: &File, entries: &[Spanned<T>], name: impl Fn(&T) -> &String) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match entries.iter().find(|entry| !seen.insert(name(entry.get_ref()))) {
        Some(twice) => Err(file.error(twice.span(), format!("`{}` is listed twice", name(twice.get_ref())))),
        None => Ok(()),
    }
}

fn camera(
    entry: &Spanned<CameraEntry>,
    rig: &File,
    calibrations: &[Spanned<CalibrationEntry>],
    file: &File,
) -> Result<Camera> {
    let CameraEntry { name, width, height, rate_hz } = entry.get_ref();
    let blame = |problem: String| rig.error(entry.span(), format!("camera `{name}` {problem}"));
    let found = calibrations.iter().find(|calibration| calibration.get_ref().name == *name);
    let found = found.ok_or_else(|| blame(format!("has no calibration in {}", file.path.display())))?;
    let mut calibration = Calibration::new(found.get_ref()).map_err(|error| file.error(found.span(), error))?;
    calibration.intrinsics = calibration.intrinsics.in_mode(*width, *height);
    calibration.intrinsics.check().map_err(|error| blame(format!("cannot run at {width}x{height}: {error}")))?;
    if !(10..=300).contains(rate_hz) {
        return Err(blame(format!("has `rate_hz` {rate_hz}, expected 10 to 300")));
    }
    Ok(Camera { calibration, rate_hz: *rate_hz })
}
