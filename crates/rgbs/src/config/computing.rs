//! How a policy's plans are computed: the same settings as a task's keys and as a command's options.

use std::num::NonZeroUsize;
use std::path::Path;

use miette::Result;
use rgbs_camera::edit::set;
use rgbs_policy::{Backend, Options, Precision, Sampler, Sampling};

use super::edit;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args)]
pub struct Computing {
    /// ddpm, ddim, or dpm: a second-order solver for few steps [default: the task's, else the checkpoint's]
    #[arg(long)]
    pub sampler: Option<Sampler>,
    /// Denoising steps [default: the task's, else the checkpoint's]
    #[arg(long, value_name = "N")]
    pub steps: Option<usize>,
    /// Run the U-Net's deep levels only on every Nth step, which is lossy [default: the task's, else 1]
    #[arg(long, value_name = "N")]
    pub deep_every: Option<NonZeroUsize>,
    /// f32, or the faster and lossy bf16 or int8 [default: the task's, else f32]
    #[arg(long)]
    pub precision: Option<Precision>,
    /// cpu, cuda, or plain: stock Candle operations on the CPU [default: the task's, else cpu]
    #[arg(long)]
    pub device: Option<Backend>,
}

impl Computing {
    /// `options` with whichever settings these have.
    pub fn over(&self, options: Options) -> Options {
        Options {
            sampler: self.sampler.or(options.sampler),
            steps: self.steps.or(options.steps),
            deep_every: self.deep_every.unwrap_or(options.deep_every),
            precision: self.precision.unwrap_or(options.precision),
            device: self.device.unwrap_or(options.device),
            ..options
        }
    }
}

/// Sets a task file's precision and any sampling, and keeps the rest as it is now, comments included.
pub fn write_plan(path: &Path, sampling: Option<Sampling>, precision: Precision) -> Result<()> {
    edit(path, |task| {
        let task = task.as_table_mut();
        if let Some(Sampling { sampler, steps, deep_every }) = sampling {
            set(task, "sampler", sampler.to_string());
            set(task, "steps", steps as i64);
            set(task, "deep_every", deep_every.get() as i64);
        }
        set(task, "precision", precision.to_string());
    })
}
