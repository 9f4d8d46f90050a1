//! Episodes on the simulated rig.

mod episode;
mod expert;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr, miette};
use rgbs_core::device::Monitor;
use rgbs_core::{Clock, ImageSettings, Manifest, SaliencySettings};
use rgbs_kinematics::FLANGE;
use rgbs_pipeline::{Operator, Pipeline, Planner, Timings};
use rgbs_policy::{Checkpoint, Options};
use rgbs_record::{EpisodeWriter, Header};
use rgbs_safety::Source;
use rgbs_serial::Cue;
use rgbs_sim::{Scene, TaskKind};
use rgbs_study::Condition;
use rgbs_view::View;
use serde_json::json;

pub use episode::{Episode, Outcome};
pub use expert::{Expert, Truth};

use crate::bench::Bench;
use crate::builtin;
use crate::config::{Camera, Computing, Rig, Task};
use crate::devices::{Drivers, WIDE_SLACK};
use crate::eval::Lent;
use crate::options::within;
use crate::provenance::PolicyIdentity;
use crate::recording;
use crate::rig_policy::{RigPolicy, remark};
use crate::simulator::{CameraCue, Simulator};
use crate::view::{self, Spectator};

/// Small enough to train on in an hour without a GPU.
const DEMONSTRATION_IMAGE: ImageSettings = ImageSettings { width: 64, height: 64, crop: Some(1.0) };
const POLL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Settings {
    #[arg(long, value_name = "NAME", default_value = builtin::TASK, value_parser = builtin::task_parser())]
    pub task: TaskKind,
    /// Use a simulated clock: as fast as the machine can, and the same result every time
    #[arg(long)]
    pub fast: bool,
    /// Put the scripted demonstrator in the policy's place, and disturb it
    #[arg(long)]
    pub expert: bool,
    /// The side of the demonstrator's images, and so of those in its recordings [default: 64]
    #[arg(long, value_name = "PIXELS", requires = "expert", value_parser = clap::value_parser!(u16).range(32..=480))]
    pub image_size: Option<u16>,
    /// Run this policy folder instead of the built-in policy
    #[arg(long, value_name = "DIR", conflicts_with = "expert")]
    pub policy: Option<PathBuf>,
    #[command(flatten)]
    pub computing: Computing,
    /// Black out the object and the fingertips as the hand comes near: short for --condition fixed-mask
    #[arg(long, conflicts_with = "condition")]
    pub occlude: bool,
    /// clear, fixed-mask, moving-mask, physical, offset-N to move the saliency by N pixels, or fixed-mask+offset-N
    #[arg(long, value_name = "NAME", default_value = "clear")]
    pub condition: Condition,
    /// Black out both cameras, leaving the policy only touch and joints
    #[arg(long)]
    pub blind: bool,
    /// Lose this fraction of all serial frames, and corrupt as many again
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0, value_parser = within(0.0..=1.0))]
    pub line_faults: f64,
    /// Save each episode in this folder
    #[arg(long, value_name = "DIR")]
    pub record: Option<PathBuf>,
    /// Serve the live page at this address, such as 127.0.0.1:7420
    #[arg(long, value_name = "ADDR")]
    pub view: Option<view::Address>,
}

impl Settings {
    fn condition(&self) -> Condition {
        if self.occlude { Condition::FixedMask } else { self.condition }
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let opened = match &self.policy {
            Some(folder) => Checkpoint::open(folder),
            None => Checkpoint::from_files(self.built_in()?),
        };
        opened.into_diagnostic().wrap_err("cannot use the policy")
    }

    fn built_in(&self) -> Result<builtin::Files> {
        let fix = "watch the scripted demonstrator with --expert, or give your own with --policy DIR";
        builtin::policy(self.task).ok_or_else(|| miette!("no policy for {} is built in; {fix}", self.task.name()))
    }
}

/// A physical occluder is part of the scene. The other conditions act on observations.
pub fn under(condition: Condition, scene: Scene, rig: &Rig) -> Scene {
    let flange = rig.model.forward(&scene.joints).0[FLANGE];
    let place = |camera: &Camera| camera.calibration.camera_from_base(&flange).inverse().translation.vector.into();
    if condition == Condition::Physical { scene.blocked(rig.cameras.iter().map(place)) } else { scene }
}

pub struct Demo<'a> {
    settings: &'a Settings,
    rig: Rig,
    task: Task,
    manifest: Manifest,
    /// What the live page says of the policy's fusion.
    remark: Option<String>,
    planner: Lent,
    truth: Truth,
    view: Option<Arc<View>>,
    pub timings: Timings,
}

