//! `rgbs policy tune`.

use std::path::PathBuf;

use miette::{Result, WrapErr, miette};
use rgbs::config::{Rig, Task, from_disk, write_plan};
use rgbs::options::within;
use rgbs::rig_policy::RigPolicy;
use rgbs::tuning::{self, Comparison, Trial};
use rgbs_policy::{Backend, Checkpoint, Options, Precision, Sampler, Sampling};
use serde::Serialize;

use super::usable;

/// A sampler, its steps, and `deep_every`. Each is tried if it takes less than the exact plan does.
const SAMPLINGS: [(Sampler, usize, usize); 9] = [
    (Sampler::Dpm, 10, 1),
    (Sampler::Ddim, 10, 2),
    (Sampler::Ddim, 10, 3),
    (Sampler::Ddim, 5, 1),
    (Sampler::Dpm, 4, 1),
    (Sampler::Dpm, 4, 3),
    (Sampler::Dpm, 3, 1),
    (Sampler::Dpm, 2, 1),
    (Sampler::Dpm, 1, 1),
];
/// A small mean must not hide one large miss, so no joint may be off by more than this many tolerances.
const MAX_TOLERANCES: f64 = 10.0;
/// Times this close are a tie, which the smaller error wins.
const TIE: f64 = 1.05;

#[derive(clap::Args)]
pub struct Args {
    /// The task whose `sampler`, `steps`, `deep_every` and `precision` to set
    name: String,
    #[arg(long, value_name = "FILE")]
    rig: PathBuf,
    /// A folder of episodes of this task: demonstrations, or runs of the policy
    #[arg(long, value_name = "DIR")]
    recording: PathBuf,
    /// The joint error to allow, as a root mean square in radians. No one joint may be off by 10 times as much
    #[arg(long, value_name = "RAD", default_value_t = 0.002, value_parser = within(0.0..=0.1), allow_negative_numbers = true)]
    tolerance: f64,
    /// Moments of the recording to plan from
    #[arg(long, value_name = "N", default_value_t = 48, value_parser = clap::value_parser!(u16).range(1..=1000))]
    moments: u16,
    /// Threads to time with [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Leave the task as it is
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    /// The exact plan first.
    plans: Vec<Trial>,
    chosen: Trial,
    tolerance_rad: f64,
    moments: usize,
    /// The task file, unless this was a dry run.
    written: Option<String>,
}

/// The exact one first. A head without a sampler has only that.
fn samplings(exact: Option<Sampling>) -> Vec<Option<Sampling>> {
    let Some(exact) = exact else { return vec![None] };
    let cheaper =
        SAMPLINGS.into_iter().filter(|&(_, steps, every)| steps <= exact.steps && steps / every < exact.steps);
    let sampling =
        |(sampler, steps, every): (_, _, usize)| Some(Sampling { sampler, steps, deep_every: every.try_into().ok()? });
    [exact].into_iter().chain(cheaper.filter_map(sampling)).map(Some).collect()
}

fn is_within(trial: &Trial, tolerance: f64) -> bool {
    trial.error_rad.rms <= tolerance && trial.error_rad.max <= MAX_TOLERANCES * tolerance
}

