//! Runs a policy on recorded observations, and compares its plans with what was recorded. It moves nothing.

mod difference;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, bail, miette};
use rgbs_core::{Blob, Joints, Manifest, NODES, Observation, Time};
use rgbs_pipeline::{Occlusion, Planner, PlannerError};
use rgbs_policy::{Checkpoint, Options};
use rgbs_record::{Episode, Header, RecordedChunk};
use serde::Serialize;

pub use difference::Difference;

use crate::builtin;
use crate::config::Rig;
use crate::options::within;
use crate::provenance::{BUILD, PolicyIdentity};
use crate::recording::{self, BUILD_NOTE, POLICY_NOTE};
use crate::rig_policy::RigPolicy;

/// As far as S can be moved before it wraps round, on the widest frame.
const MAX_SHIFT_PIXELS: f64 = 1000.0;

#[derive(clap::Args, Default)]
pub struct Changes {
    /// Run this policy folder instead of the recorded one
    #[arg(long, value_name = "DIR")]
    pub policy: Option<PathBuf>,
    /// Give the policy no touch: no forces, and a black saliency map
    #[arg(long)]
    pub without_touch: bool,
    /// Move the saliency map right and down, in pixels of a 480-row frame
    #[arg(long, value_name = "DU,DV", value_parser = pixels, allow_hyphen_values = true, conflicts_with = "without_touch")]
    pub shift: Option<[f64; 2]>,
}

fn pixels(text: &str) -> Result<[f64; 2], String> {
    let number = |text| within(-MAX_SHIFT_PIXELS..=MAX_SHIFT_PIXELS)(text).ok();
    let pair = text.split_once(',').and_then(|(right, down)| Some([number(right)?, number(down)?]));
    pair.ok_or_else(|| format!("expected two numbers from -{MAX_SHIFT_PIXELS} to {MAX_SHIFT_PIXELS}, such as 25,0"))
}

impl Changes {
    pub fn are_none(&self) -> bool {
        self.policy.is_none() && !self.without_touch && self.shift.is_none()
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    /// Those that the recorded policy made, from the same seeds.
    Plans,
    /// The actions of an operator or a script, as a dataset would hold them.
    Demonstration,
}

#[derive(Serialize)]
pub struct Replayed {
    pub file: String,
    pub against: Reference,
    pub identical: bool,
    #[serde(flatten)]
    pub difference: Difference,
    /// What is known that could make it differ.
    pub causes: Vec<String>,
}

/// A tensor's name, shape and values.
pub type Input = (String, Vec<usize>, Vec<f32>);

/// A policy stays loaded for as long as one recording after another asks for it.
struct Loaded {
    folder: Option<PathBuf>,
    identity: PolicyIdentity,
    policy: RigPolicy,
}

pub struct Replay<'a> {
    changes: &'a Changes,
    loaded: Option<Loaded>,
}

impl<'a> Replay<'a> {
    pub fn new(changes: &'a Changes) -> Self {
        Self { changes, loaded: None }
    }

    /// The inner error says why there is nothing in it to replay.
    pub fn run(&mut self, path: &Path, mut episode: Episode) -> Result<Result<Replayed, String>> {
        let has_plans = has_plans(&episode);
        if !has_plans && self.changes.policy.is_none() {
            let made = match episode.header.source.as_str() {
                "scripted" => "a script made its actions, from the simulator's true state",
                "teleoperation" => "an operator made its actions",
                _ => "no policy made a plan in it",
            };
            return Ok(Err(format!("{made}; compare a policy with it by --policy DIR")));
        }
        let (policy, mut causes) = self.prepare(&mut episode)?;
        let against = if has_plans { Reference::Plans } else { Reference::Demonstration };
        let difference = compare(&episode, against, policy)?;
        if difference.plans == 0 {
            return Ok(Err("it is too short to fill the policy's history and check a plan".into()));
        }
        let identical = difference.identical_plans == difference.plans;
        causes.retain(|_| !identical);
        let file = path.file_name().unwrap_or_default().display().to_string();
        Ok(Ok(Replayed { file, against, identical, difference, causes }))
    }