impl<'a> Demo<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let rig = builtin::rig()?;
        let task = Task::load(builtin::read, &rig, settings.task.name())?.with(settings.computing);
        let truth = Truth::default();
        let (manifest, remark, planner): (_, _, Box<dyn Planner>) = if settings.expert {
            let mut manifest = demonstration_manifest(&rig);
            if let Some(side) = settings.image_size {
                (manifest.image.width, manifest.image.height) = (side.into(), side.into());
            }
            let expert = Expert::new(settings.task, &rig.model, manifest.period(), truth.clone());
            (manifest, None, Box::new(expert))
        } else {
            // One core is left for the simulator.
            let options = task.options((Options::default().threads - 1).max(1));
            let policy = RigPolicy::new(&settings.checkpoint()?, options, &rig).wrap_err("cannot use the policy")?;
            (policy.manifest.clone(), remark(policy.policy.shape().fusion), Box::new(policy))
        };
        let view = settings.view.map(view::serve).transpose()?;
        Ok(Self {
            view,
            settings,
            rig,
            task,
            manifest,
            remark,
            planner: Lent::new(planner),
            truth,
            timings: Timings::default(),
        })
    }

    /// Each episode has a world, devices and a pipeline of its own, so it depends on nothing but its seed.
    pub fn episode(&mut self, seed: u64) -> Result<Outcome> {
        let scene = Scene::of(self.settings.task, seed);
        let scene = if self.settings.expert { scene.with_disturbances(&self.rig.model) } else { scene };
        let scene = under(self.settings.condition(), scene, &self.rig);
        if self.settings.fast { self.on_a_simulated_clock(&scene) } else { self.in_real_time(&scene) }
    }

    fn on_a_simulated_clock(&mut self, scene: &Scene) -> Result<Outcome> {
        let (mut bench, operator) = Bench::new(&self.rig, scene)?;
        self.line_cues(scene.seed).into_iter().for_each(|cue| bench.hand.cue(cue));
        for (seed, board) in (scene.seed.wrapping_add(1)..).zip(&mut bench.boards) {
            self.line_cues(seed).into_iter().for_each(|cue| board.cue(cue));
        }
        bench.cameras.iter_mut().filter(|_| self.settings.blind).for_each(|camera| camera.cue(CameraCue::Dark));
        self.begin(scene, operator, &view::monitors(&bench))?.run(&mut bench, &self.truth, &mut self.timings)
    }

    fn in_real_time(&mut self, scene: &Scene) -> Result<Outcome> {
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
        let mut episode = self.begin(scene, operator, &connected.senses.monitors)?;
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

    fn begin(&self, scene: &Scene, mut operator: Operator, monitors: &[(Source, Monitor)]) -> Result<Episode> {
        let (seed, manifest) = (scene.seed, &self.manifest);
        let marks = [format!("demo, seed {seed}")].into_iter().chain(self.remark.clone()).collect();
        let watch = |view| Spectator::new(view, &self.rig, monitors, manifest, scene.task.name(), marks);
        let spectator = self.view.as_ref().map(watch);
        operator.load(self.rig.mind(manifest, Box::new(self.planner.clone()))?);
        operator.occlude(self.rig.occluder(self.task.occlusions(self.settings.condition(), seed)?, manifest)?);
        let recorder = self.settings.record.as_ref().map(|dir| self.recorder(dir, seed, manifest)).transpose()?;
        let mut episode = Episode::new(scene, self.task.rules, operator, recorder);
        episode.spectator = spectator;
        Ok(episode)
    }

    fn recorder(&self, dir: &Path, seed: u64, manifest: &Manifest) -> Result<EpisodeWriter> {
        let options = self.task.options(1);
        let (source, policy) = match &self.settings.policy {
            _ if self.settings.expert => ("scripted", None),
            Some(folder) => ("policy", Some(PolicyIdentity::on_disk(folder, options)?)),
            None => ("policy", Some(PolicyIdentity::built_in(self.settings.built_in()?, options))),
        };
        let task = Some((self.settings.task.name(), &self.task));
        let mut header = recording::header(&self.rig, task, manifest, policy.as_ref());
        header.notes.insert("condition".into(), self.settings.condition().to_string());
        EpisodeWriter::create(dir, &Header { seed, source: source.into(), ..header }).into_diagnostic()
    }
}

pub fn demonstration_manifest(rig: &Rig) -> Manifest {
    rig.manifest(20, DEMONSTRATION_IMAGE, SaliencySettings::default())
}
