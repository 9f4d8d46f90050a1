//! `rgbs sim`

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result};
use rgbs::simulator::{Flaw, Hidden, Simulator, write_policy};
use rgbs_core::Clock;
use rgbs_sim::Scene;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the rig file, its calibration and a task; files that are there already are kept
    #[arg(long)]
    dir: PathBuf,
    /// Hide these faults for `rgbs calibrate` to find
    #[arg(long, value_name = "FAULTS", value_delimiter = ',')]
    hide: Vec<Flaw>,
    /// Where the cube starts, and how each hidden fault is drawn
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

/// Its one line is for programs, so it is always JSON.
pub fn run(args: &Args) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT]).into_diagnostic()?;
    let dir = std::path::absolute(&args.dir).into_diagnostic()?;
    let hidden = Hidden::new(&args.hide, args.seed)?;
    let simulator = Simulator::start_hiding(&hidden, &dir, &Scene::new(args.seed), &Clock::start(), false)?;
    write_policy(&dir)?;
    crate::output::print(true, &simulator.ready()?, "");
    signals.forever().next();
    Ok(())
}
