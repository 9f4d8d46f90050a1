//! A loaded policy and the history that it has seen.

use std::collections::VecDeque;

use candle_core::Tensor;
use rand::{RngExt, SeedableRng};
use rgbs_kernels::{Backend, Conv, Engine};

use crate::compare::check_against_cpu;
use crate::encoder::Encoder;
use crate::error::{check_values, first_non_finite};
use crate::image::Preparer;
use crate::layers::{Layer, Loader};
use crate::processor::Processors;
use crate::sampler::{Schedule, Step};
use crate::unet::{Film, Unet};
use crate::{Checkpoint, Frame, Options, PolicyError, Result, Sampler, Sampling, Shape};

pub struct Policy {
    shape: Shape,
    options: Options,
    processors: Processors,
    preparers: Vec<Preparer>,
    engine: Engine,
    encoders: Vec<Encoder<Conv>>,
    unet: Unet<Conv>,
    packed_bytes: usize,
    schedule: Schedule,
    sampling: Sampling,
    steps: Vec<(Step, Film)>,
    /// Each observation's state and image features, oldest first.
    history: VecDeque<Vec<f32>>,
    /// What each encoder was last given.
    images: Vec<Tensor>,
}

impl Policy {
    /// Reads, checks and packs every weight. On another device it must then agree with the CPU.
    pub fn new(checkpoint: &Checkpoint, options: Options) -> Result<Self> {
        let Checkpoint { config, processors, weights, .. } = checkpoint;
        let sampling @ Sampling { sampler, steps, .. } = config.schedule.resolve(&options);
        // A wrong count is refused before the weights are read.
        config.schedule.steps(sampler, steps)?;
        let (engine, precision) = (options.engine()?, |layer: &Layer| options.precision_of(layer));
        let mut loader = Loader::new(weights, &engine, &precision);
        let (encoders, unet) = (Encoder::build_all(&mut loader, config)?, Unet::build(&mut loader, config)?);
        let cameras = config.shape.cameras.iter().zip(&processors.cameras);
        let mut policy = Self {
            shape: config.shape.clone(),
            options,
            processors: processors.clone(),
            preparers: cameras.map(|(camera, scaling)| Preparer::new(config, camera, scaling)).collect(),
            packed_bytes: loader.packed_bytes,
            engine,
            encoders,
            unet,
            schedule: config.schedule.clone(),
            sampling,
            steps: Vec::new(),
            history: VecDeque::new(),
            images: Vec::new(),
        };
        policy.sample_with(sampling)?;
        if options.device != Backend::Cpu {
            let on_cpu = Options { sampler: Some(sampler), steps: Some(steps), ..options.exact(checkpoint) };
            check_against_cpu(&mut policy, Self::new(checkpoint, on_cpu)?)?;
        }
        Ok(policy)
    }

    /// Changes the sampling, and keeps the weights and the history.
    pub fn sample_with(&mut self, sampling: Sampling) -> Result<()> {
        let steps = self.schedule.steps(sampling.sampler, sampling.steps)?;
        let with_film = |step: Step| self.unet.timestep_film(step.timestep).map(|film| (step, film));
        self.steps = steps.into_iter().map(with_film).collect::<Result<_, _>>()?;
        self.sampling = sampling;
        Ok(())
    }

    /// Those in force, with the sampler and the steps filled in.
    pub fn options(&self) -> Options {
        let Sampling { sampler, steps, deep_every } = self.sampling;
        Options { sampler: Some(sampler), steps: Some(steps), deep_every, ..self.options }
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn sampling(&self) -> Sampling {
        self.sampling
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
        let Sampling { steps, deep_every, .. } = self.sampling;
        self.unet.plan_bytes(steps, steps.div_ceil(deep_every.get()))
    }

    /// Measures how many bytes a second its threads can read from memory.
    pub fn read_bandwidth(&self) -> Result<f64> {
        Ok(rgbs_kernels::read_bandwidth(&self.engine)?)
    }

    pub(crate) fn processors(&self) -> &Processors {
        &self.processors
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
        self.images.clear();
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
            let images = Tensor::from_vec(images, (batch, height, width, colours), self.engine.device())?;
            observation.extend(finite_values(encoder.forward(&self.engine, &images)?)?);
            self.images.push(images);
        }
        observation.extend(self.processors.environment.normalise_all(environment));
        self.history.pop_front();
        self.history.resize(self.shape.history, observation);
        Ok(())
    }

