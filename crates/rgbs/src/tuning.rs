//! What a faster plan costs: its time, and its joints' distance from the exact plan's for the same inputs and noise.

use std::path::Path;
use std::time::Instant;

use miette::{IntoDiagnostic, Result, bail, miette};
use rgbs_core::{Joints, Manifest, Observation};
use rgbs_pipeline::Planner;
use rgbs_policy::{Checkpoint, Difference, Options, Precision, Sampling};
use rgbs_record::Observations;
use serde::Serialize;

use crate::config::{Rig, Task, from_disk};
use crate::rig_policy::{RigPolicy, blank_observation, manifest};

/// Its multiples cover 0 to 1 evenly, however many are taken.
const GOLDEN_SECTION: f64 = 0.618_033_988_749_895;
const NOTE_PLANS: usize = 4;

/// The observations that one plan is made from, oldest first.
pub type Moment = Vec<Observation>;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Trial {
    /// `None` for a head that plans in one pass.
    #[serde(flatten)]
    pub sampling: Option<Sampling>,
    pub precision: Precision,
    /// The medians of encoding one observation and of planning, added.
    pub warm_ms: f64,
    /// Over every joint of the rows that are executed.
    pub error_rad: Difference,
}

impl std::fmt::Display for Trial {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&plan_name(self.precision, self.sampling))
    }
}

pub fn plan_name(precision: Precision, sampling: Option<Sampling>) -> String {
    sampling.map_or(precision.to_string(), |sampling| format!("{precision}, {sampling}"))
}

/// Moments, and the exact plans for them.
pub struct Comparison {
    moments: Vec<Moment>,
    exact: Vec<Vec<Joints>>,
}

impl Comparison {
    /// The first plan that is tried is the one that the others are compared with.
    pub fn new(moments: Vec<Moment>) -> Self {
        Self { moments, exact: Vec::new() }
    }

    /// Tries each sampling in turn at each moment, so that all meet the same machine.
    pub fn run(&mut self, policy: &mut RigPolicy, samplings: &[Option<Sampling>]) -> Result<Vec<Trial>> {
        let (mut encodes, mut results) = (Vec::new(), vec![(Vec::new(), Difference::default()); samplings.len()]);
        for (seed, moment) in self.moments.iter().enumerate() {
            policy.reset(0);
            for observation in moment {
                timed(&mut encodes, || policy.observe(observation)).map_err(|error| miette!("{error}"))?;
            }
            for (&sampling, (times, error)) in samplings.iter().zip(&mut results) {
                sampling.map_or(Ok(()), |sampling| policy.policy.sample_with(sampling)).into_diagnostic()?;
                let mut rows = timed(times, || policy.plan(seed as u64)).map_err(|error| miette!("{error}"))?;
                rows.truncate(policy.policy.shape().executed_rows());
                if self.exact.len() == seed {
                    self.exact.push(rows.clone());
                }
                let pairs = rows.as_flattened().iter().zip(self.exact[seed].as_flattened());
                pairs.for_each(|(&found, &exact)| error.add(found, exact));
            }
        }
        let (precision, encode_ms) = (policy.policy.options().precision, median(encodes));
        let trial = |(&sampling, (times, error_rad))| Trial {
            sampling,
            precision,
            warm_ms: encode_ms + median(times),
            error_rad,
        };
        Ok(samplings.iter().zip(results).map(trial).collect())
    }
}

fn timed<T>(times_ms: &mut Vec<f64>, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    times_ms.push(start.elapsed().as_secs_f64() * 1e3);
    result
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// `count` moments, spread over a recording's episodes and over their lengths, as this policy would see them.
pub fn moments(recording: &Path, policy: &RigPolicy, count: usize) -> Result<Vec<Moment>> {
    let paths = rgbs_record::episodes(recording).into_diagnostic()?;
    let mut moments = Vec::new();
    let picks: Vec<_> = (0..count).filter_map(|pick| Some((pick, paths.get(pick * paths.len() / count)?))).collect();
    for picks in picks.chunk_by(|a, b| a.1 == b.1) {
        let path = picks[0].1;
        let observations = Observations::read(path).into_diagnostic()?;
        let cameras = cameras(&observations.header.manifest, policy).map_err(|error| {
            miette!(help = "use a recording that was made for this task", "{} {error}", path.display())
        })?;
        for (pick, _) in picks.iter().filter(|_| observations.count() > 0) {
            let now = (((pick + 1) as f64 * GOLDEN_SECTION).fract() * observations.count() as f64) as usize;
            let history = observations.history(now, policy.policy.shape().history).into_diagnostic()?;
            let as_seen = |observation: &Observation| Observation {
                views: cameras.iter().map(|&camera| observation.views[camera].clone()).collect(),
                ..*observation
            };
            moments.push(history.iter().map(as_seen).collect());
        }
    }
    if moments.is_empty() {
        bail!(
            "{} holds no finished episode with observations, expected a folder of episode-N.mcap",
            recording.display()
        );
    }
    Ok(moments)
}

/// Where each of the policy's cameras is in a recording, which must have been made as the policy sees.
fn cameras(recorded: &Manifest, RigPolicy { manifest, policy, .. }: &RigPolicy) -> Result<Vec<usize>> {
    let describe = |Manifest { rate_hz, image, saliency, .. }: &Manifest| {
        let touch = if policy.shape().saliency { format!(" and {saliency:?}") } else { String::new() };
        format!("{rate_hz} Hz with {image:?}{touch}")
    };
    if describe(recorded) != describe(manifest) {
        bail!("was recorded at {}, expected the policy's {}", describe(recorded), describe(manifest));
    }
    let find = |name: &String| {
        let found = recorded.cameras.iter().position(|camera| camera == name);
        found.ok_or_else(|| {
            miette!("has the cameras {:?}, expected the policy's {:?}", recorded.cameras, manifest.cameras)
        })
    };
    manifest.cameras.iter().map(find).collect()
}

/// For a task that asks for a lossy plan, its error at the start pose. This loads the policy twice.
pub fn loss_note(rig: &Rig, name: &str) -> Result<Option<String>> {
    let task = Task::load(from_disk, rig, name)?;
    let Some(folder) = &task.policy else { return Ok(None) };
    let (checkpoint, lossy) = (Checkpoint::open(folder.get_ref()).into_diagnostic()?, task.options(1));
    if !lossy.is_lossy(&checkpoint) {
        return Ok(None);
    }
    let observation = blank_observation(manifest(&checkpoint)?, &task.rules.start);
    let mut comparison = Comparison::new(vec![vec![observation]; NOTE_PLANS]);
    let mut try_out = |options: Options| -> Result<Trial> {
        let mut policy = RigPolicy::new(&checkpoint, options, rig)?;
        let sampling = policy.policy.sampling();
        Ok(comparison.run(&mut policy, &[sampling])?[0])
    };
    let (exact, lossy) = (try_out(lossy.exact(&checkpoint))?, try_out(lossy)?);
    let Difference { rms, max, .. } = lossy.error_rad;
    Ok(Some(format!(
        "its plan ({lossy}) is lossy: at `start`, with black frames, joints differ from the exact plan's ({exact}) by \
         {rms:.4} rad RMS and {max:.4} at most; `rgbs policy tune` measures this on a recording"
    )))
}
