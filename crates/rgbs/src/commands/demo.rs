//! `rgbs demo`

use std::path::PathBuf;

use miette::Result;
use rgbs_pipeline::Summary;
use serde::Serialize;

use crate::demo::{Demo, Outcome};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "NAME", default_value = crate::builtin::TASK, value_parser = [crate::builtin::TASK])]
    pub task: String,
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    pub episodes: u64,
    /// The first episode's seed; each later one takes the next
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
    /// Use a simulated clock: as fast as the machine can, and the same result every time
    #[arg(long)]
    pub fast: bool,
    /// Put the scripted demonstrator in the policy's place, and disturb it
    #[arg(long)]
    pub expert: bool,
    /// Run this policy folder instead of the built-in policy
    #[arg(long, value_name = "DIR", conflicts_with = "expert")]
    pub policy: Option<PathBuf>,
    /// Black out both cameras, leaving the policy only touch and joints
    #[arg(long)]
    pub blind: bool,
    /// Save each episode in this folder
    #[arg(long, value_name = "DIR")]
    pub record: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    episodes: u64,
    successes: usize,
    outcomes: Vec<Outcome>,
    stages: Vec<Summary>,
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    let mut demo = Demo::new(args)?;
    let mut outcomes = Vec::new();
    for episode in 0..args.episodes {
        let outcome = demo.episode(args.seed.wrapping_add(episode))?;
        eprintln!("episode {} of {}: {outcome}", episode + 1, args.episodes);
        outcomes.push(outcome);
    }
    let successes = outcomes.iter().filter(|outcome| outcome.score.success).count();
    let report = Report { episodes: args.episodes, successes, outcomes, stages: demo.timings.summary() };

    let mut text = format!("{successes} of {} episodes succeeded\n\n", args.episodes);
    text += "stage          runs   p50 ms   p99 ms   max ms\n";
    for Summary { stage, count, p50_ms, p99_ms, max_ms } in &report.stages {
        let stage = format!("{stage:?}").to_lowercase();
        text += &format!("{stage:<10} {count:>8} {p50_ms:>8.3} {p99_ms:>8.3} {max_ms:>8.3}\n");
    }
    crate::output::print(json, &report, &text);
    Ok(())
}
