//! Diffusion Policy's head: the U-Net, and the steps that lead from noise to a plan.

use candle_core::Tensor;
use rand::{RngExt, SeedableRng};
use rgbs_kernels::Conv;

use crate::error::{check_values, finite_values};
use crate::sampler::{Schedule, Step};
use crate::unet::{Film, Unet};
use crate::{Result, Sampler, Sampling, Shape};

pub struct Denoiser {
    unet: Unet<Conv>,
    shape: Shape,
    schedule: Schedule,
    sampling: Sampling,
    steps: Vec<(Step, Film)>,
}

impl Denoiser {
    pub fn new(unet: Unet<Conv>, shape: &Shape, schedule: &Schedule, sampling: Sampling) -> Result<Self> {
        let mut denoiser = Self { unet, shape: shape.clone(), schedule: schedule.clone(), sampling, steps: Vec::new() };
        denoiser.sample_with(sampling)?;
        Ok(denoiser)
    }

    pub fn sample_with(&mut self, sampling: Sampling) -> Result<()> {
        let steps = self.schedule.steps(sampling.sampler, sampling.steps)?;
        let with_film = |step: Step| self.unet.timestep_film(step.timestep).map(|film| (step, film));
        self.steps = steps.into_iter().map(with_film).collect::<Result<_, _>>()?;
        self.sampling = sampling;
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
    pub fn denoise(&self, history: &[f32], mut noise: impl FnMut() -> f32) -> Result<Vec<f32>> {
        let observations = self.unet.observation_film(history.iter().copied())?;
        let mut plan: Vec<_> = std::iter::repeat_with(&mut noise).take(self.length()).collect();
        let (mut estimate, mut deep) = (vec![0.0; plan.len()], None);
        for (index, (step, timestep)) in self.steps.iter().enumerate() {
            deep.take_if(|_| index % self.sampling.deep_every == 0);
            let output = self.predict(&plan, timestep, &observations, &mut deep)?;
            step.apply(&mut plan, &mut estimate, &output, &mut noise);
        }
        Ok(plan.split_off((self.shape.history - 1) * self.shape.action_dim))
    }

    /// What the U-Net makes of fixed noise at its first and last steps.
    pub fn outputs(&self, history: &[f32]) -> Result<Vec<Vec<f32>>> {
        let observations = self.unet.observation_film(history.iter().copied())?;
        let noise: Vec<_> = std::iter::repeat_with(normal(0)).take(self.length()).collect();
        let ends = self.steps.first().into_iter().chain(self.steps.last());
        ends.map(|(_, timestep)| self.predict(&noise, timestep, &observations, &mut None)).collect()
    }

    fn predict(
        &self,
        plan: &[f32],
        timestep: &Film,
        observations: &Film,
        deep: &mut Option<Tensor>,
    ) -> Result<Vec<f32>> {
        let input = Tensor::from_slice(plan, (1, 1, self.shape.horizon, self.shape.action_dim), self.unet.device())?;
        finite_values(self.unet.forward(input, timestep, observations, deep)?)
    }

    fn length(&self) -> usize {
        self.shape.horizon * self.shape.action_dim
    }
}

pub fn normal(seed: u64) -> impl FnMut() -> f32 {
    let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
    move || random.sample(rand_distr::StandardNormal)
}
