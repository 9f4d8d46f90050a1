//! DDPM and DDIM as diffusers runs them for LeRobot. The arithmetic is f32 in the same order, because the first and
//! last steps divide by numbers near zero.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::config::{require, within};
use crate::{PolicyError, Result};

/// Ten times the most in use.
const MAX_TIMESTEPS: usize = 10_000;
const COSINE_OFFSET: f64 = 0.008;
const MAX_BETA: f64 = 0.999;
const MIN_VARIANCE: f32 = 1e-20;

/// Both are trained alike, so a checkpoint can use either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampler {
    /// Adds fresh noise at every step.
    #[serde(alias = "DDPM")]
    Ddpm,
    #[serde(alias = "DDIM")]
    Ddim,
}

impl FromStr for Sampler {
    type Err = PolicyError;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "ddpm" => Ok(Self::Ddpm),
            "ddim" => Ok(Self::Ddim),
            _ => Err(PolicyError::input("the sampler", format!("{name:?}"), "ddpm or ddim")),
        }
    }
}

impl std::fmt::Display for Sampler {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if *self == Self::Ddpm { "ddpm" } else { "ddim" })
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Betas {
    Linear,
    ScaledLinear,
    SquaredcosCapV2,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Prediction {
    Epsilon,
    Sample,
}

/// The scheduler's keys in `config.json`.
#[derive(Clone, Debug, Deserialize)]
pub struct Schedule {
    pub noise_scheduler_type: Sampler,
    num_train_timesteps: usize,
    num_inference_steps: Option<usize>,
    beta_schedule: Betas,
    beta_start: f64,
    beta_end: f64,
    prediction_type: Prediction,
    clip_sample: bool,
    clip_sample_range: f32,
}

/// One denoising step.
pub struct Step {
    pub timestep: usize,
    sampler: Sampler,
    prediction: Prediction,
    clip: f32,
    /// The share of signal in the variance, before and after the step.
    alpha: f32,
    next_alpha: f32,
}

impl Schedule {
    pub fn check(&self) -> Result<()> {
        within("num_train_timesteps", self.num_train_timesteps, MAX_TIMESTEPS)?;
        within("num_inference_steps", self.num_inference_steps.unwrap_or(1), self.num_train_timesteps)?;
        let range = self.clip_sample_range;
        require(!self.clip_sample || range > 0.0, "clip_sample_range", range, "a positive number")?;
        let usable = self.alphas().iter().all(|&alpha| 0.0 < alpha && alpha < 1.0);
        let expected = "small positive numbers, which leave some signal and some noise at every timestep";
        require(usable, "beta_start, beta_end", [self.beta_start, self.beta_end], expected)
    }

    /// `None` takes the checkpoint's own count.
    pub fn steps(&self, sampler: Sampler, count: Option<usize>) -> Result<Vec<Step>> {
        let total = self.num_train_timesteps;
        let count = count.or(self.num_inference_steps).unwrap_or(total);
        if !(1..=total).contains(&count) {
            return Err(PolicyError::input(
                "the number of steps",
                count,
                format!("1 to {total}, as the policy was trained"),
            ));
        }
        let (alphas, stride) = (self.alphas(), total / count);
        let step = |index: usize| Step {
            timestep: index * stride,
            sampler,
            prediction: self.prediction_type,
            clip: if self.clip_sample { self.clip_sample_range } else { f32::INFINITY },
            alpha: alphas[index * stride],
            next_alpha: index.checked_sub(1).map_or(1.0, |next| alphas[next * stride]),
        };
        Ok((0..count).rev().map(step).collect())
    }

    fn alphas(&self) -> Vec<f32> {
        let total = self.num_train_timesteps as f64;
        let between = |from: f64, to: f64, t: f64| (from + (to - from) * t / (total - 1.0).max(1.0)) as f32;
        let cosine =
            |t: f64| ((t / total + COSINE_OFFSET) / (1.0 + COSINE_OFFSET) * std::f64::consts::FRAC_PI_2).cos().powi(2);
        let beta = |t: f64| match self.beta_schedule {
            Betas::Linear => between(self.beta_start, self.beta_end, t),
            Betas::ScaledLinear => between(self.beta_start.sqrt(), self.beta_end.sqrt(), t).powi(2),
            Betas::SquaredcosCapV2 => (1.0 - cosine(t + 1.0) / cosine(t)).min(MAX_BETA) as f32,
        };
        // PyTorch keeps the running product in f64 and rounds each result.
        let mut product = 1.0;
        let multiply = |t| {
            product *= f64::from(1.0 - beta(t as f64));
            product as f32
        };
        (0..self.num_train_timesteps).map(multiply).collect()
    }
}

impl Step {
    /// Moves `plan` on by the network's `output` for it. Only DDPM calls `noise`, once for each value.
    pub fn apply(&self, plan: &mut [f32], output: &[f32], mut noise: impl FnMut() -> f32) {
        let Self { alpha, next_alpha, .. } = *self;
        let (signal, spread) = (alpha.sqrt(), (1.0 - alpha).sqrt());
        let beta = 1.0 - alpha / next_alpha;
        let from_clean = next_alpha.sqrt() * beta / (1.0 - alpha);
        let from_noisy = (alpha / next_alpha).sqrt() * (1.0 - next_alpha) / (1.0 - alpha);
        let deviation = ((1.0 - next_alpha) / (1.0 - alpha) * beta).max(MIN_VARIANCE).sqrt();
        for (value, &output) in plan.iter_mut().zip(output) {
            let (clean, epsilon) = match self.prediction {
                Prediction::Epsilon => ((*value - spread * output) / signal, output),
                Prediction::Sample => (output, (*value - signal * output) / spread),
            };
            // Epsilon is not worked out again after this.
            let clean = clean.clamp(-self.clip, self.clip);
            *value = match self.sampler {
                Sampler::Ddim => next_alpha.sqrt() * clean + (1.0 - next_alpha).sqrt() * epsilon,
                Sampler::Ddpm if self.timestep == 0 => from_clean * clean + from_noisy * *value,
                Sampler::Ddpm => from_clean * clean + from_noisy * *value + deviation * noise(),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn cosine(prediction_type: Prediction, clip_sample: bool) -> Schedule {
        Schedule {
            noise_scheduler_type: Sampler::Ddpm,
            num_train_timesteps: 100,
            num_inference_steps: None,
            beta_schedule: Betas::SquaredcosCapV2,
            beta_start: 1e-4,
            beta_end: 0.02,
            prediction_type,
            clip_sample,
            clip_sample_range: 1.0,
        }
    }

    #[test]
    fn the_cosine_schedule_has_the_values_of_diffusers() {
        let alphas = cosine(Prediction::Epsilon, true).alphas();
        for (t, expected) in [(0, 0.999_368_7), (50, 0.478_264_6), (90, 0.019_544_38), (99, 2.428_57e-7)] {
            assert!((alphas[t] / expected - 1.0).abs() < 2e-5, "{t}: {}", alphas[t]);
        }
    }

    #[test]
    fn timesteps_are_spaced_from_zero() {
        let schedule = cosine(Prediction::Epsilon, true);
        let timesteps =
            |count| schedule.steps(Sampler::Ddim, count).unwrap().iter().map(|s| s.timestep).collect::<Vec<_>>();
        assert_eq!(timesteps(Some(10)), [90, 80, 70, 60, 50, 40, 30, 20, 10, 0]);
        assert_eq!(timesteps(Some(3)), [66, 33, 0]);
        assert_eq!(timesteps(Some(51))[0], 50);
        assert_eq!(timesteps(None).len(), 100);
        assert!(schedule.steps(Sampler::Ddim, Some(0)).is_err() && schedule.steps(Sampler::Ddim, Some(101)).is_err());
    }

    /// For normal data the best denoiser is known, and sampling with it must give that distribution back.
    #[test]
    fn an_exact_denoiser_recovers_its_distribution() {
        let (mean, deviation, count) = (0.4_f32, 0.5_f32, 20_000);
        let mut random = rand_pcg::Pcg64::seed_from_u64(1);
        let mut normal = || random.sample::<f32, _>(rand_distr::StandardNormal);
        for sampler in [Sampler::Ddpm, Sampler::Ddim] {
            for prediction in [Prediction::Epsilon, Prediction::Sample] {
                let mut plan: Vec<_> = (0..count).map(|_| normal()).collect();
                for step in cosine(prediction, false).steps(sampler, None).unwrap() {
                    let (signal, noise) = (step.alpha.sqrt(), 1.0 - step.alpha);
                    let denoise = |x: &f32| {
                        let surprise = (x - signal * mean) / (step.alpha * deviation.powi(2) + noise);
                        match prediction {
                            Prediction::Epsilon => noise.sqrt() * surprise,
                            Prediction::Sample => mean + signal * deviation.powi(2) * surprise,
                        }
                    };
                    let output: Vec<_> = plan.iter().map(denoise).collect();
                    step.apply(&mut plan, &output, &mut normal);
                }
                let found_mean = plan.iter().sum::<f32>() / count as f32;
                let found = (plan.iter().map(|x| (x - found_mean).powi(2)).sum::<f32>() / count as f32).sqrt();
                assert!((found_mean - mean).abs() < 0.02 && (found - deviation).abs() < 0.03, "{found_mean} {found}");
            }
        }
    }

    #[test]
    fn clipping_bounds_the_result() {
        for sampler in [Sampler::Ddpm, Sampler::Ddim] {
            let mut plan = [0.0; 3];
            for step in cosine(Prediction::Sample, true).steps(sampler, Some(4)).unwrap() {
                step.apply(&mut plan, &[-7.0, 0.25, 7.0], || 1.0);
            }
            assert_eq!(plan, [-1.0, 0.25, 1.0]);
        }
    }
}