fn choose(trials: &[Trial], tolerance: f64) -> Trial {
    let passing = || trials.iter().filter(|trial| is_within(trial, tolerance));
    let fastest_ms = passing().map(|trial| trial.warm_ms).fold(f64::INFINITY, f64::min);
    let tied = passing().filter(|trial| trial.warm_ms <= TIE * fastest_ms);
    *tied.min_by(|a, b| a.error_rad.rms.total_cmp(&b.error_rad.rms)).expect("the exact plan has no error")
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let rig = Rig::load(from_disk, &args.rig)?;
    let task = Task::load(from_disk, &rig, &args.name)?;
    let path = task.file.path.display();
    let folder =
        task.policy.as_ref().ok_or_else(|| miette!("{path} names no `policy`, expected one to tune"))?.get_ref();
    let checkpoint = usable(folder, Checkpoint::open(folder))?;
    let own = task.options(args.threads.unwrap_or(Options::default().threads));
    let exact = Options { device: own.device, ..own.exact(&checkpoint) };
    let load = |precision| {
        eprintln!("Trying {precision}.");
        let policy = RigPolicy::new(&checkpoint, Options { precision, ..exact }, &rig);
        policy.wrap_err_with(|| format!("cannot use the policy in {}", folder.display()))
    };

    let mut policy = load(Precision::F32)?;
    let moments = tuning::moments(&args.recording, &policy, args.moments.into())?;
    let (count, samplings) = (moments.len(), samplings(policy.policy.sampling()));
    let mut comparison = Comparison::new(moments);
    let mut plans = comparison.run(&mut policy, &samplings)?;
    drop(policy);
    for precision in [Precision::Bf16].into_iter().chain((exact.device == Backend::Cpu).then_some(Precision::Int8)) {
        plans.extend(comparison.run(&mut load(precision)?, &samplings)?);
    }

    let chosen = choose(&plans, args.tolerance);
    let mut text = format!("{:<36}{:>9}{:>11}{:>11}\n", "plan", "warm ms", "RMS rad", "max rad");
    for trial @ Trial { warm_ms, error_rad, .. } in &plans {
        let verdict = if is_within(trial, args.tolerance) { "" } else { "  over" };
        text += &format!("{trial:<36}{warm_ms:>9.2}{:>11.5}{:>11.5}{verdict}\n", error_rad.rms, error_rad.max);
    }
    text += &format!(
        "\nAt {count} moments, the fastest within {} rad is {chosen}: {:.1} times as fast as {}.\n",
        args.tolerance,
        plans[0].warm_ms / chosen.warm_ms,
        plans[0]
    );
    if samplings[0].is_some_and(|exact| exact.sampler == Sampler::Ddpm) {
        text += "DDPM's noise counts as an error of every other sampler. Set `sampler = \"ddim\"` to compare those.\n";
    }
    let written = (!args.dry_run).then(|| write_plan(&task.file.path, chosen.sampling, chosen.precision));
    let is_written = matches!(written, Some(Ok(())));
    if is_written {
        text += &format!("Wrote it to {path}. A running daemon takes it up at the next `rgbs task switch`.");
    }
    // The figures are worth having even if the file cannot be written.
    let (tolerance_rad, file) = (args.tolerance, is_written.then(|| path.to_string()));
    crate::output::print(json, &Report { plans, chosen, tolerance_rad, moments: count, written: file }, &text);
    written.unwrap_or(Ok(()))
}

#[cfg(test)]
mod tests {
    use rgbs_policy::Difference;

    use super::*;

    #[test]
    fn the_fastest_within_the_tolerance_is_chosen_and_a_tie_goes_to_the_smaller_error() {
        let trial = |(steps, warm_ms, rms, max)| {
            let mut error_rad = Difference::default();
            (error_rad.rms, error_rad.max) = (rms, max);
            let sampling = Sampling { sampler: Sampler::Dpm, steps, deep_every: Options::default().deep_every };
            Trial { sampling: Some(sampling), precision: Precision::F32, warm_ms, error_rad }
        };
        let figures = [(10, 100.0, 0.0, 0.0), (4, 41.0, 1.0, 9.0), (3, 40.0, 2.0, 9.0), (2, 20.0, 2.0, 99.0)];
        let trials = figures.into_iter().chain([(1, 10.0, f64::NAN, f64::NAN)]).map(trial).collect::<Vec<_>>();
        assert_eq!(
            [0.0, 0.9, 1.0, 2.0, 4.0, 10.0].map(|tolerance| choose(&trials, tolerance).sampling.unwrap().steps),
            [10, 10, 4, 4, 4, 2]
        );
    }
}
