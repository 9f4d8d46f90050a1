//! A loaded policy and the history that it has seen.

use candle_core::Tensor;
use rgbs_kernels::{Backend, Conv, Engine};

use crate::act::{Act, Constants};
use crate::compare::check_against_cpu;
use crate::config::HeadSettings;
use crate::denoiser::{Denoiser, normal};
use crate::encoder::Encoder;
use crate::ensemble::Ensemble;
use crate::error::{check_values, finite, finite_values};
use crate::image::Preparer;
use crate::layers::{Layer, Loader};
use crate::mlp::Mlp;
use crate::processor::Processors;
use crate::unet::Unet;
use crate::{Checkpoint, Frame, Options, PolicyError, Result, Sampling, Shape};

pub struct Policy {
    shape: Shape,
    options: Options,
    processors: Processors,
    preparers: Vec<Preparer>,
    /// Cameras that share a backbone. It takes their frames at once, so that its weights are read once.
    batch: usize,
    engine: Engine,
    encoder: Encoder<Conv>,
    head: Head,
    offset_periods: f32,
    encoder_bytes: usize,
    packed_bytes: usize,
    /// Each observation's vector, oldest first. Empty while the newest is not encoded yet.
    history: Vec<f32>,
    newest: Option<Prepared>,
    /// Observations so far, which is the time in periods.
    observed: usize,
    ensemble: Option<Ensemble>,
}

enum Head {
    Diffusion(Box<Denoiser>),
    Mlp(Mlp<Conv>),
    Act(Box<Act<Conv>>, Constants),
}

/// An observation's vectors, at the lengths in the policy's [`Shape`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Readings<'a> {
    pub state: &'a [f32],
    pub environment: &'a [f32],
    /// One value a node. A policy whose fusion does not read it ignores it.
    pub touch: &'a [f32],
}

/// An observation as the networks take it.
struct Prepared {
    state: Vec<f32>,
    environment: Vec<f32>,
    touch: Vec<f32>,
    /// A batch for each backbone.
    images: Vec<Tensor>,
}

impl Policy {
    /// Reads, checks and packs every weight. On another device it must then agree with the CPU.
    /// Only Diffusion Policy heeds the options' sampler, steps and `deep_every`.
    pub fn new(checkpoint: &Checkpoint, options: Options) -> Result<Self> {
        let Checkpoint { config, processors, weights, .. } = checkpoint;
        if let Some(schedule) = config.schedule() {
            // A wrong count is refused before the weights are read.
            let Sampling { sampler, steps, .. } = schedule.resolve(&options);
            schedule.steps(sampler, steps)?;
        }
        let (engine, precision) = (options.engine()?, |layer: &Layer| options.precision_of(layer));
        let mut loader = Loader::new(weights, &engine, &precision);
        let (encoder, encoder_bytes, mut ensemble) = (Encoder::build(&mut loader, config)?, loader.packed_bytes, None);
        let head = match &config.head {
            HeadSettings::Diffusion(settings, schedule) => {
                let unet = Unet::build(&mut loader, config, settings)?;
                Head::Diffusion(Denoiser::new(unet, &config.shape, schedule, schedule.resolve(&options))?.into())
            }
            HeadSettings::Mlp(settings) => Head::Mlp(Mlp::build(&mut loader, config, settings)?),
            HeadSettings::Act(settings) => {
                let act = Act::build(&mut loader, config, settings)?;
                let constants = act.constants(&engine)?;
                ensemble = settings.temporal_ensemble_coeff.map(|value| Ensemble::new(value, settings.chunk_size));
                Head::Act(act.into(), constants)
            }
        };
        let cameras = config.shape.cameras.iter().zip(&processors.cameras);
        let mut policy = Self {
            shape: config.shape.clone(),
            options,
            processors: processors.clone(),
            preparers: cameras.map(|(camera, scaling)| Preparer::new(config, camera, scaling)).collect(),
            batch: config.batch(),
            offset_periods: config.offset_periods(&mut loader)?,
            packed_bytes: loader.packed_bytes,
            encoder_bytes,
            engine,
            encoder,
            head,
            history: Vec::new(),
            newest: None,
            observed: 0,
            ensemble,
        };
        if options.device != Backend::Cpu {
            let Options { sampler, steps, .. } = policy.options();
            let on_cpu = Options { sampler, steps, ..options.exact(checkpoint) };
            check_against_cpu(&mut policy, Self::new(checkpoint, on_cpu)?)?;
        }
        Ok(policy)
    }

