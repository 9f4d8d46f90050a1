//! Episodes on the simulated rig.

mod bench;
mod episode;
mod expert;

use std::fmt;
use std::path::Path;
use std::time::Duration;

use miette::{IntoDiagnostic, Result};
use rgbs_core::{ImageSettings, JOINT_NAMES, Manifest, SaliencySettings, Time};
use rgbs_pipeline::{Pipeline, Timings};
use rgbs_record::{EpisodeWriter, Header};
use rgbs_sim::{STEP, Scene, Score};
use serde::Serialize;

use crate::builtin;
use crate::commands::demo::Args;
use crate::config::{Rig, Task};
use bench::Bench;
use episode::Episode;
use expert::Expert;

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
    pub timings: Timings,
}

impl<'a> Demo<'a> {
    pub fn new(args: &'a Args) -> Result<Self> {
        let rig = Rig::load(builtin::read, Path::new(builtin::RIG))?;
        let task = Task::load(builtin::read, &rig, &args.task)?;
        let manifest = Manifest {
            format: Manifest::FORMAT,
            rate_hz: 20,
            joints: JOINT_NAMES.map(String::from).into(),
            units: "rad".into(),
            cameras: rig.cameras.iter().map(|camera| camera.calibration.name.clone()).collect(),
            image: DEMONSTRATION_IMAGE,
            saliency: SaliencySettings::default(),
            limits: Some(*rig.limits.motion()),
        };
        Ok(Self { args, rig, task, manifest, timings: Timings::default() })
    }

    pub fn episode(&mut self, seed: u64) -> Result<Outcome> {
        let scene = if self.args.expert { Scene::disturbed(seed, &self.rig.model) } else { Scene::new(seed) };
        let (mut bench, devices, truth) = Bench::new(&self.rig, &scene, &self.manifest, self.args.blind)?;
        let recorder = self.args.record.as_ref().map(|dir| EpisodeWriter::create(dir, &self.header(seed)));
        let mut expert = Expert::new(&self.rig.model, self.manifest.period(), truth);
        let (mut pipeline, operator) =
            Pipeline::new(devices, self.rig.limits, &self.manifest, &mut expert, SIMULATED_INFERENCE);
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
            manifest: Manifest { limits: Some(*self.rig.limits.motion()), ..self.manifest.clone() },
            task: self.args.task.clone(),
            seed,
            source: if self.args.expert { "scripted" } else { "policy" }.into(),
            files: files.map(|file| (file.path.display().to_string(), file.text.clone())).collect(),
        }
    }
}
