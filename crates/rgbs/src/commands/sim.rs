//! `rgbs sim`

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result};
use rgbs::builtin;
use rgbs::simulator::{Flaw, Hidden, Simulator, choose_task, write_policy};
use rgbs_core::Clock;
use rgbs_sim::{Scene, TaskKind};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the rig file, its calibration and a task; files that are there already are kept
    #[arg(long)]
    dir: PathBuf,
    /// What stands on the table
    #[arg(long, value_name = "NAME", default_value = builtin::TASK, value_parser = builtin::task_parser())]
    task: TaskKind,
    /// Hide these faults for `rgbs calibrate` to find
    #[arg(long, value_name = "FAULTS", value_delimiter = ',')]
    hide: Vec<Flaw>,
    /// Where the object starts, and how each hidden fault is drawn
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

/// Its one line is for programs, so it is always JSON.
pub fn run(args: &Args) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT]).into_diagnostic()?;
    let dir = std::path::absolute(&args.dir).into_diagnostic()?;
    let hidden = Hidden::new(&args.hide, args.seed)?;
    let simulator = Simulator::start_hiding(&hidden, &dir, &Scene::of(args.task, args.seed), &Clock::start(), false)?;
    write_policy(&dir)?;
    choose_task(&simulator.rig, args.task)?;
    crate::output::print(true, &simulator.ready()?, "");
    signals.forever().next();
    Ok(())
}
