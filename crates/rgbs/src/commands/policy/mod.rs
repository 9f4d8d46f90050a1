//! `rgbs policy`: run, time and prepare a checkpoint, without a rig.

mod bench;
mod import;
mod infer;

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, WrapErr, bail};
use rgbs_policy::{Checkpoint, Options, Policy, Sampler};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the manifest that a stock LeRobot checkpoint needs to drive a robot
    Import(import::Args),
    /// Compute one chunk of actions from observations in a safetensors file
    Infer(infer::Args),
    /// Time a policy on made-up observations
    Bench(bench::Args),
}

pub fn run(command: Command, json: bool) -> miette::Result<()> {
    match command {
        Command::Import(args) => import::run(args, json),
        Command::Infer(args) => infer::run(args, json),
        Command::Bench(args) => bench::run(args, json),
    }
}

/// A checkpoint, and how to run it.
#[derive(clap::Args)]
struct Setup {
    /// The policy folder, such as LeRobot's checkpoints/last/pretrained_model
    #[arg(value_name = "CKPT")]
    checkpoint: PathBuf,
    /// ddpm or ddim [default: the checkpoint's]
    #[arg(long)]
    sampler: Option<Sampler>,
    /// Denoising steps [default: the checkpoint's]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// Only f32 is supported
    #[arg(long, default_value = "f32")]
    precision: String,
    /// Results do not depend on this [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

impl Setup {
    fn options(&self) -> Options {
        Options {
            sampler: self.sampler,
            steps: self.steps,
            threads: self.threads.unwrap_or(Options::default().threads),
        }
    }

    fn open(&self) -> miette::Result<Checkpoint> {
        if self.precision != "f32" {
            bail!("--precision is {}, expected f32: this version has no bf16 or int8 kernels", self.precision);
        }
        usable(&self.checkpoint, Checkpoint::open_without_manifest(&self.checkpoint))
    }

    fn load(&self, checkpoint: &Checkpoint) -> miette::Result<Policy> {
        usable(&self.checkpoint, Policy::new(checkpoint, self.options()))
    }
}

fn usable<T>(folder: &Path, result: rgbs_policy::Result<T>) -> miette::Result<T> {
    result.into_diagnostic().wrap_err_with(|| format!("cannot use the policy in {}", folder.display()))
}
