//! `rgbs policy`: run, time, prepare and tune a checkpoint, without a daemon.

mod bench;
mod import;
mod infer;
mod tune;

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, WrapErr};
use rgbs::config::Computing;
use rgbs_policy::{Checkpoint, Isa, Options, Policy};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the manifest that a stock LeRobot checkpoint needs to drive a robot
    Import(import::Args),
    /// Compute one chunk of actions from observations in a safetensors file
    Infer(infer::Args),
    /// Time a policy on made-up observations
    Bench(bench::Args),
    /// Try faster, lossy plans on a recording, and write the fastest within a tolerance into a task
    Tune(tune::Args),
}

pub fn run(command: Command, json: bool) -> miette::Result<()> {
    match command {
        Command::Import(args) => import::run(args, json),
        Command::Infer(args) => infer::run(args, json),
        Command::Bench(args) => bench::run(args, json),
        Command::Tune(args) => tune::run(args, json),
    }
}

/// A checkpoint, and how to run it.
#[derive(clap::Args)]
struct Setup {
    /// The policy folder, such as LeRobot's checkpoints/last/pretrained_model
    #[arg(value_name = "CKPT")]
    checkpoint: PathBuf,
    #[command(flatten)]
    computing: Computing,
    /// Results do not depend on this [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Keep the kernels to this one, such as avx2 [default: the widest that the CPU has]
    #[arg(long, value_name = "NAME", value_parser = instruction_set)]
    instruction_set: Option<Isa>,
}

fn instruction_set(name: &str) -> Result<Isa, String> {
    let available = Isa::available();
    let names: Vec<_> = available.iter().map(|isa| isa.name()).collect();
    available
        .into_iter()
        .find(|isa| isa.name() == name)
        .ok_or(format!("expected one of this CPU's: {}", names.join(", ")))
}

impl Setup {
    fn options(&self) -> Options {
        let (usual, instruction_set) = (Options::default(), self.instruction_set);
        self.computing.over(Options { threads: self.threads.unwrap_or(usual.threads), instruction_set, ..usual })
    }

    fn open(&self) -> miette::Result<Checkpoint> {
        usable(&self.checkpoint, Checkpoint::open_without_manifest(&self.checkpoint))
    }

    fn load(&self, checkpoint: &Checkpoint) -> miette::Result<Policy> {
        usable(&self.checkpoint, Policy::new(checkpoint, self.options()))
    }
}

fn usable<T>(folder: &Path, result: rgbs_policy::Result<T>) -> miette::Result<T> {
    result.into_diagnostic().wrap_err_with(|| format!("cannot use the policy in {}", folder.display()))
}
