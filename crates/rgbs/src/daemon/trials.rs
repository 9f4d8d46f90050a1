//! The daemon's part of `rgbs eval`: it holds the policies, and runs one trial at a time without saying whose it is.
//! Between trials the task's own policy is in place and nothing is masked, whatever becomes of the command.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use miette::{Result, bail, miette};
use rgbs_core::Manifest;
use rgbs_pipeline::{Mind, Order, Start, State, Status};
use rgbs_record::Header;
use rgbs_study::Condition;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::life::Life;
use super::recorder::FaultRecording;
use super::service::{Service, lock};
use super::tasks::{self, Prepared};
use crate::config::{Rig, Task, Use, from_disk};
use crate::eval::{Lent, task_digest};
use crate::provenance::PolicyIdentity;
use crate::recording;

const SAVING_LIMIT: Duration = Duration::from_secs(2);
pub(super) const WATCH: Duration = Duration::from_millis(250);

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case", deny_unknown_fields)]
pub enum TrialRequest {
    /// Switches to the task, unless another process is evaluating. The reply is the task's digest.
    Begin {
        task: String,
        conditions: Vec<Condition>,
    },
    /// Loads the next policy, to run with the task's settings. The reply is its digest.
    Add {
        folder: PathBuf,
    },
    /// Moves the robot. The reply, a [`Ran`], comes when it is at rest again.
    Run {
        policy: Secret,
        condition: Condition,
        seed: u64,
    },
    End,
}

/// A policy's number, which the daemon's log leaves out.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Secret(pub usize);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ran {
    pub seconds: f64,
    /// Any pause or fault.
    pub note: String,
}

#[derive(Clone)]
struct Loaded {
    planner: Option<Lent>,
    manifest: Manifest,
    header: Header,
}

#[derive(Clone)]
pub(super) struct Trials {
    process: i32,
    life: Arc<Life>,
    name: String,
    task: Arc<Task>,
    own: Loaded,
    policies: Vec<Loaded>,
}

impl Loaded {
    /// Shares the planner with `prepared`.
    fn of(prepared: &mut Prepared) -> Self {
        let planner = prepared.mind.planner.take().map(Lent::new);
        prepared.mind.planner = planner.clone().map(|planner| Box::new(planner) as _);
        Self { planner, manifest: prepared.manifest.clone(), header: prepared.header.clone() }
    }

    fn mind(&self, rig: &Rig) -> Result<Mind> {
        let planner = self.planner.clone().map(|planner| Box::new(planner) as _);
        Ok(Mind { planner, period: self.manifest.period(), views: rig.views(&self.manifest)? })
    }
}

impl Service {
    pub fn serve_trials(&self, request: &TrialRequest, stops: u64, process: i32) -> Result<Value> {
        Ok(match *request {
            TrialRequest::Begin { ref task, ref conditions } => json!(self.begin_trials(task, conditions, process)?),
            TrialRequest::Add { ref folder } => json!(self.add_policy(folder, process)?),
            TrialRequest::Run { policy, condition, seed } => {
                json!(self.run_trial(policy, condition, seed, stops, process)?)
            }
            TrialRequest::End => {
                let ended = lock(&self.books).trials.take_if(|trials| trials.process == process);
                drop(ended);
                Value::Null
            }
        })
    }

    /// A command that was killed must not leave the status blinded and its policies in memory.
    pub fn watch_trials(&self) {
        let abandoned = lock(&self.books).trials.take_if(|trials| trials.life.has_ended());
        drop(abandoned);
    }

    /// The settings of the images that may be shown. In trials there are none unless every policy has the same.
    pub fn shown_manifest(&self) -> Option<Manifest> {
        let books = lock(&self.books);
        let Some([first, others @ ..]) = books.trials.as_ref().map(|trials| &trials.policies[..]) else {
            return books.manifest.clone();
        };
        let look = |Loaded { manifest, .. }: &Loaded| Manifest { joints: Vec::new(), limits: None, ..manifest.clone() };
        others.iter().all(|other| look(other) == look(first)).then(|| first.manifest.clone())
    }

