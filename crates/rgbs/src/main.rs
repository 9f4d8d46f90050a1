//! The `rgbs` command line.

mod builtin;
mod commands;
mod config;
mod demo;
mod output;
mod policy;

use clap::{Parser, Subcommand};

/// Runs RGB-S visuotactile policies on an xArm6 with a LEAP Hand.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a few episodes on a simulated rig
    Demo(commands::demo::Args),
    /// Bring in a camera's calibration
    #[command(subcommand)]
    Calibrate(commands::calibrate::Command),
    /// Draw one saliency map from joints and forces
    Saliency(commands::saliency::Args),
    /// Run, time or import a checkpoint
    #[command(subcommand)]
    Policy(commands::policy::Command),
    /// Turn recordings into a LeRobot dataset
    Export(commands::export::Args),
}

fn main() -> miette::Result<()> {
    // Wrapping would break paths and commands that the reader wants to copy.
    miette::set_hook(Box::new(|_| Box::new(miette::MietteHandlerOpts::new().wrap_lines(false).build())))?;
    let Cli { json, command } = Cli::parse();
    match command {
        Command::Demo(args) => commands::demo::run(&args, json),
        Command::Calibrate(command) => commands::calibrate::run(command, json),
        Command::Saliency(args) => commands::saliency::run(&args, json),
        Command::Policy(command) => commands::policy::run(command, json),
        Command::Export(args) => commands::export::run(&args, json),
    }
}
