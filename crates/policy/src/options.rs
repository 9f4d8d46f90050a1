//! How a checkpoint is run.

use std::num::NonZeroUsize;

use rgbs_kernels::{Backend, Engine, Isa, Precision};
use serde::{Deserialize, Serialize};

use crate::layers::Layer;
use crate::sampler::USUAL_STEPS;
use crate::{Checkpoint, PolicyError, Result, Sampler, Sampling};

const MAX_THREADS: usize = 256;
/// A narrower layer takes or gives the joints or the pixels themselves, and has few weights to save.
const MIN_ROUNDED_WIDTH: usize = 32;

/// With the checkpoint, the observations and a seed, these decide every bit of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// `None` takes the checkpoint's own. Only Diffusion Policy heeds this and the next two.
    pub sampler: Option<Sampler>,
    /// Denoising steps. `None` takes the checkpoint's own.
    pub steps: Option<usize>,
    /// The U-Net's deep levels run on every so many steps, and their output is used again on those between.
    pub deep_every: NonZeroUsize,
    pub precision: Precision,
    pub device: Backend,
    /// The calling thread is one of them. Results do not depend on it.
    pub threads: usize,
    /// `None` takes the widest that the CPU has.
    #[serde(skip)]
    pub instruction_set: Option<Isa>,
}

impl Default for Options {
    /// The checkpoint's own sampling, in f32, on every core.
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            sampler: None,
            steps: None,
            deep_every: NonZeroUsize::MIN,
            precision: Precision::F32,
            device: Backend::Cpu,
            threads: cores.min(MAX_THREADS),
            instruction_set: None,
        }
    }
}

impl Options {
    /// The plan that these options stand in for: f32 on the CPU, and ten whole DDIM steps or as many more as these
    /// take. DDPM's noise allows no comparison with another sampler or count, so it keeps its own.
    pub fn exact(&self, checkpoint: &Checkpoint) -> Self {
        let exact = Self { threads: self.threads, ..Self::default() };
        let Some(schedule) = checkpoint.config.schedule() else { return exact };
        let Sampling { sampler, steps, .. } = schedule.resolve(self);
        let (sampler, steps) = match sampler {
            Sampler::Ddpm => (sampler, steps),
            _ => (Sampler::Ddim, steps.max(USUAL_STEPS).min(schedule.num_train_timesteps)),
        };
        Self { sampler: Some(sampler), steps: Some(steps), ..exact }
    }

    /// Whether plans differ from those of [`exact`](Self::exact) by more than f32's rounding.
    pub fn is_lossy(&self, checkpoint: &Checkpoint) -> bool {
        let sampling = |options: &Self| checkpoint.config.schedule().map(|schedule| schedule.resolve(options));
        self.precision != Precision::F32 || sampling(self) != sampling(&self.exact(checkpoint))
    }

    pub(crate) fn engine(&self) -> Result<Engine> {
        if !(1..=MAX_THREADS).contains(&self.threads) {
            return Err(PolicyError::input("the number of threads", self.threads, format!("1 to {MAX_THREADS}")));
        }
        Ok(match (self.device, self.instruction_set) {
            (Backend::Cpu, Some(isa)) => Engine::new(isa, self.threads)?,
            (device, _) => Engine::open(device, self.threads)?,
        })
    }

    /// The conditioning is read once a plan or once at load, and every step inherits its error, so it stays finer.
    /// So do the other heads' layers that take or give the joints, and the fusions', which are small.
    pub(crate) fn precision_of(&self, layer: &Layer) -> Precision {
        let (inputs, outputs) = layer.inputs_and_outputs();
        let is_among = |names: &[&str]| names.iter().any(|name| layer.name().contains(name));
        match self.precision {
            _ if inputs.min(outputs) < MIN_ROUNDED_WIDTH
                || is_among(&["step_encoder", "action_head", "final_conv.1"]) =>
            {
                Precision::F32
            }
            Precision::Int8 if is_among(&["cond_encoder", "hidden.0", ".fusion."]) => Precision::Bf16,
            precision => precision,
        }
    }
}
