//! DDPM and DDIM as diffusers runs them for LeRobot, and DPM-Solver++. The arithmetic is f32 in diffusers' order,
//! because the first and last steps divide by numbers near zero.

use std::num::NonZeroUsize;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::config::{require, within};
use crate::{Options, PolicyError, Result};

/// Ten times the most in use.
const MAX_TIMESTEPS: usize = 10_000;
/// What a task takes unless it says otherwise, and what faster plans are compared with.
pub const USUAL_STEPS: usize = 10;
const COSINE_OFFSET: f64 = 0.008;
const MAX_BETA: f64 = 0.999;
const MIN_VARIANCE: f32 = 1e-20;

/// Training is the same for all, so a checkpoint can use any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampler {
    /// Adds fresh noise at every step.
    #[serde(alias = "DDPM")]
    Ddpm,
    #[serde(alias = "DDIM")]
    Ddim,
    /// DPM-Solver++ 2M (Lu et al., arXiv 2211.01095). It follows DDIM's path to second order, so in fewer steps.
    #[serde(alias = "DPM")]
    Dpm,
}

impl FromStr for Sampler {
    type Err = PolicyError;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "ddpm" => Ok(Self::Ddpm),
            "ddim" => Ok(Self::Ddim),
            "dpm" => Ok(Self::Dpm),
            _ => Err(PolicyError::input("the sampler", format!("{name:?}"), "ddpm, ddim or dpm")),
        }
    }
}

impl std::fmt::Display for Sampler {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The part of [`Options`] that a loaded policy can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Sampling {
    pub sampler: Sampler,
    pub steps: usize,
    pub deep_every: NonZeroUsize,
}

impl std::fmt::Display for Sampling {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { sampler, steps, deep_every } = *self;
        write!(f, "{steps} {sampler} step{}", if steps == 1 { "" } else { "s" })?;
        if deep_every.get() > 1 { write!(f, ", deep every {deep_every}") } else { Ok(()) }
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
    noise_scheduler_type: Sampler,
    pub num_train_timesteps: usize,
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
    /// How far the second-order solver carries on the change between its last two estimates of the clean plan.
    momentum: f32,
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

    /// What `options` leave open is the checkpoint's own.
    pub fn resolve(&self, options: &Options) -> Sampling {
        Sampling {
            sampler: options.sampler.unwrap_or(self.noise_scheduler_type),
            steps: options.steps.or(self.num_inference_steps).unwrap_or(self.num_train_timesteps),
            deep_every: options.deep_every,
        }
    }