    /// Changes the sampling, if it has one, and keeps the weights and the history.
    pub fn sample_with(&mut self, sampling: Sampling) -> Result<()> {
        if let Head::Diffusion(denoiser) = &mut self.head { denoiser.sample_with(sampling) } else { Ok(()) }
    }

    /// Those in force, with any sampler and steps filled in.
    pub fn options(&self) -> Options {
        let Some(Sampling { sampler, steps, deep_every }) = self.sampling() else { return self.options };
        Options { sampler: Some(sampler), steps: Some(steps), deep_every, ..self.options }
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// `None` for a head that plans in one pass.
    pub fn sampling(&self) -> Option<Sampling> {
        if let Head::Diffusion(denoiser) = &self.head { Some(denoiser.sampling()) } else { None }
    }

    /// The name of the instruction set that its kernels use.
    pub fn instruction_set(&self) -> &'static str {
        self.engine.name()
    }

    /// The size of all weights in memory.
    pub fn packed_bytes(&self) -> usize {
        self.packed_bytes
    }

    /// The size of the weights that one plan reads, counted each time that it reads them.
    pub fn plan_bytes(&self) -> usize {
        match &self.head {
            Head::Diffusion(denoiser) => denoiser.plan_bytes(),
            Head::Mlp(_) => self.packed_bytes - self.encoder_bytes,
            Head::Act(..) => self.packed_bytes,
        }
    }

    /// Measures how many bytes a second its threads can read from memory.
    pub fn read_bandwidth(&self) -> Result<f64> {
        Ok(rgbs_kernels::read_bandwidth(&self.engine)?)
    }

    pub(crate) fn processors(&self) -> &Processors {
        &self.processors
    }

    /// Forgets the history, and any plans that it was ensembling.
    pub fn reset(&mut self) {
        self.history.clear();
        self.newest = None;
        self.ensemble.iter_mut().for_each(Ensemble::reset);
    }

    /// Adds the next period's observation to the history, which the first one after a reset fills.
    /// `frames` are in the order of `shape().cameras`. After an error the history is as it was.
    pub fn observe(&mut self, readings: Readings, frames: &[Frame]) -> Result<()> {
        let prepared = self.prepare(readings, frames)?;
        match self.head {
            // It reads only the newest, so one that no plan is made from is never encoded.
            Head::Act(..) => self.history.clear(),
            _ => self.remember(self.encode(&prepared)?),
        }
        (self.newest, self.observed) = (Some(prepared), self.observed + 1);
        Ok(())
    }

    fn prepare(&mut self, Readings { state, environment, touch }: Readings, frames: &[Frame]) -> Result<Prepared> {
        let touch = if self.shape.touch_nodes > 0 { touch } else { &[] };
        check_values("the state", state, self.shape.state_dim)?;
        check_values("the environment state", environment, self.shape.environment_dim)?;
        check_values("the touch", touch, self.shape.touch_nodes)?;
        if frames.len() != self.shape.cameras.len() {
            let expected = format!("one for each of {:?}", self.shape.cameras);
            return Err(PolicyError::input("the number of frames", frames.len(), expected));
        }
        let mut batches = Vec::new();
        for (preparers, frames) in self.preparers.chunks_mut(self.batch).zip(frames.chunks(self.batch)) {
            let [height, width, colours] = preparers[0].shape();
            let mut images = vec![0.0; self.batch * height * width * colours];
            for ((preparer, frame), image) in
                preparers.iter_mut().zip(frames).zip(images.chunks_mut(height * width * colours))
            {
                preparer.prepare(frame, image)?;
            }
            batches.push(Tensor::from_vec(images, (self.batch, height, width, colours), self.engine.device())?);
        }
        Ok(Prepared {
            state: self.processors.state.normalise_all(state).collect(),
            environment: self.processors.environment.normalise_all(environment).collect(),
            touch: touch.into(),
            images: batches,
        })
    }

    fn encode(&self, Prepared { state, environment, touch, images }: &Prepared) -> Result<Vec<f32>> {
        let features = finite(self.encoder.forward(&self.engine, images, touch)?)?;
        Ok([&state[..], &features, environment].concat())
    }