    /// What the encoder is given for one observation.
    pub fn inputs(&mut self, mut episode: Episode, frame: usize) -> Result<Vec<Input>> {
        if !has_plans(&episode) && self.changes.policy.is_none() {
            bail!("no policy made a plan in it; name one with --policy DIR");
        }
        let ((policy, _), count) = (self.prepare(&mut episode)?, episode.observations.len());
        let observation = episode.observations.get(frame);
        let observation =
            observation.ok_or_else(|| miette!("--frame is {frame}, but it has {count}, counted from 0"))?;
        policy.observe(observation).map_err(failed)?;
        let images = policy.manifest.cameras.iter().zip(policy.policy.last_images().into_diagnostic()?);
        let images = images.map(|(name, (shape, values))| (format!("observation.images.{name}"), shape.into(), values));
        let touch = policy.policy.last_touch().map(|touch| ("observation.touch".into(), vec![NODES], touch.into()));
        Ok(images.chain(touch).collect())
    }

    /// Loads the policy, and changes the observations as asked. Also gives what could make its plans differ.
    fn prepare(&mut self, episode: &mut Episode) -> Result<(&mut RigPolicy, Vec<String>)> {
        let (header, changes) = (&episode.header, self.changes);
        let recorded: Option<PolicyIdentity> = recording::note(header, POLICY_NOTE)?;
        let rig = recording::rig(header, None)?;
        let Loaded { identity, policy, .. } = self.load(header, recorded.as_ref(), &rig)?;
        let mut causes = causes(changes, recorded.as_ref(), identity, header);
        causes.retain(|_| has_plans(episode));
        causes.extend(adapt(episode, &policy.manifest, &rig)?);
        causes.extend(alter(&mut episode.observations, changes, policy, &rig)?);
        Ok((policy, causes))
    }

    fn load(&mut self, header: &Header, recorded: Option<&PolicyIdentity>, rig: &Rig) -> Result<&mut Loaded> {
        let folder = self.changes.policy.clone().or_else(|| Some(recorded?.folder.as_ref()?.into()));
        // The results do not depend on the threads, and this machine may have fewer.
        let threads = Options::default().threads;
        let options = match recorded {
            Some(recorded) => Options { threads, ..recorded.options },
            None => recording::task(header, rig)?.options(threads),
        };
        self.loaded.take_if(|loaded| (&loaded.folder, loaded.identity.options) != (&folder, options));
        let loaded = match self.loaded.take() {
            Some(loaded) => loaded,
            None => open(folder, options, rig)?,
        };
        Ok(self.loaded.insert(loaded))
    }
}

/// The scripted demonstrator's are no policy's.
fn has_plans(episode: &Episode) -> bool {
    !episode.chunks.is_empty() && episode.header.source != "scripted"
}

fn failed(error: PlannerError) -> miette::Report {
    miette!("the policy failed: {error}")
}

fn open(folder: Option<PathBuf>, options: Options, rig: &Rig) -> Result<Loaded> {
    let load = || {
        let (checkpoint, identity) = match &folder {
            Some(folder) => (Checkpoint::open(folder).into_diagnostic()?, PolicyIdentity::on_disk(folder, options)?),
            None => (
                Checkpoint::from_files(builtin::POLICY).into_diagnostic()?,
                PolicyIdentity::built_in(builtin::POLICY, options),
            ),
        };
        Ok::<_, miette::Report>((identity, RigPolicy::new(&checkpoint, options, rig)?))
    };
    let place = folder.as_ref().map_or("this program".into(), |folder| folder.display().to_string());
    let (identity, policy) =
        load().wrap_err_with(|| format!("cannot use the policy in {place}; --policy names another folder"))?;
    Ok(Loaded { folder, identity, policy })
}

fn causes(changes: &Changes, then: Option<&PolicyIdentity>, now: &PolicyIdentity, header: &Header) -> Vec<String> {
    let place = now.folder.as_ref().map_or("the built-in policy".into(), |folder| format!("the policy in {folder}"));
    let policy = match then.map(|then| then.changed_files(now).join(", ")) {
        None => Some(format!("the recording does not say which policy made it, and {place} was run")),
        Some(files) if files.is_empty() => None,
        Some(files) if changes.policy.is_some() => {
            Some(format!("{place} is not the recorded one: it differs in {files}"))
        }
        Some(files) => Some(format!("{place} has changed since the recording, in {files}")),
    };
    let build = header.notes.get(BUILD_NOTE).filter(|build| **build != *BUILD);
    let build = build.map(|build| format!("it was recorded by build {build}, and this is {}", *BUILD));
    policy.into_iter().chain(build).collect()
}

