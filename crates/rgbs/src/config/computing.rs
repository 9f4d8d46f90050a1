//! How a policy's plans are computed: the same settings as a task's keys and as a command's options.

use std::num::NonZeroUsize;
use std::path::Path;

use miette::{IntoDiagnostic, Result, WrapErr};
use rgbs_policy::{Backend, Options, Precision, Sampler, Sampling};
use toml_edit::{DocumentMut, Value};

use super::{File, from_disk, replace};

#[derive(Clone, Copy, Debug, Default, clap::Args)]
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
    let unusable = || format!("cannot update {}", path.display());
    // A link is followed, not replaced.
    let file = File::read(from_disk, &path.canonicalize().into_diagnostic().wrap_err_with(unusable)?)?;
    let mut document: DocumentMut = file.text.parse().into_diagnostic().wrap_err_with(unusable)?;
    let values = sampling.into_iter().flat_map(|Sampling { sampler, steps, deep_every }| {
        [
            ("sampler", Value::from(sampler.to_string())),
            ("steps", (steps as i64).into()),
            ("deep_every", (deep_every.get() as i64).into()),
        ]
    });
    for (key, mut value) in values.chain([("precision", precision.to_string().into())]) {
        if let Some(old) = document.get(key).and_then(|item| item.as_value()) {
            *value.decor_mut() = old.decor().clone();
        }
        document[key] = value.into();
    }
    replace(&file.path, document.to_string().as_bytes())
}