    fn remember(&mut self, observation: Vec<f32>) {
        if self.history.is_empty() {
            self.history = observation.repeat(self.shape.history);
        } else {
            self.history.drain(..observation.len());
            self.history.extend(observation);
        }
    }

    /// Encodes the newest observation, if that was put off.
    fn catch_up(&mut self) -> Result<()> {
        let none = || PolicyError::input("the number of observations since the reset", 0, "at least 1");
        let newest = self.newest.as_ref().ok_or_else(none)?;
        if self.history.is_empty() {
            self.remember(self.encode(newest)?);
        }
        Ok(())
    }

    /// Each camera's part of the last observation as the encoder got it: its height, width and colours, and its values.
    pub fn last_images(&self) -> Result<Vec<([usize; 3], Vec<f32>)>> {
        let batches = self.newest.iter().flat_map(|newest| &newest.images);
        let batches = batches.map(|batch| batch.flatten_from(1)?.to_vec2());
        let images = batches.collect::<Result<Vec<_>, _>>()?.into_iter().flatten();
        Ok(self.preparers.iter().map(Preparer::shape).zip(images).collect())
    }

    /// The last observation's touch, if its fusion reads that.
    pub fn last_touch(&self) -> Option<&[f32]> {
        Some(&self.newest.as_ref()?.touch[..]).filter(|touch| !touch.is_empty())
    }

    /// `shape().plan_rows` rows from the present on: unnormalised, row after row. The same history and seed give the
    /// same plan, if with ensembling the same earlier observations were planned from.
    pub fn plan(&mut self, seed: u64) -> Result<Vec<f32>> {
        self.plan_with(normal(seed))
    }

    /// As [`plan`](Self::plan), from the caller's noise: `[horizon, action]` to start with and, for DDPM only,
    /// `[steps, horizon, action]` to add on the way. Only Diffusion Policy reads any.
    pub fn plan_from_noise(&mut self, noise: &[f32], step_noise: &[f32]) -> Result<Vec<f32>> {
        if let Head::Diffusion(denoiser) = &self.head {
            denoiser.check_noise(noise, step_noise)?;
        }
        let mut values = noise.iter().chain(step_noise);
        self.plan_with(|| *values.next().expect("the lengths were checked"))
    }

    fn plan_with(&mut self, noise: impl FnMut() -> f32) -> Result<Vec<f32>> {
        self.catch_up()?;
        let mut plan = self.run_head(noise)?;
        let state = self.newest.as_ref().map_or(&[][..], |newest| &newest.state[..self.shape.relative_joints]);
        for (periods, row) in (1..).zip(plan.chunks_exact_mut(self.shape.action_dim)) {
            let reach = (periods as f32 / self.offset_periods).sqrt();
            row.iter_mut().zip(state).for_each(|(value, state)| *value = state + reach * *value);
        }
        if let Some(ensemble) = &mut self.ensemble {
            plan = ensemble.add(self.observed, plan);
        }
        let unnormalise = |(index, &value)| self.processors.action.unnormalise(index % self.shape.action_dim, value);
        finite(plan.iter().enumerate().map(unnormalise).collect())
    }

    fn run_head(&self, noise: impl FnMut() -> f32) -> Result<Vec<f32>> {
        match &self.head {
            Head::Diffusion(denoiser) => denoiser.denoise(&self.history, noise),
            Head::Mlp(mlp) => finite_values(mlp.forward(&self.history)?),
            Head::Act(act, constants) => finite_values(act.forward(&self.engine, constants, &self.history)?),
        }
    }

    /// What the encoder made of the history, and what the head makes of that.
    pub(crate) fn network_outputs(&mut self) -> Result<Vec<(&'static str, Vec<f32>)>> {
        self.catch_up()?;
        let mut outputs = vec![("encoder", self.history.clone())];
        match &self.head {
            Head::Diffusion(denoiser) => {
                outputs.extend(denoiser.outputs(&self.history)?.into_iter().map(|output| ("U-Net", output)));
            }
            Head::Mlp(_) | Head::Act(..) => outputs.push(("head", self.run_head(normal(0))?)),
        }
        Ok(outputs)
    }
}
