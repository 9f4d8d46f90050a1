//! Episodes on the simulated rig.

mod episode;
mod expert;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr};
use rgbs_core::device::Monitor;
use rgbs_core::{Clock, ImageSettings, Manifest, SaliencySettings};
use rgbs_pipeline::{Operator, Pipeline, Planner, Timings};
use rgbs_policy::{Checkpoint, Options};
use rgbs_record::{EpisodeWriter, Header};
use rgbs_safety::Source;
use rgbs_serial::Cue;
use rgbs_sim::Scene;
use rgbs_view::View;
use serde_json::json;

pub use episode::Outcome;
pub use expert::{Expert, Truth};

use crate::bench::Bench;
use crate::builtin;
use crate::config::{Computing, Rig, Task};
use crate::devices::{Drivers, WIDE_SLACK};
use crate::provenance::PolicyIdentity;
use crate::recording;
use crate::rig_policy::RigPolicy;
use crate::simulator::{CameraCue, Simulator};
use crate::view::{self, Spectator};
use episode::Episode;

/// Small enough to train on in an hour without a GPU.
const DEMONSTRATION_IMAGE: ImageSettings = ImageSettings { width: 64, height: 64, crop: Some(1.0) };
const POLL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Settings {
    #[arg(long, value_name = "NAME", default_value = builtin::TASK, value_parser = [builtin::TASK])]
    pub task: String,
    /// Use a simulated clock: as fast as the machine can, and the same result every time
    #[arg(long)]
    pub fast: bool,
    /// Put the scripted demonstrator in the policy's place, and disturb it
    #[arg(long)]
    pub expert: bool,
    /// Run this policy folder instead of the built-in policy
    #[arg(long, value_name = "DIR", conflicts_with = "expert")]
    pub policy: Option<PathBuf>,
    #[command(flatten)]
    pub computing: Computing,
    /// Black out both cameras, leaving the policy only touch and joints
    #[arg(long)]
    pub blind: bool,
    /// Lose this fraction of all serial frames, and corrupt as many again
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0, value_parser = fraction)]
    pub line_faults: f64,
    /// Save each episode in this folder
    #[arg(long, value_name = "DIR")]
    pub record: Option<PathBuf>,
    /// Serve the live page at this address, such as 127.0.0.1:7420
    #[arg(long, value_name = "ADDR")]
    pub view: Option<view::Address>,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("expected a number from 0 to 1")
}

pub struct Demo<'a> {
    settings: &'a Settings,
    rig: Rig,
    task: Task,
    /// The scripted demonstrator has none.
    checkpoint: Option<Checkpoint>,
    truth: Truth,
    view: Option<Arc<View>>,
    pub timings: Timings,
}

