//! A loaded policy and the history that it has seen.

use std::collections::VecDeque;

use candle_core::{Device, Tensor};
use rand::{RngExt, SeedableRng};
use rgbs_kernels::{Conv, Engine, Isa};

use crate::encoder::Encoder;
use crate::error::{check_values, first_non_finite};
use crate::image::Preparer;
use crate::layers::Loader;
use crate::processor::Processors;
use crate::sampler::Step;
use crate::unet::{Film, Unet};
use crate::{Checkpoint, Frame, PolicyError, Result, Sampler, Shape};

const MAX_THREADS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Options {
    /// `None` takes the checkpoint's own.
    pub sampler: Option<Sampler>,
    /// Denoising steps. `None` takes the checkpoint's own.
    pub steps: Option<usize>,
    /// The calling thread is one of them. Results do not depend on it.
    pub threads: usize,
}

impl Default for Options {
    /// The checkpoint's own sampling, on every core.
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { sampler: None, steps: None, threads: cores.min(MAX_THREADS) }
    }
}

pub struct Policy {
    shape: Shape,
    processors: Processors,
    preparers: Vec<Preparer>,
    engine: Engine,
    encoders: Vec<Encoder<Conv>>,
    unet: Unet<Conv>,
    sampler: Sampler,
    steps: Vec<(Step, Film)>,
    /// Each observation's state and image features, oldest first.
    history: VecDeque<Vec<f32>>,
}

impl Policy {
    /// Reads, checks and packs every weight.
    pub fn new(checkpoint: &Checkpoint, options: Options) -> Result<Self> {
        let Checkpoint { config, processors, weights, .. } = checkpoint;
        if !(1..=MAX_THREADS).contains(&options.threads) {
            return Err(PolicyError::input("the number of threads", options.threads, format!("1 to {MAX_THREADS}")));
        }
        let sampler = options.sampler.unwrap_or(config.schedule.noise_scheduler_type);
        let steps = config.schedule.steps(sampler, options.steps)?;
        let engine = Engine::new(Isa::best(), options.threads)?;
        let mut loader = Loader::new(weights, &engine, &|_| rgbs_kernels::Precision::F32);
        let (encoders, unet) = (Encoder::build_all(&mut loader, config)?, Unet::build(&mut loader, config)?);
        let films = steps.iter().map(|step| unet.timestep_film(step.timestep)).collect::<Result<Vec<_>, _>>()?;
        let cameras = config.shape.cameras.iter().zip(&processors.cameras);
        Ok(Self {
            shape: config.shape.clone(),
            processors: processors.clone(),
            preparers: cameras.map(|(camera, scaling)| Preparer::new(config, camera, scaling)).collect(),
            engine,
            encoders,
            unet,
            sampler,
            steps: steps.into_iter().zip(films).collect(),
            history: VecDeque::new(),
        })
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn sampler(&self) -> Sampler {
        self.sampler
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// The name of the instruction set that its kernels use.
    pub fn instruction_set(&self) -> &'static str {
        self.engine.name()
    }

    /// Forgets the history.
    pub fn reset(&mut self) {
        self.history.clear();
    }

    /// Encodes an observation and adds it to the history, which the first one after a reset fills.
    /// `frames` are in the order of `shape().cameras`. After an error the history is as it was.
    pub fn observe(&mut self, state: &[f32], frames: &[Frame]) -> Result<()> {
        self.observe_with_environment(state, &[], frames)
    }

    pub fn observe_with_environment(&mut self, state: &[f32], environment: &[f32], frames: &[Frame]) -> Result<()> {
        check_values("the state", state, self.shape.state_dim)?;
        check_values("the environment state", environment, self.shape.environment_dim)?;
        if frames.len() != self.shape.cameras.len() {
            let expected = format!("one for each of {:?}", self.shape.cameras);
            return Err(PolicyError::input("the number of frames", frames.len(), expected));
        }
        let mut observation: Vec<_> = self.processors.state.normalise_all(state).collect();
        // A shared encoder takes all frames at once, so that its weights are read once.
        let batch = if self.encoders.len() == 1 { frames.len() } else { 1 };
        for ((encoder, preparers), frames) in
            self.encoders.iter().zip(self.preparers.chunks_mut(batch)).zip(frames.chunks(batch))
        {
            let [height, width, colours] = preparers[0].shape();
            let mut images = vec![0.0; batch * height * width * colours];
            for ((preparer, frame), image) in
                preparers.iter_mut().zip(frames).zip(images.chunks_mut(height * width * colours))
            {
                preparer.prepare(frame, image)?;
            }
            let images = Tensor::from_vec(images, (batch, height, width, colours), &Device::Cpu)?;
            observation.extend(finite_values(encoder.forward(&self.engine, &images)?)?);
        }
        observation.extend(self.processors.environment.normalise_all(environment));
        self.history.pop_front();
        self.history.resize(self.shape.history, observation);
        Ok(())
    }

    /// Every row from the present one, `history - 1`, to the end of the horizon: unnormalised, row after row.
    /// The same history and seed give the same plan.
    pub fn plan(&mut self, seed: u64) -> Result<Vec<f32>> {
        let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
        self.denoise(|| random.sample(rand_distr::StandardNormal))
    }

    /// As [`plan`](Self::plan), from the caller's noise: `[horizon, action]` to start with and, for DDPM only,
    /// `[steps, horizon, action]` to add on the way.
    pub fn plan_from_noise(&mut self, noise: &[f32], step_noise: &[f32]) -> Result<Vec<f32>> {
        let length = self.shape.horizon * self.shape.action_dim;
        check_values("the noise", noise, length)?;
        if self.sampler == Sampler::Ddpm {
            check_values("the step noise", step_noise, self.steps.len() * length)?;
        }
        let mut values = noise.iter().chain(step_noise);
        self.denoise(|| *values.next().expect("the lengths were checked"))
    }

    fn denoise(&self, mut noise: impl FnMut() -> f32) -> Result<Vec<f32>> {
        let Shape { history, horizon, action_dim, .. } = self.shape;
        if self.history.is_empty() {
            return Err(PolicyError::input("the number of observations since the reset", 0, "at least 1"));
        }
        let observations = self.unet.observation_film(self.history.iter().flatten().copied())?;
        let mut plan: Vec<_> = std::iter::repeat_with(&mut noise).take(horizon * action_dim).collect();
        for (step, timestep) in &self.steps {
            let input = Tensor::from_slice(&plan, (1, 1, horizon, action_dim), &Device::Cpu)?;
            step.apply(&mut plan, &finite_values(self.unet.forward(input, timestep, &observations)?)?, &mut noise);
        }
        let rows = plan.iter().enumerate().skip((history - 1) * action_dim);
        finite(rows.map(|(index, &value)| self.processors.action.unnormalise(index % action_dim, value)).collect())
    }
}

/// Checked at each stage, since clipping would turn an infinity into a plausible action.
fn finite_values(tensor: Tensor) -> Result<Vec<f32>> {
    finite(tensor.flatten_all()?.to_vec1()?)
}

fn finite(values: Vec<f32>) -> Result<Vec<f32>> {
    if first_non_finite(&values).is_some() { Err(PolicyError::NotFinite) } else { Ok(values) }
}
