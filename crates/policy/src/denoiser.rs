//! Diffusion Policy's head: the U-Net, and the steps that lead from noise to a plan.

use candle_core::IndexOp;
use rand::{RngExt, SeedableRng};
use rgbs_kernels::{Conv, Engine, Routine, mish};

use crate::error::{check_values, finite, finite_values};
use crate::layers::row;
use crate::sampler::{Schedule, Step};
use crate::unet::{Film, Unet};
use crate::{Result, Sampler, Sampling, Shape};

pub struct Denoiser {
    unet: Unet<Conv>,
    shape: Shape,
    schedule: Schedule,
    sampling: Sampling,
    steps: Vec<(Step, Film)>,
    routine: Routine,
}

impl Denoiser {
    pub fn new(unet: Unet<Conv>, shape: &Shape, schedule: &Schedule, sampling: Sampling) -> Result<Self> {
        let mut denoiser = Self {
            unet,
            shape: shape.clone(),
            schedule: schedule.clone(),
            sampling,
            steps: Vec::new(),
            routine: Routine::default(),
        };
        denoiser.sample_with(sampling)?;
        Ok(denoiser)
    }

    pub fn sample_with(&mut self, sampling: Sampling) -> Result<()> {
        let steps = self.schedule.steps(sampling.sampler, sampling.steps)?;
        let with_film = |step: Step| self.unet.timestep_film(step.timestep).map(|film| (step, film));
        self.steps = steps.into_iter().map(with_film).collect::<Result<_, _>>()?;
        (self.sampling, self.routine) = (sampling, Routine::default());
        Ok(())
    }

    pub fn sampling(&self) -> Sampling {
        self.sampling
    }

    pub fn plan_bytes(&self) -> usize {
        let Sampling { steps, deep_every, .. } = self.sampling;
        self.unet.plan_bytes(steps, steps.div_ceil(deep_every.get()))
    }

    pub fn check_noise(&self, noise: &[f32], step_noise: &[f32]) -> Result<()> {
        check_values("the noise", noise, self.length())?;
        if self.sampling.sampler == Sampler::Ddpm {
            check_values("the step noise", step_noise, self.steps.len() * self.length())?;
        }
        Ok(())
    }

    /// The normalised rows from the present one on.
    pub fn denoise(&mut self, engine: &Engine, history: &[f32], noise: impl FnMut() -> f32) -> Result<Vec<f32>> {
        let noises = 1 + self.steps.iter().filter(|(step, _)| step.is_noisy()).count();
        let noise = std::iter::repeat_with(noise).take(noises * self.length());
        let input: Vec<_> = history.iter().copied().map(mish).chain(noise).collect();
        let Self { unet, shape, sampling, steps, routine, .. } = self;
        let plan = routine.run(engine, &input, |input| {
            let observations = unet.observation_film(&input.i(..history.len())?.reshape((1, 1, 1, ()))?)?;
            let noise = input.i(history.len()..)?.reshape((noises, 1, 1, shape.horizon, shape.action_dim))?;
            // The first step ignores the estimate, and the noisy steps come first.
            let (mut plan, mut estimate, mut deep) = (noise.get(0)?, noise.get(0)?, None);
            for (index, (step, timestep)) in steps.iter().enumerate() {
                deep.take_if(|_| index % sampling.deep_every == 0);
                let output = unet.forward(engine, plan.clone(), timestep, &observations, &mut deep)?;
                let noise = noise.get(if step.is_noisy() { 1 + index } else { 0 })?;
                [plan, estimate] = engine.blend(step.blend(), [&plan, &estimate, &output, &noise])?;
            }
            Ok(plan)
        });
        Ok(finite(plan?)?.split_off((shape.history - 1) * shape.action_dim))
    }

    /// What the U-Net makes of fixed noise at its first and last steps.
    pub fn outputs(&self, engine: &Engine, history: &[f32]) -> Result<Vec<Vec<f32>>> {
        let observations = self.unet.observation_film(&row(history.iter().copied().map(mish), engine.device())?)?;
        let noise = row(std::iter::repeat_with(normal(0)).take(self.length()), engine.device())?;
        let noise = noise.reshape((1, 1, self.shape.horizon, ()))?;
        let predict =
            |timestep| finite_values(self.unet.forward(engine, noise.clone(), timestep, &observations, &mut None)?);
        self.steps.first().into_iter().chain(self.steps.last()).map(|(_, timestep)| predict(timestep)).collect()
    }

    fn length(&self) -> usize {
        self.shape.horizon * self.shape.action_dim
    }
}

pub fn normal(seed: u64) -> impl FnMut() -> f32 {
    let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
    move || random.sample(rand_distr::StandardNormal)
}