    pub fn steps(&self, sampler: Sampler, count: usize) -> Result<Vec<Step>> {
        let total = self.num_train_timesteps;
        if !(1..=total).contains(&count) {
            return Err(PolicyError::input(
                "the number of steps",
                count,
                format!("1 to {total}, as the policy was trained"),
            ));
        }
        let alphas = self.alphas();
        let timesteps = match sampler {
            Sampler::Ddpm | Sampler::Ddim => (0..count).rev().map(|index| index * (total / count)).collect(),
            Sampler::Dpm => even_in_log_ratio(&alphas, count),
        };
        let step = |(index, &timestep): (usize, &usize)| {
            let at = |index: usize| timesteps.get(index).map(|&timestep| alphas[timestep]);
            let (before, alpha, next) = (index.checked_sub(1).and_then(at), alphas[timestep], at(index + 1));
            let ratios = before.zip(next).map(|(before, next)| [before, alpha, next].map(log_ratio));
            Step {
                timestep,
                sampler,
                prediction: self.prediction_type,
                clip: if self.clip_sample { self.clip_sample_range } else { f32::INFINITY },
                alpha,
                next_alpha: next.unwrap_or(1.0),
                momentum: ratios.map_or(0.0, |[before, now, next]| 0.5 * (next - now) / (now - before)),
            }
        };
        Ok(timesteps.iter().enumerate().map(step).collect())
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

/// The logarithm of signal over noise.
fn log_ratio(alpha: f32) -> f32 {
    0.5 * (alpha / (1.0 - alpha)).ln()
}

/// Distinct timesteps down to zero. They start where ten DDIM steps do, so that the same noise gives the same plan.
fn even_in_log_ratio(alphas: &[f32], count: usize) -> Vec<usize> {
    let first = (alphas.len() / USUAL_STEPS * (USUAL_STEPS - 1)).max(alphas.len().min(USUAL_STEPS).max(count) - 1);
    let (from, to) = (log_ratio(alphas[first]), log_ratio(alphas[0]));
    let mut timesteps = vec![first];
    for index in 1..count {
        let goal = from + (to - from) * index as f32 / (count - 1) as f32;
        let miss = |timestep: &usize| (log_ratio(alphas[*timestep]) - goal).abs();
        let free = count - 1 - index..timesteps[index - 1];
        timesteps.push(free.min_by(|a, b| miss(a).total_cmp(&miss(b))).expect("each step leaves room for the rest"));
    }
    timesteps
}

impl Step {
    /// Moves `plan` on by the network's `output` for it. `estimate` carries the clean plan from step to step.
    /// Only DDPM calls `noise`, once for each value.
    pub fn apply(&self, plan: &mut [f32], estimate: &mut [f32], output: &[f32], mut noise: impl FnMut() -> f32) {
        let Self { alpha, next_alpha, .. } = *self;
        let (signal, spread) = (alpha.sqrt(), (1.0 - alpha).sqrt());
        let beta = 1.0 - alpha / next_alpha;
        let from_clean = next_alpha.sqrt() * beta / (1.0 - alpha);
        let from_noisy = (alpha / next_alpha).sqrt() * (1.0 - next_alpha) / (1.0 - alpha);
        let deviation = ((1.0 - next_alpha) / (1.0 - alpha) * beta).max(MIN_VARIANCE).sqrt();
        for ((value, estimate), &output) in plan.iter_mut().zip(estimate).zip(output) {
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
                Sampler::Dpm => {
                    let clean = clean + self.momentum * (clean - *estimate);
                    next_alpha.sqrt() * clean + (1.0 - next_alpha).sqrt() * (*value - signal * clean) / spread
                }
            };
            *estimate = clean;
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
        assert_eq!(timesteps(10), [90, 80, 70, 60, 50, 40, 30, 20, 10, 0]);
        assert_eq!(timesteps(3), [66, 33, 0]);
        assert_eq!(timesteps(51)[0], 50);
        assert_eq!(schedule.resolve(&Options::default()).to_string(), "100 ddpm steps");
        assert!(schedule.steps(Sampler::Ddim, 0).is_err() && schedule.steps(Sampler::Ddim, 101).is_err());
    }

    #[test]
    fn the_solver_visits_distinct_timesteps_from_where_ddim_starts() {
        let timesteps = |total, count| {
            let schedule = Schedule { num_train_timesteps: total, ..cosine(Prediction::Epsilon, true) };
            schedule.steps(Sampler::Dpm, count).unwrap().iter().map(|s| s.timestep).collect::<Vec<_>>()
        };
        assert_eq!([timesteps(100, 1), timesteps(100, 2), timesteps(1000, 2)], [vec![90], vec![90, 0], vec![900, 0]]);
        for (total, count) in [1, 2, 9, 25, 100].into_iter().flat_map(|total| (1..=total).map(move |n| (total, n))) {
            let found = timesteps(total, count);
            assert!(found.len() == count && found[0] < total && found.is_sorted_by(|a, b| a > b), "{found:?}");
        }
    }

    const MEAN: f32 = 0.4;
    const DEVIATION: f32 = 0.5;

    /// For normal data the best denoiser is known.
    fn denoise_exactly(plan: &mut [f32], steps: &[Step], mut noise: impl FnMut() -> f32) {
        let mut estimate = vec![0.0; plan.len()];
        for step in steps {
            let (signal, variance) = (step.alpha.sqrt(), 1.0 - step.alpha);
            let denoise = |x: &f32| {
                let surprise = (x - signal * MEAN) / (step.alpha * DEVIATION.powi(2) + variance);
                match step.prediction {
                    Prediction::Epsilon => variance.sqrt() * surprise,
                    Prediction::Sample => MEAN + signal * DEVIATION.powi(2) * surprise,
                }
            };
            let output: Vec<_> = plan.iter().map(denoise).collect();
            step.apply(plan, &mut estimate, &output, &mut noise);
        }
    }

    #[test]
    fn an_exact_denoiser_recovers_its_distribution() {
        let count = 20_000;
        let mut random = rand_pcg::Pcg64::seed_from_u64(1);
        let mut normal = || random.sample::<f32, _>(rand_distr::StandardNormal);
        for sampler in [Sampler::Ddpm, Sampler::Ddim, Sampler::Dpm] {
            for prediction in [Prediction::Epsilon, Prediction::Sample] {
                let mut plan: Vec<_> = (0..count).map(|_| normal()).collect();
                denoise_exactly(&mut plan, &cosine(prediction, false).steps(sampler, 100).unwrap(), &mut normal);
                let mean = plan.iter().sum::<f32>() / count as f32;
                let found = (plan.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / count as f32).sqrt();
                assert!((mean - MEAN).abs() < 0.02 && (found - DEVIATION).abs() < 0.03, "{sampler}: {mean} {found}");
            }
        }
    }

    /// The exact path keeps a value's distance from the mean, in deviations.
    #[test]
    fn the_solver_is_nearer_the_exact_path_than_ddim() {
        for prediction in [Prediction::Epsilon, Prediction::Sample] {
            let error = |sampler| {
                let steps = cosine(prediction, false).steps(sampler, 10).unwrap();
                let alpha = steps[0].alpha;
                let mut plan = [alpha.sqrt() * MEAN + (alpha * DEVIATION.powi(2) + 1.0 - alpha).sqrt()];
                denoise_exactly(&mut plan, &steps, || unreachable!());
                (plan[0] - MEAN - DEVIATION).abs()
            };
            assert!(
                error(Sampler::Dpm) < error(Sampler::Ddim) / 4.0,
                "{} {}",
                error(Sampler::Dpm),
                error(Sampler::Ddim)
            );
        }
    }

    #[test]
    fn clipping_bounds_the_result() {
        for sampler in [Sampler::Ddpm, Sampler::Ddim, Sampler::Dpm] {
            let (mut plan, mut estimate) = ([0.0; 3], [0.0; 3]);
            for step in cosine(Prediction::Sample, true).steps(sampler, 4).unwrap() {
                step.apply(&mut plan, &mut estimate, &[-7.0, 0.25, 7.0], || 1.0);
            }
            assert_eq!(plan, [-1.0, 0.25, 1.0]);
        }
    }
}
