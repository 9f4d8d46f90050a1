//! A task file: which policy runs, from where and for how long.

use std::path::PathBuf;
use std::time::Duration;

use miette::Result;
use rgbs_core::{JOINT_NAMES, Joints};
use rgbs_policy::Sampler;
use serde::Deserialize;
use toml::Spanned;

use super::Rig;
use super::file::{File, Read};

const MAX_TIME_LIMIT_S: f64 = 86_400.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskFile {
    #[serde(rename = "format")]
    _format: i64,
    policy: PathBuf,
    start: Spanned<Joints>,
    time_limit: Spanned<f64>,
    sampler: Option<Sampler>,
    steps: Option<usize>,
}

pub struct Task {
    pub policy: PathBuf,
    pub start: Joints,
    pub time_limit: Duration,
    pub sampler: Sampler,
    pub steps: usize,
    pub file: File,
}

impl Task {
    /// Reads `tasks/NAME.toml` beside the rig file.
    pub fn load(read: Read, rig: &Rig, name: &str) -> Result<Self> {
        let file = File::read(read, &rig.files[0].beside(format!("tasks/{name}.toml")))?;
        let task: TaskFile = file.parse()?;
        let (start, seconds) = (*task.start.get_ref(), *task.time_limit.get_ref());
        if let Some(j) = (0..start.len()).find(|&j| rig.limits.clamp(&start)[j] != start[j]) {
            let (joint, body) = (JOINT_NAMES[j], &rig.model.bodies[j]);
            let problem =
                format!("joint `{joint}` starts at {}, expected {} to {} rad", start[j], body.lower, body.upper);
            return Err(file.error(task.start.span(), problem));
        }
        if !(seconds > 0.0 && seconds <= MAX_TIME_LIMIT_S) {
            let problem = format!("`time_limit` is {seconds}, expected above 0 and at most {MAX_TIME_LIMIT_S} seconds");
            return Err(file.error(task.time_limit.span(), problem));
        }
        let time_limit = Duration::from_secs_f64(seconds);
        let (sampler, steps) = (task.sampler.unwrap_or(Sampler::Ddim), task.steps.unwrap_or(10));
        Ok(Self { policy: file.beside(task.policy), start, time_limit, sampler, steps, file })
    }
}
