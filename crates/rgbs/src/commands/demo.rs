//! `rgbs demo`

use miette::Result;
use rgbs::demo::{Demo, Outcome, Settings};
use rgbs_pipeline::Summary;
use serde::Serialize;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    episodes: u64,
    /// The first episode's seed; each later one takes the next
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct Report {
    episodes: u64,
    successes: usize,
    outcomes: Vec<Outcome>,
    stages: Vec<Summary>,
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    let mut demo = Demo::new(&args.settings)?;
    let mut outcomes = Vec::new();
    for episode in 0..args.episodes {
        let outcome = demo.episode(args.seed.wrapping_add(episode))?;
        eprintln!("episode {} of {}: {outcome}", episode + 1, args.episodes);
        outcomes.push(outcome);
    }
    let successes = outcomes.iter().filter(|outcome| outcome.score.success).count();
    let report = Report { episodes: args.episodes, successes, outcomes, stages: demo.timings.summary() };

    let text =
        format!("{successes} of {} episodes succeeded\n\n{}", args.episodes, crate::output::stages(&report.stages));
    crate::output::print(json, &report, &text);
    Ok(())
}
