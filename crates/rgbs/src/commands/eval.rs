//! `rgbs eval`

use std::path::PathBuf;

use miette::{Result, bail};
use rgbs::config::Computing;
use rgbs::eval::{Journal, PlanFile, in_the_simulator, on_the_rig};
use rgbs_study::{Entry, Place};
use serde_json::json;

use crate::output::print;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a plan's trials on the daemon's rig, or resume them
    Run {
        plan: PathBuf,
        /// The folder for the log and the report
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Use the simulator, on a simulated clock, in place of the daemon
        #[arg(long)]
        sim: bool,
        /// How many simulated trials run at once [default: one on each core]
        #[arg(long, value_name = "N", requires = "sim", value_parser = clap::value_parser!(u16).range(1..=256))]
        jobs: Option<u16>,
        /// Run at most this many trials now
        #[arg(long, value_name = "N")]
        trials: Option<usize>,
        #[command(flatten)]
        computing: Computing,
    },
    /// Write and show the report of the trials so far
    Report {
        dir: PathBuf,
        /// Do so although a rig's trials are still due; the report will say so
        #[arg(long)]
        unblind: bool,
    },
    /// Strike out a trial's mark; it stays in the report, and the next run repeats the trial
    Void {
        dir: PathBuf,
        trial: usize,
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
}

pub fn run(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Run { plan, out, sim, jobs, trials, computing } => {
            let most = trials.unwrap_or(usize::MAX);
            let jobs = jobs.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
            let journal = if sim {
                in_the_simulator(&PlanFile::load(&plan, Place::Simulator)?, &out, computing, jobs, most)?
            } else if computing != Computing::default() {
                bail!("on a rig the task file says how policies are computed; set those keys there, or add --sim");
            } else {
                on_the_rig(&PlanFile::load(&plan, Place::Rig)?, &out, most)?
            };
            conclude(journal, json)
        }
        Command::Report { dir, unblind } => {
            let journal = Journal::open(&dir)?;
            if journal.log.is_blind() && !unblind {
                let due = journal.log.due().count();
                bail!(
                    "{due} trials are still due, and results would tell the operator which policy ran; finish them, or give --unblind"
                );
            }
            report(journal, json)
        }
        Command::Void { dir, trial, reason } => {
            let mut journal = Journal::open(&dir)?;
            journal.add(&Entry::Voided { trial, reason })?;
            conclude(journal, json)
        }
    }
}

/// With the report, unless that would unblind the operator.
fn conclude(journal: Journal, json: bool) -> Result<()> {
    if !journal.log.is_blind() {
        return report(journal, json);
    }
    let (done, planned) = (journal.log.done(), journal.log.header.order.len());
    let text = format!("{done} of {planned} trials are marked; `rgbs eval run` goes on from here");
    print(json, &json!({ "done": done, "planned": planned }), &text);
    Ok(())
}

fn report(mut journal: Journal, json: bool) -> Result<()> {
    // Even after the last trial: one that is voided and repeated later is no longer blind.
    if journal.log.header.place == Place::Rig && !journal.log.was_seen() {
        journal.add(&Entry::Unblinded)?;
    }
    let report = journal.report()?;
    print(json, &report, &report.text());
    Ok(())
}
