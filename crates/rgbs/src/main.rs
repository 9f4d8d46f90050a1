//! The `rgbs` command line.

mod commands;
mod output;

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Serve a simulated rig to a daemon or a vendor's client
    Sim(commands::sim::Args),
    /// Write a commented rig, calibration and task to fill in
    Init(commands::init::Args),
    /// Find cameras, motors and tactile boards; nothing moves
    Devices(commands::devices::Args),
    /// Check this machine and a rig, and say how to fix what is wrong; nothing moves
    Doctor(commands::doctor::Args),
    /// Connect to a rig and take commands on the socket that RGBS_SOCKET names
    Daemon {
        #[arg(long, value_name = "FILE")]
        rig: PathBuf,
        /// Do not count on real-time priority: hardware may pause, and an emulated rig gets longer deadlines
        #[arg(long)]
        without_real_time: bool,
    },
    #[command(flatten)]
    Operate(commands::operate::Command),
    /// Let a headset, gloves or another device steer the robot, until this command ends
    Teleop(commands::teleop::Args),
    /// List, check or switch tasks
    #[command(subcommand)]
    Task(commands::task::Command),
    /// Check the hand, map touch, and measure the cameras' poses and the devices' delays
    #[command(subcommand)]
    Calibrate(commands::calibrate::Command),
    /// Draw one saliency map from joints and forces
    Saliency(commands::saliency::Args),
    /// Run, time or import a checkpoint
    #[command(subcommand)]
    Policy(commands::policy::Command),
    /// Record takes of teleoperation, or of the policy's runs
    Record(commands::record::Args),
    /// Run a policy on recorded observations, and compare its actions; nothing moves
    Replay(commands::replay::Args),
    /// Turn recordings into a LeRobot dataset
    Export(commands::export::Args),
    /// Compare policies in blinded trials, on the rig or in the simulator
    #[command(subcommand)]
    Eval(commands::eval::Command),
    /// Write man pages and shell completions
    Manual(commands::manual::Args),
}

fn main() -> miette::Result<()> {
    // Wrapping would break paths and commands that the reader wants to copy.
    miette::set_hook(Box::new(|_| Box::new(miette::MietteHandlerOpts::new().wrap_lines(false).build())))?;
    let Cli { json, command } = Cli::parse();
    match command {
        Command::Demo(args) => commands::demo::run(&args, json),
        Command::Sim(args) => commands::sim::run(&args),
        Command::Init(args) => commands::init::run(&args, json),
        Command::Devices(args) => commands::devices::run(&args, json),
        Command::Doctor(args) => commands::doctor::run(&args, json),
        Command::Daemon { rig, without_real_time } => rgbs::daemon::run(&rig, without_real_time),
        Command::Operate(command) => commands::operate::run(&command, json),
        Command::Teleop(args) => commands::teleop::run(&args, json),
        Command::Task(command) => commands::task::run(command, json),
        Command::Calibrate(command) => commands::calibrate::run(command, json),
        Command::Saliency(args) => commands::saliency::run(&args, json),
        Command::Policy(command) => commands::policy::run(command, json),
        Command::Record(args) => commands::record::run(&args, json),
        Command::Replay(args) => commands::replay::run(&args, json),
        Command::Eval(command) => commands::eval::run(command, json),
        Command::Manual(args) => commands::manual::run(&args, Cli::command()),
        Command::Export(args) => commands::export::run(&args, json),
    }
}