impl<'a> Demo<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let rig = builtin::rig()?;
        let task = Task::load(builtin::read, &rig, &settings.task)?.with(settings.computing);
        let open =
            || settings.policy.as_deref().map_or_else(|| Checkpoint::from_files(builtin::POLICY), Checkpoint::open);
        let checkpoint =
            (!settings.expert).then(open).transpose().into_diagnostic().wrap_err("cannot use the policy")?;
        let view = settings.view.map(view::serve).transpose()?;
        Ok(Self { view, settings, rig, task, checkpoint, truth: Truth::default(), timings: Timings::default() })
    }

    /// Each episode has a world, devices and a pipeline of its own, so it depends on nothing but its seed.
    pub fn episode(&mut self, seed: u64) -> Result<Outcome> {
        let scene = if self.settings.expert { Scene::disturbed(seed, &self.rig.model) } else { Scene::new(seed) };
        let planner = self.planner().wrap_err("cannot use the policy")?;
        if self.settings.fast { self.on_a_simulated_clock(&scene, planner) } else { self.in_real_time(&scene, planner) }
    }

    fn on_a_simulated_clock(&mut self, scene: &Scene, planner: (Manifest, Box<dyn Planner>)) -> Result<Outcome> {
        let (mut bench, operator) = Bench::new(&self.rig, scene)?;
        self.line_cues(scene.seed).into_iter().for_each(|cue| bench.hand.cue(cue));
        for (seed, board) in (scene.seed.wrapping_add(1)..).zip(&mut bench.boards) {
            self.line_cues(seed).into_iter().for_each(|cue| board.cue(cue));
        }
        bench.cameras.iter_mut().filter(|_| self.settings.blind).for_each(|camera| camera.cue(CameraCue::Dark));
        let mut episode = self.begin(scene.seed, operator, planner, &view::monitors(&bench))?;
        while !episode.step(bench.now, &bench.world.score(), &mut self.timings)? {
            self.truth.set(bench.world.cube());
            bench.step();
        }
        episode.finish(Duration::ZERO)
    }

    fn in_real_time(&mut self, scene: &Scene, planner: (Manifest, Box<dyn Planner>)) -> Result<Outcome> {
        let (dir, clock) = (tempfile::tempdir().into_diagnostic()?, Clock::start());
        let simulator = Simulator::start(dir.path(), scene, &clock, true)?;
        let (rig, handle) = (&simulator.rig, &simulator.handle);
        for cue in self.line_cues::<()>(scene.seed) {
            ["hand", "boards"].into_iter().try_for_each(|device| handle.cue(device.into(), json!(cue)))?;
        }
        for camera in rig.cameras.iter().filter(|_| self.settings.blind) {
            handle.cue(camera.calibration.name.clone(), json!(CameraCue::Dark))?;
        }
        // The clock waits for the physics alone. Any other thread that is held up must not end the episode.
        let (drivers, mut devices) = Drivers::new(rig, WIDE_SLACK)?;
        let connected = drivers.spawn(rig, &mut devices, &clock)?;
        let (pipeline, operator) = Pipeline::new(devices, &rig.robot(WIDE_SLACK));
        let threads = pipeline.spawn(&clock);
        let mut episode = self.begin(scene.seed, operator, planner, &connected.senses.monitors)?;
        while !episode.step(clock.now(), &handle.score()?, &mut self.timings)? {
            self.truth.set(handle.snapshot()?.cube);
            std::thread::sleep(POLL);
        }
        drop(threads);
        connected.threads.into_iter().for_each(|driver| _ = driver.join());
        episode.finish(clock.slip())
    }

    fn line_cues<F>(&self, seed: u64) -> [Cue<F>; 2] {
        let fraction = self.settings.line_faults;
        [Cue::Lose { fraction, seed }, Cue::Corrupt { fraction, seed }]
    }

    fn planner(&self) -> Result<(Manifest, Box<dyn Planner>)> {
        let Some(checkpoint) = &self.checkpoint else {
            let manifest = demonstration_manifest(&self.rig);
            let expert = Expert::new(&self.rig.model, manifest.period(), self.truth.clone());
            return Ok((manifest, Box::new(expert)));
        };
        // One core is left for the simulator.
        let threads = (Options::default().threads - 1).max(1);
        let policy = RigPolicy::new(checkpoint, self.task.options(threads), &self.rig)?;
        Ok((policy.manifest.clone(), Box::new(policy)))
    }

    fn begin(
        &self,
        seed: u64,
        mut operator: Operator,
        (manifest, planner): (Manifest, Box<dyn Planner>),
        monitors: &[(Source, Monitor)],
    ) -> Result<Episode> {
        let watch = |view| Spectator::new(view, &self.rig, monitors, &manifest, &self.settings.task, seed);
        let spectator = self.view.as_ref().map(watch);
        operator.load(self.rig.mind(&manifest, planner)?);
        let recorder = self.settings.record.as_ref().map(|dir| self.recorder(dir, seed, &manifest)).transpose()?;
        let mut episode = Episode::new(seed, self.task.rules, operator, recorder);
        episode.spectator = spectator;
        Ok(episode)
    }

    fn recorder(&self, dir: &Path, seed: u64, manifest: &Manifest) -> Result<EpisodeWriter> {
        let options = self.task.options(1);
        let (source, policy) = match &self.settings.policy {
            _ if self.settings.expert => ("scripted", None),
            Some(folder) => ("policy", Some(PolicyIdentity::on_disk(folder, options)?)),
            None => ("policy", Some(PolicyIdentity::built_in(builtin::POLICY, options))),
        };
        let header = recording::header(&self.rig, Some((&self.settings.task, &self.task)), manifest, policy.as_ref());
        EpisodeWriter::create(dir, &Header { seed, source: source.into(), ..header }).into_diagnostic()
    }
}

pub fn demonstration_manifest(rig: &Rig) -> Manifest {
    rig.manifest(20, DEMONSTRATION_IMAGE, SaliencySettings::default())
}