/// Makes the observations what a daemon would have given this policy, or refuses where the recording lacks that.
fn adapt(episode: &mut Episode, wanted: &Manifest, rig: &Rig) -> Result<Option<String>> {
    let found = &episode.header.manifest;
    let as_recorded = Manifest { rate_hz: wanted.rate_hz, image: wanted.image, ..found.clone() };
    if let Some([key, found, wanted]) = rgbs_record::manifest_difference(found, &as_recorded) {
        bail!("it has `{key}` = {found}, but the policy was trained with {wanted}; record under the policy's task");
    }
    let place = |name: &String| {
        let place = found.cameras.iter().position(|camera| camera == name);
        place.ok_or_else(|| miette!("it has the cameras {:?}, but the policy needs `{name}`", found.cameras))
    };
    let places = wanted.cameras.iter().map(place).collect::<Result<Vec<_>>>()?;
    let painter = (found.saliency != wanted.saliency).then(|| recording::painter(rig, wanted)).transpose()?;
    for observation in &mut episode.observations {
        observation.views = places.iter().map(|&place| observation.views[place].clone()).collect();
        if let Some(painter) = &painter {
            for (camera, view) in observation.views.iter_mut().enumerate() {
                view.blobs = painter(camera, &view.joints, &view.forces);
            }
        }
    }
    Ok(painter.map(|_| "the blobs were drawn again with the policy's gamma and sigma".into()))
}

fn alter(observations: &mut [Observation], changes: &Changes, policy: &RigPolicy, rig: &Rig) -> Result<Option<String>> {
    if let Some(pixels @ [right, down]) = changes.shift {
        let mut occluder = rig.occluder(vec![Occlusion::Offset(pixels)], &policy.manifest)?;
        observations.iter_mut().for_each(|observation| occluder.apply(observation));
        return Ok(Some(format!("the saliency map was moved by {right},{down} pixels")));
    }
    for observation in observations.iter_mut().filter(|_| changes.without_touch) {
        observation.forces = [0.0; NODES];
        observation.views.iter_mut().for_each(|view| view.blobs = [Blob::default(); NODES]);
    }
    Ok(changes.without_touch.then(|| "the policy was given no touch".into()))
}

/// Shows the policy what the infer stage did, in the same order.
fn compare(episode: &Episode, against: Reference, policy: &mut RigPolicy) -> Result<Difference> {
    let chunks: BTreeMap<Time, &RecordedChunk> =
        episode.chunks.iter().map(|made| (made.chunk.observed, made)).collect();
    let (period, shape) = (episode.header.manifest.period(), policy.policy.shape().clone());
    let began = episode.observations.first().map_or(Time(0), |first| first.time);
    let (mut difference, mut next, mut unknown) = (Difference::default(), None, 0);
    for observation in &episode.observations {
        if next.replace(observation.index.wrapping_add(1)) != Some(observation.index) {
            policy.reset(episode.header.seed);
            // In the middle of a run the policy remembered observations that the recording does not hold.
            unknown = if observation.index == 0 { 0 } else { shape.memory() };
        }
        policy.observe(observation).map_err(failed)?;
        unknown = usize::saturating_sub(unknown, 1);
        let (seed, expected): (u64, Vec<Joints>) = match (against, chunks.get(&observation.time)) {
            (Reference::Plans, Some(made)) => (made.seed, made.chunk.rows().into()),
            (Reference::Plans, None) => continue,
            (Reference::Demonstration, _) => {
                let action = |row| rgbs_record::action_at(&episode.ticks, observation.time + period * row, period);
                let executed = 1..=shape.action_steps as u32;
                (
                    observation.index,
                    executed
                        .map_while(action)
                        .take_while(|(_, pilot)| *pilot != rgbs_core::Pilot::Waiting)
                        .map(|(joints, _)| joints)
                        .collect(),
                )
            }
        };
        if unknown == 0 && !expected.is_empty() {
            difference.add(observation.time - began, &policy.plan(seed).map_err(failed)?, &expected);
        } else if shape.ensembles {
            // It cannot be checked, but later plans are made of it.
            policy.plan(seed).map_err(failed)?;
        }
    }
    Ok(difference)
}
