//! Episodes on the simulated rig.

mod bench;
mod episode;
mod expert;

use std::fmt;
use std::path::Path;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr};
use rgbs_core::{ImageSettings, JOINT_NAMES, Manifest, SaliencySettings, Time};
use rgbs_pipeline::{Pipeline, Planner, Timings};
use rgbs_policy::{Checkpoint, Options};
use rgbs_record::{EpisodeWriter, Header};
use rgbs_sim::{STEP, Scene, Score};
use serde::Serialize;

use crate::builtin;
use crate::commands::demo::Args;
use crate::config::{Rig, Task};
use crate::policy::RigPolicy;
use bench::Bench;
use episode::Episode;
use expert::{Expert, Truth};

/// How long inference takes on the simulated clock.
const SIMULATED_INFERENCE: Duration = Duration::from_millis(20);
/// Small enough to train on in an hour without a GPU.
const DEMONSTRATION_IMAGE: ImageSettings = ImageSettings { width: 64, height: 64, crop: Some(1.0) };

#[derive(Serialize)]
pub struct Outcome {
    pub seed: u64,
    pub seconds: f64,
    #[serde(flatten)]
    pub score: Score,
    pub fault: Option<String>,
    /// How far the rig's clock fell behind because the host was late.
    pub slip_s: f64,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (seconds, millimetres) = (self.seconds, self.score.distance_m * 1e3);
        match (&self.fault, self.score.success, self.score.lifted) {
            (Some(fault), ..) => write!(f, "stopped after {seconds:.1} s: {fault}")?,
            (None, true, _) => write!(f, "success in {seconds:.1} s, {millimetres:.0} mm from the target")?,
            (None, false, true) => write!(f, "out of time, with the cube {millimetres:.0} mm from the target")?,
            (None, false, false) => write!(f, "out of time, with the cube never lifted")?,
        }
        if self.slip_s >= 0.05 {
            write!(f, " (the host was late, so the clock slipped {:.2} s)", self.slip_s)?;
        }
        Ok(())
    }
}

pub struct Demo<'a> {
    args: &'a Args,
    rig: Rig,
    task: Task,
    manifest: Manifest,
    planner: Box<dyn Planner>,
    truth: Truth,
    pub timings: Timings,
}

impl<'a> Demo<'a> {
    pub fn new(args: &'a Args) -> Result<Self> {
        let rig = Rig::load(builtin::read, Path::new(builtin::RIG))?;
        let task = Task::load(builtin::read, &rig, &args.task)?;
        let truth = Truth::default();
        let (manifest, planner): (_, Box<dyn Planner>) = if args.expert {
            let manifest = demonstration_manifest(&rig);
            let expert = Expert::new(&rig.model, manifest.period(), truth.clone());
            (manifest, Box::new(expert))
        } else {
            let policy = load_policy(args, &rig, &task).wrap_err("cannot use the policy")?;
            (policy.manifest.clone(), Box::new(policy))
        };
        Ok(Self { args, rig, task, manifest, planner, truth, timings: Timings::default() })
    }

    pub fn episode(&mut self, seed: u64) -> Result<Outcome> {
        let scene = if self.args.expert { Scene::disturbed(seed, &self.rig.model) } else { Scene::new(seed) };
        let (mut bench, devices) = Bench::new(&self.rig, &scene, &self.manifest, self.args.blind, &self.truth)?;
        let recorder = self.args.record.as_ref().map(|dir| EpisodeWriter::create(dir, &self.header(seed)));
        let (mut pipeline, operator) =
            Pipeline::new(devices, self.rig.limits, &self.manifest, &mut *self.planner, SIMULATED_INFERENCE);
        let mut episode = Episode::new(seed, self.task.time_limit, operator, recorder.transpose().into_diagnostic()?);
        let mut now = Time(0);
        while !episode.step(now, &bench.world.score())? {
            now += STEP;
            bench.step(now);
            pipeline.step(now);
        }
        self.timings.add(&pipeline.timings);
        episode.finish(Duration::ZERO)
    }

    fn header(&self, seed: u64) -> Header {
        let files = self.rig.files.iter().chain([&self.task.file]);
        Header {
            // A recording holds the joints in the rig's order, whatever the policy's is.
            manifest: Manifest {
                joints: JOINT_NAMES.map(String::from).into(),
                limits: Some(*self.rig.limits.motion()),
                ..self.manifest.clone()
            },
            task: self.args.task.clone(),
            seed,
            source: if self.args.expert { "scripted" } else { "policy" }.into(),
            files: files.map(|file| (file.path.display().to_string(), file.text.clone())).collect(),
        }
    }
}

fn demonstration_manifest(rig: &Rig) -> Manifest {
    Manifest {
        format: Manifest::FORMAT,
        rate_hz: 20,
        joints: JOINT_NAMES.map(String::from).into(),
        units: "rad".into(),
        cameras: rig.cameras.iter().map(|camera| camera.calibration.name.clone()).collect(),
        image: DEMONSTRATION_IMAGE,
        saliency: SaliencySettings::default(),
        limits: None,
    }
}

fn load_policy(args: &Args, rig: &Rig, task: &Task) -> Result<RigPolicy> {
    let checkpoint = args.policy.as_deref().map_or_else(|| Checkpoint::from_files(builtin::POLICY), Checkpoint::open);
    // One core is left for the simulator.
    let threads = (Options::default().threads - 1).max(1);
    let options = Options { sampler: Some(task.sampler), steps: Some(task.steps), threads };
    RigPolicy::new(&checkpoint.into_diagnostic()?, options, rig)
}
