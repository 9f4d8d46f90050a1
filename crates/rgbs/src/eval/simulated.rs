//! Trials in the simulator, which scores itself. Each depends only on its policy, condition and seed.

use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::time::Instant;

use miette::{IntoDiagnostic, Result, WrapErr, miette};
use rgbs_core::Manifest;
use rgbs_pipeline::Timings;
use rgbs_policy::{Checkpoint, Options};
use rgbs_sim::{Scene, TaskKind};
use rgbs_study::{Entry, Trial};
use serde_json::json;

use super::plan::{Builtin, Source};
use super::pool::Pool;
use super::{Journal, Lent, PlanFile, task_digest};
use crate::bench::Bench;
use crate::builtin;
use crate::config::{Computing, Rig, Task};
use crate::demo::{Episode, Expert, Truth, demonstration_manifest, under};
use crate::provenance::PolicyIdentity;
use crate::rig_policy::RigPolicy;

struct Loaded {
    manifest: Manifest,
    planner: Lent,
    truth: Truth,
}

struct Station<'a> {
    file: &'a PlanFile,
    kind: TaskKind,
    rig: Rig,
    task: Task,
}

/// Runs up to `most` of the trials that are due, `jobs` at a time.
pub fn in_the_simulator(
    file: &PlanFile,
    folder: &Path,
    computing: Computing,
    jobs: usize,
    most: usize,
) -> Result<Journal> {
    let (rig, kind) = (builtin::rig()?, file.plan.task.parse().map_err(|error: String| miette!("{error}"))?);
    let mut task = Task::load(builtin::read, &rig, &file.plan.task)?.with(computing);
    task.rules.time_limit = file.time_limit.unwrap_or(task.rules.time_limit);
    let station = Station { file, kind, rig, task };
    let policies = 0..file.sources.len();
    let loaded = policies.clone().map(|policy| station.load(policy)).collect::<Result<_>>()?;
    let digests = policies.map(|policy| station.digest(policy)).collect::<Result<_>>()?;
    let mut header = file.header(task_digest(&station.task.file), digests, file.plan.seed)?;
    let Options { sampler, steps, deep_every, precision, device, .. } = station.task.options(1);
    let settings = json!([sampler, steps, deep_every, precision, device]).to_string();
    header.digests.insert("the sampler, steps, precision or device".into(), settings);
    header.digests.insert("the time limit".into(), station.task.rules.time_limit.as_secs_f64().to_string());
    let mut journal = Journal::begin(folder, header)?;

    let (planned, done, began) = (journal.log.header.order.len(), journal.log.done(), Instant::now());
    let count = most.min(planned - done);
    let pool = Mutex::new(Pool::new(journal.log.due().take(count), loaded));
    let pool = || pool.lock().expect("no holder of this lock panics");
    let (results, finished) = mpsc::channel();
    std::thread::scope(|scope| {
        for results in std::iter::repeat_n(results, jobs.min(count)) {
            let (station, next) = (&station, move || pool().take());
            scope.spawn(move || {
                while let Some((number, trial, idle)) = next() {
                    let result = idle.map_or_else(|| station.load(trial.policy), Ok).and_then(|loaded| {
                        let entry = station.run(number, &trial, &loaded);
                        pool().give_back(trial.policy, loaded);
                        entry
                    });
                    let _ = results.send(result);
                }
            });
        }
        let logged = (1..).zip(finished).try_for_each(|(ran, entry)| {
            journal.add(&entry?)?;
            let left = began.elapsed().as_secs_f64() / ran as f64 * (count - ran) as f64;
            eprintln!("{} of {planned} trials, about {:.0} min to go", done + ran, (left / 60.0).ceil());
            Ok::<_, miette::Report>(())
        });
        pool().abandon();
        logged
    })?;
    Ok(journal)
}

impl Station<'_> {
    fn load(&self, policy: usize) -> Result<Loaded> {
        let (truth, context) = (Truth::default(), || format!("cannot use {}", self.file.label(policy)));
        let checkpoint = match &self.file.sources[policy] {
            Source::Builtin(Builtin::Demonstrator) => {
                let manifest = demonstration_manifest(&self.rig);
                let expert = Expert::new(self.kind, &self.rig.model, manifest.period(), truth.clone());
                return Ok(Loaded { manifest, planner: Lent::new(Box::new(expert)), truth });
            }
            Source::Builtin(Builtin::Policy) => Checkpoint::from_files(self.built_in().wrap_err_with(context)?),
            Source::Folder(folder) => Checkpoint::open(folder),
        };
        let checkpoint = checkpoint.into_diagnostic().wrap_err_with(context)?;
        // The cores are busy with other trials.
        let policy = RigPolicy::new(&checkpoint, self.task.options(1), &self.rig).wrap_err_with(context)?;
        Ok(Loaded { manifest: policy.manifest.clone(), planner: Lent::new(Box::new(policy)), truth })
    }

    fn built_in(&self) -> Result<builtin::Files> {
        let task = self.kind.name();
        builtin::policy(self.kind).ok_or_else(|| miette!("no policy for {task} is built in; give a `folder`"))
    }

    fn digest(&self, policy: usize) -> Result<String> {
        Ok(match &self.file.sources[policy] {
            Source::Builtin(Builtin::Demonstrator) => "scripted".into(),
            Source::Builtin(Builtin::Policy) => {
                PolicyIdentity::built_in(self.built_in()?, self.task.options(1)).digest()
            }
            Source::Folder(folder) => PolicyIdentity::on_disk(folder, self.task.options(1))?.digest(),
        })
    }

    fn run(&self, number: usize, trial: &Trial, Loaded { manifest, planner, truth }: &Loaded) -> Result<Entry> {
        let seed = self.file.plan.seed_of(trial);
        let scene = under(trial.condition, Scene::of(self.kind, seed), &self.rig);
        let (mut bench, mut operator) = Bench::new(&self.rig, &scene)?;
        operator.load(self.rig.mind(manifest, Box::new(planner.clone()))?);
        operator.occlude(self.rig.occluder(self.task.occlusions(trial.condition, seed)?, manifest)?);
        let episode = Episode::new(&scene, self.task.rules, operator, None);
        let outcome = episode.run(&mut bench, truth, &mut Timings::default())?;
        Ok(Entry::Marked {
            trial: number,
            success: outcome.score.success,
            seconds: outcome.seconds,
            note: outcome.to_string(),
        })
    }
}
