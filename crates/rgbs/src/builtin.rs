//! The simulated rig's folder, built into the binary.

use std::io;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use rgbs_sim::TaskKind;

use crate::config::Rig;

pub const RIG: &str = "rig.toml";
pub const TASK: &str = "pick-and-place";

/// By path within the folder.
pub const TEXTS: [(&str, &str); 5] = [
    (RIG, include_str!("builtin/rig.toml")),
    ("tasks/pick-and-place.toml", task_text(TaskKind::PickAndPlace)),
    ("calibration/robot.urdf", include_str!("../../../calibration/robot.urdf")),
    ("calibration/cameras.toml", include_str!("../../../calibration/cameras.toml")),
    ("calibration/nodes.toml", include_str!("../../../calibration/nodes.toml")),
];

pub const fn task_text(task: TaskKind) -> &'static str {
    match task {
        TaskKind::PickAndPlace => include_str!("builtin/tasks/pick-and-place.toml"),
        TaskKind::CubePush => include_str!("builtin/tasks/cube-push.toml"),
        TaskKind::RotateCross => include_str!("builtin/tasks/rotate-cross.toml"),
    }
}

pub fn task_path(task: TaskKind) -> PathBuf {
    format!("tasks/{}.toml", task.name()).into()
}

/// For a command's `--task`.
pub fn task_parser() -> impl TypedValueParser<Value = TaskKind> {
    PossibleValuesParser::new(TaskKind::ALL.map(TaskKind::name)).try_map(|name| name.parse::<TaskKind>())
}

pub fn read(path: &Path) -> io::Result<String> {
    let tasks = TaskKind::ALL.map(|task| (task_path(task), task_text(task)));
    let found = TEXTS.map(|(name, text)| (name.into(), text)).into_iter().chain(tasks).find(|(name, _)| name == path);
    found.map(|(_, text)| text.to_owned()).ok_or_else(|| io::ErrorKind::NotFound.into())
}

pub fn rig() -> miette::Result<Rig> {
    Rig::load(read, Path::new(RIG))
}

macro_rules! policy_files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_bytes!(concat!("../demo-policy/", $name)))),*] };
}

/// By name.
pub type Files = &'static [(&'static str, &'static [u8])];

pub fn policy(task: TaskKind) -> Option<Files> {
    (task == TaskKind::PickAndPlace).then_some(POLICY)
}

/// The files of the folder that the task names. `scripts/train_demo.py` makes them.
pub const POLICY: Files = policy_files![
    "config.json",
    "model.safetensors",
    "policy_preprocessor.json",
    "policy_preprocessor_step_3_normalizer_processor.safetensors",
    "policy_postprocessor.json",
    "policy_postprocessor_step_0_unnormalizer_processor.safetensors",
    "rgbs.json",
];