    /// Each camera's part of the last observation as the encoder got it: its height, width and colours, and its values.
    pub fn last_images(&self) -> Result<Vec<([usize; 3], Vec<f32>)>> {
        let batches = self.images.iter().map(|batch| batch.flatten_from(1)?.to_vec2());
        let images = batches.collect::<Result<Vec<_>, _>>()?.into_iter().flatten();
        Ok(self.preparers.iter().map(Preparer::shape).zip(images).collect())
    }

    /// Every row from the present one, `history - 1`, to the end of the horizon: unnormalised, row after row.
    /// The same history and seed give the same plan.
    pub fn plan(&mut self, seed: u64) -> Result<Vec<f32>> {
        self.denoise(normal(seed))
    }

    /// As [`plan`](Self::plan), from the caller's noise: `[horizon, action]` to start with and, for DDPM only,
    /// `[steps, horizon, action]` to add on the way.
    pub fn plan_from_noise(&mut self, noise: &[f32], step_noise: &[f32]) -> Result<Vec<f32>> {
        let length = self.shape.horizon * self.shape.action_dim;
        check_values("the noise", noise, length)?;
        if self.sampling.sampler == Sampler::Ddpm {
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
        let (mut estimate, mut deep) = (vec![0.0; plan.len()], None);
        for (index, (step, timestep)) in self.steps.iter().enumerate() {
            deep.take_if(|_| index % self.sampling.deep_every == 0);
            let output = self.predict(&plan, timestep, &observations, &mut deep)?;
            step.apply(&mut plan, &mut estimate, &output, &mut noise);
        }
        let rows = plan.iter().enumerate().skip((history - 1) * action_dim);
        finite(rows.map(|(index, &value)| self.processors.action.unnormalise(index % action_dim, value)).collect())
    }

    fn predict(
        &self,
        plan: &[f32],
        timestep: &Film,
        observations: &Film,
        deep: &mut Option<Tensor>,
    ) -> Result<Vec<f32>> {
        let input = Tensor::from_slice(plan, (1, 1, self.shape.horizon, self.shape.action_dim), self.engine.device())?;
        finite_values(self.unet.forward(input, timestep, observations, deep)?)
    }

    /// What the encoder made of the history, and what the U-Net makes of fixed noise at its first and last steps.
    pub(crate) fn network_outputs(&self) -> Result<Vec<(&'static str, Vec<f32>)>> {
        let features: Vec<_> = self.history.iter().flatten().copied().collect();
        let observations = self.unet.observation_film(features.iter().copied())?;
        let noise: Vec<_> =
            std::iter::repeat_with(normal(0)).take(self.shape.horizon * self.shape.action_dim).collect();
        let mut outputs = vec![("encoder", features)];
        for (_, timestep) in self.steps.first().into_iter().chain(self.steps.last()) {
            outputs.push(("U-Net", self.predict(&noise, timestep, &observations, &mut None)?));
        }
        Ok(outputs)
    }
}

fn normal(seed: u64) -> impl FnMut() -> f32 {
    let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
    move || random.sample(rand_distr::StandardNormal)
}

/// Checked at each stage, since clipping would turn an infinity into a plausible action.
fn finite_values(tensor: Tensor) -> Result<Vec<f32>> {
    finite(tensor.flatten_all()?.to_vec1()?)
}

fn finite(values: Vec<f32>) -> Result<Vec<f32>> {
    if first_non_finite(&values).is_some() { Err(PolicyError::NotFinite) } else { Ok(values) }
}