    fn trials_of(&self, process: i32) -> Result<Trials> {
        let trials = lock(&self.books).trials.clone().filter(|trials| trials.process == process);
        trials.ok_or_else(|| miette!("the daemon has since been restarted or given another task or evaluation"))
    }

    fn begin_trials(&self, name: &str, conditions: &[Condition], process: i32) -> Result<String> {
        let (rig, life) = (self.exclusively(process)?, Life::of(process)?.into());
        if let Some(other) = lock(&self.books).trials.as_ref().filter(|trials| !trials.life.has_ended()) {
            bail!("process {} is evaluating on this rig; quit it first", other.process);
        }
        rig.require(Use::Run)?;
        let task = Task::load(from_disk, &rig, name)?;
        conditions.iter().try_for_each(|condition| task.occlusions(*condition, 0).map(drop))?;
        let mut prepared = self.prepare(&rig, name)?;
        let (own, digest) = (Loaded::of(&mut prepared), task_digest(&task.file));
        self.adopt(&rig, name, prepared)?;
        lock(&self.books).trials =
            Some(Trials { process, life, name: name.into(), task: task.into(), own, policies: Vec::new() });
        Ok(digest)
    }

    fn add_policy(&self, folder: &Path, process: i32) -> Result<String> {
        let rig = self.exclusively(process)?;
        let mut trials = self.trials_of(process)?;
        if trials.policies.len() >= rgbs_study::Plan::MAX_POLICIES {
            bail!("{} policies are loaded, which is the most that a plan may have", trials.policies.len());
        }
        self.require_no_run()?;
        let loaded = Loaded::of(&mut tasks::with_policy(&rig, &trials.name, &trials.task, folder, self.real_time)?);
        let identity: Option<PolicyIdentity> = recording::note(&loaded.header, recording::POLICY_NOTE)?;
        trials.policies.push(loaded);
        lock(&self.books).trials = Some(trials);
        Ok(identity.map(|identity| identity.digest()).unwrap_or_default())
    }

    fn run_trial(
        &self,
        Secret(policy): Secret,
        condition: Condition,
        seed: u64,
        stops: u64,
        process: i32,
    ) -> Result<Ran> {
        let mut rig = self.exclusively(process)?;
        let Trials { life, task, own, policies, .. } = self.trials_of(process)?;
        let policy = policies.get(policy).ok_or_else(|| miette!("only {} policies are loaded", policies.len()))?;
        self.require_no_run()?;
        self.match_devices(&mut rig)?;
        let occluder = rig.occluder(task.occlusions(condition, seed)?, &policy.manifest)?;
        let (mind, afterwards) = (policy.mind(&rig)?, own.mind(&rig)?);

        self.operator().load(mind);
        self.operator().occlude(occluder);
        self.recorder.describe(policy.header.clone());
        let before = self.status();
        let started = self.move_by(Order::Start(Start { seed, speed: 1.0, shadow: false }), stops, process);
        let ran = started.map(|()| self.await_end(&before, &life));
        // A fault's recording must be taken before the recorder is told of another policy.
        self.wait_for(SAVING_LIMIT, |status| {
            !matches!(self.recorder.saver.recording(status), Some(FaultRecording::Saving))
        });
        self.operator().load(afterwards);
        self.recorder.describe(own.header);
        ran
    }

    /// The operator's stop key goes with the command, so the robot stops if that ends.
    fn await_end(&self, before: &Status, life: &Life) -> Ran {
        let is_over = |status: &Status| !matches!(status.state, State::Running | State::Paused);
        if !is_over(&self.wait_for(Duration::MAX, |status| is_over(status) || life.has_ended())) {
            self.send(Order::Stop);
        }
        let status = self.wait_for(Duration::MAX, |status| is_over(status) && !status.busy);
        let cause = self
            .cause(&status)
            .filter(|_| status.state == State::Faulted || status.counts.pauses > before.counts.pauses);
        let what = if status.state == State::Faulted { "faulted" } else { "paused" };
        let note = cause.map_or(String::new(), |cause| format!("The robot {what}: {}.", cause.what));
        Ran { seconds: (status.time - before.time).as_secs_f64(), note }
    }
}
