//! A task file: which policy runs, from where, for how long and within what.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::{Result, bail, miette};
use rgbs_core::{JOINT_NAMES, JOINTS, Joints, Manifest};
use rgbs_pipeline::Rules;
use rgbs_policy::{Backend, Options, Precision, Sampler, USUAL_STEPS};
use rgbs_safety::{Envelope, Limits, Tighter};
use serde::Deserialize;
use toml::Spanned;

use super::file::{File, Read};
use super::masks::Masks;
use super::mount::raise_floor;
use super::observation::ObservationEntry;
use super::{Computing, Rig};

const MAX_TIME_LIMIT_S: f64 = 86_400.0;
const MAX_TASKS: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskFile {
    #[serde(rename = "format")]
    _format: i64,
    policy: Option<Spanned<PathBuf>>,
    observation: Option<Spanned<ObservationEntry>>,
    start: Spanned<Vec<f64>>,
    time_limit: Spanned<f64>,
    sampler: Option<Sampler>,
    steps: Option<usize>,
    deep_every: Option<NonZeroUsize>,
    precision: Option<Precision>,
    device: Option<Backend>,
    limits: Option<Spanned<Tighter>>,
    masks: Option<Spanned<Masks>>,
}

pub struct Task {
    pub file: File,
    /// Its span is where the file names it. A task has none while its demonstrations are being recorded.
    pub policy: Option<Spanned<PathBuf>>,
    /// From the `[observation]` table. It is in force unless there is a policy, which has its own.
    pub manifest: Manifest,
    observation: Option<Range<usize>>,
    pub rules: Rules,
    options: Options,
    pub(super) masks: Masks,
}

impl Task {
    /// Reads `tasks/NAME.toml` beside the rig file.
    pub fn load(read: impl Read, rig: &Rig, name: &str) -> Result<Self> {
        if name.is_empty() || name.starts_with('.') || name.contains(['/', '\0']) {
            bail!("{name:?} is no task's name, expected the name of a file in tasks/ without `.toml`");
        }
        let help = "a task's file ends in `.toml`, and its name leaves that out; `rgbs task list` names the tasks";
        let file = File::read(read, &rig.tasks_folder().join(format!("{name}.toml")))
            .map_err(|error| miette!(help = help, "{error}"))?;
        let task: TaskFile = file.parse()?;
        let tighten = |tighter: Spanned<Tighter>| {
            let mut wanted = *tighter.get_ref();
            wanted.workspace.iter_mut().for_each(|workspace| raise_floor(workspace, rig.mount_error_m));
            rig.limits.tightened(&wanted).map_err(|error| file.error(tighter.span(), error))
        };
        let limits = task.limits.map_or(Ok(rig.limits), tighten)?;
        let start =
            start_pose(task.start.get_ref(), rig, &limits).map_err(|problem| file.error(task.start.span(), problem))?;
        let seconds = *task.time_limit.get_ref();
        if !(seconds > 0.0 && seconds <= MAX_TIME_LIMIT_S) {
            let problem = format!("`time_limit` is {seconds}, expected above 0 and at most {MAX_TIME_LIMIT_S} seconds");
            return Err(file.error(task.time_limit.span(), problem));
        }
        let observation = task.observation.as_ref().map(Spanned::span);
        let manifest = task.observation.map(Spanned::into_inner).unwrap_or_default().manifest(rig);
        if let Some(masks) = &task.masks {
            masks.get_ref().check().map_err(|problem| file.error(masks.span(), problem))?;
        }
        let TaskFile { sampler, steps, deep_every, precision, device, .. } = task;
        let usual = Options { sampler: Some(Sampler::Ddim), steps: Some(USUAL_STEPS), ..Options::default() };
        Ok(Self {
            policy: task
                .policy
                .map(|policy| file.named(&policy).map(|path| Spanned::new(policy.span(), path)))
                .transpose()?,
            manifest: manifest.map_err(|error| file.error(observation.clone().unwrap_or_default(), error))?,
            observation,
            masks: task.masks.map(Spanned::into_inner).unwrap_or_default(),
            rules: Rules { limits, start, time_limit: Duration::from_secs_f64(seconds) },
            options: Computing { sampler, steps, deep_every, precision, device }.over(usual),
            file,
        })
    }

    /// The tasks in a folder, sorted.
    pub fn names(folder: &Path) -> Result<Vec<String>> {
        let entries =
            std::fs::read_dir(folder).map_err(|error| miette!("cannot read {}: {error}", folder.display()))?;
        let name = |entry: std::fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".toml")?.to_owned());
        let names = entries.flatten().filter_map(name).filter(|name| !name.starts_with('.'));
        let mut names: Vec<String> = names.take(MAX_TASKS + 1).collect();
        if names.len() > MAX_TASKS {
            bail!("{} holds over {MAX_TASKS} tasks, which is the limit; move some away", folder.display());
        }
        names.sort();
        Ok(names)
    }

    /// Refuses an `[observation]` table that the policy would silently overrule.
    pub fn check_observation(&self, policy: &Manifest) -> Result<()> {
        let settings = |manifest: &Manifest| (manifest.rate_hz, manifest.image, manifest.saliency);
        let Some(table) = self.observation.clone().filter(|_| settings(policy) != settings(&self.manifest)) else {
            return Ok(());
        };
        let (rate_hz, image, saliency) = settings(policy);
        let problem = format!(
            "the policy was trained at {rate_hz} Hz with {image:?} and {saliency:?}, which `[observation]` does not say; \
             remove the table to use those"
        );
        Err(self.file.error(table, problem))
    }

    pub fn options(&self, threads: usize) -> Options {
        Options { threads, ..self.options }
    }

    /// The task with a command's options in the place of its keys.
    pub fn with(self, computing: Computing) -> Self {
        Self { options: computing.over(self.options), ..self }
    }
}

fn start_pose(angles: &[f64], rig: &Rig, limits: &Limits) -> Result<Joints, String> {
    let start: Joints =
        angles.try_into().map_err(|_| format!("`start` has {} angles, expected {JOINTS}", angles.len()))?;
    if let Some(j) = (0..JOINTS).find(|&j| limits.clamp(&start)[j] != start[j]) {
        let (joint, lower, upper) = (JOINT_NAMES[j], limits.lower()[j], limits.upper()[j]);
        return Err(format!("joint `{joint}` starts at {}, expected {lower} to {upper} rad", start[j]));
    }
    match Envelope::new(&rig.model, &rig.nodes.0).clearance(&start, &limits.settings().workspace).nearest() {
        (obstacle, clearance) if clearance < 0.0 => {
            Err(format!("at `start` the robot is {:.0} mm into {obstacle}", -clearance * 1e3))
        }
        _ => Ok(start),
    }
}
