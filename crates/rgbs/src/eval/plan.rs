//! The plan file that users write.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, miette};
use rgbs_study::{Condition, Contender, Header, Place, Plan};
use serde::Deserialize;
use toml::Spanned;

use crate::config::{File, from_disk};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entries {
    #[serde(rename = "format")]
    _format: i64,
    task: String,
    starts: u32,
    #[serde(default)]
    seed: u64,
    conditions: Vec<Condition>,
    time_limit: Option<Spanned<f64>>,
    policy: Vec<Spanned<PolicyEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyEntry {
    name: String,
    folder: Option<Spanned<PathBuf>>,
    builtin: Option<Builtin>,
    /// In place of the plan's.
    conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Builtin {
    Policy,
    Demonstrator,
}

pub enum Source {
    /// Absolute, so that it means the same to the daemon.
    Folder(PathBuf),
    Builtin(Builtin),
}

pub struct PlanFile {
    pub(super) plan: Plan,
    /// By policy.
    pub(super) sources: Vec<Source>,
    /// In place of the simulated task's.
    pub(super) time_limit: Option<Duration>,
    place: Place,
}

impl PlanFile {
    pub fn load(path: &Path, place: Place) -> Result<Self> {
        let file = File::read(from_disk, path)?;
        let Entries { task, starts, seed, conditions, time_limit, policy, .. } = file.parse()?;
        file.require_at_most(Plan::MAX_POLICIES, "policies", &policy)?;
        let limit = |limit: Spanned<f64>| match *limit.get_ref() {
            _ if place == Place::Rig => Err(file.error(limit.span(), "on a rig the task file sets `time_limit`")),
            seconds @ 1.0..=600.0 => Ok(Duration::from_secs_f64(seconds)),
            seconds => Err(file.error(limit.span(), format!("`time_limit` is {seconds}, expected 1 to 600 seconds"))),
        };
        let time_limit = time_limit.map(limit).transpose()?;
        let source = |entry: &Spanned<PolicyEntry>| match (&entry.get_ref().folder, entry.get_ref().builtin) {
            (Some(folder), None) => std::path::absolute(file.named(folder)?).map(Source::Folder).into_diagnostic(),
            (None, Some(builtin)) if place == Place::Simulator => Ok(Source::Builtin(builtin)),
            _ => Err(file.error(entry.span(), "a policy needs a `folder`, or with --sim a `builtin` in its place")),
        };
        let sources = policy.iter().map(source).collect::<Result<_>>()?;
        let contender = |entry: PolicyEntry| Contender {
            name: entry.name,
            conditions: entry.conditions.unwrap_or_else(|| conditions.clone()),
        };
        let policies = policy.into_iter().map(Spanned::into_inner).map(contender).collect();
        let plan = Plan { task, starts, seed, policies };
        plan.check(place).map_err(|error| miette!("{}: {error}", path.display()))?;
        Ok(Self { plan, sources, time_limit, place })
    }

    /// How errors and the log speak of a policy.
    pub(super) fn label(&self, policy: usize) -> String {
        format!("policy {:?}", self.plan.policies[policy].name)
    }

    /// `secret` fixes the order of a new log's trials.
    pub(super) fn header(&self, task: String, policies: Vec<String>, secret: u64) -> Result<Header> {
        let mut digests = BTreeMap::from([("the task file".into(), task)]);
        digests.extend(policies.into_iter().enumerate().map(|(at, digest)| (self.label(at), digest)));
        Header::new(self.place, self.plan.clone(), digests, secret).into_diagnostic()
    }
}
