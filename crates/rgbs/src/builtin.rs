//! The simulated rig's folder, built into the binary.

use std::io;
use std::path::Path;

use crate::config::Rig;

pub const RIG: &str = "rig.toml";
pub const TASK: &str = "pick-and-place";

/// By path within the folder.
pub const TEXTS: [(&str, &str); 5] = [
    (RIG, include_str!("builtin/rig.toml")),
    ("tasks/pick-and-place.toml", include_str!("builtin/tasks/pick-and-place.toml")),
    ("calibration/robot.urdf", include_str!("../../../calibration/robot.urdf")),
    ("calibration/cameras.toml", include_str!("../../../calibration/cameras.toml")),
    ("calibration/nodes.toml", include_str!("../../../calibration/nodes.toml")),
];

pub fn read(path: &Path) -> io::Result<String> {
    let found = TEXTS.iter().find(|(name, _)| Path::new(name) == path);
    found.map(|(_, text)| (*text).to_owned()).ok_or_else(|| io::ErrorKind::NotFound.into())
}

pub fn rig() -> miette::Result<Rig> {
    Rig::load(read, Path::new(RIG))
}

macro_rules! policy_files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_bytes!(concat!("../demo-policy/", $name)))),*] };
}

/// The files of the folder that the task names. `scripts/train_demo.py` makes them.
pub const POLICY: &[(&str, &[u8])] = policy_files![
    "config.json",
    "model.safetensors",
    "policy_preprocessor.json",
    "policy_preprocessor_step_3_normalizer_processor.safetensors",
    "policy_postprocessor.json",
    "policy_postprocessor_step_0_unnormalizer_processor.safetensors",
    "rgbs.json",
];
