//! `rgbs policy bench`.

use std::time::Instant;

use miette::IntoDiagnostic;
use rgbs_policy::{Frame, Policy, Sampler, Shape};
use serde::Serialize;

use super::Setup;

/// Untimed, so that buffers are mapped and clocks are up.
const WARM_UP_RUNS: u64 = 2;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    setup: Setup,
    /// Timed runs, warm and cold each
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    runs: u64,
}

#[derive(Serialize)]
struct Report {
    /// Encode the newest frames, then plan.
    warm_ms: Spread,
    /// Encode the whole history, then plan.
    cold_ms: Spread,
    /// The two parts of a warm run.
    encode_ms: Spread,
    plan_ms: Spread,
    load_ms: f64,
    sampler: Sampler,
    steps: usize,
    precision: String,
    threads: usize,
    instruction_set: &'static str,
    runs: u64,
    shape: Shape,
}

#[derive(Serialize)]
struct Spread {
    p50: f64,
    p99: f64,
    max: f64,
}

impl Spread {
    fn of(times: impl Iterator<Item = f64>) -> Self {
        let mut times: Vec<_> = times.collect();
        times.sort_by(f64::total_cmp);
        let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        Self { p50: rank(50), p99: rank(99), max: rank(100) }
    }
}

fn elapsed_ms(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// The times to encode `observations` and to plan, for each run.
fn time(policy: &mut Policy, observations: usize, runs: u64) -> rgbs_policy::Result<Vec<[f64; 2]>> {
    let shape = policy.shape().clone();
    let pixels = shape.image_width * shape.image_height;
    let rgb: Vec<_> = (0..3 * pixels).map(|index| (index * 37 % 251) as u8).collect();
    let saliency: Vec<_> = (0..pixels).map(|index| (index % 7) as f32 / 7.0).collect();
    let frames = vec![Frame { rgb: &rgb, saliency: Some(&saliency) }; shape.cameras.len()];
    let (state, environment) = (vec![0.0; shape.state_dim], vec![0.0; shape.environment_dim]);
    let mut times = Vec::new();
    for run in 0..WARM_UP_RUNS + runs {
        let start = Instant::now();
        for _ in 0..observations {
            policy.observe_with_environment(&state, &environment, &frames)?;
        }
        let encode = elapsed_ms(start);
        policy.plan(run)?;
        times.push([encode, elapsed_ms(start) - encode]);
    }
    Ok(times.split_off(WARM_UP_RUNS as usize))
}

pub fn run(Args { setup, runs }: Args, json: bool) -> miette::Result<()> {
    let start = Instant::now();
    let checkpoint = setup.open()?;
    let mut policy = setup.load(&checkpoint)?;
    let load_ms = elapsed_ms(start);
    let (sampler, steps, threads) = (policy.sampler(), policy.steps(), setup.options().threads);
    let (instruction_set, shape) = (policy.instruction_set(), policy.shape().clone());
    if !json {
        eprintln!("Loaded in {load_ms:.0} ms. Timing {runs} warm and {runs} cold runs.");
    }
    let warm = time(&mut policy, 1, runs).into_diagnostic()?;
    let cold = time(&mut policy, shape.history, runs).into_diagnostic()?;
    let report = Report {
        warm_ms: Spread::of(warm.iter().map(|[encode, plan]| encode + plan)),
        cold_ms: Spread::of(cold.iter().map(|[encode, plan]| encode + plan)),
        encode_ms: Spread::of(warm.iter().map(|[encode, _]| *encode)),
        plan_ms: Spread::of(warm.iter().map(|[_, plan]| *plan)),
        load_ms,
        sampler,
        steps,
        precision: setup.precision,
        threads,
        instruction_set,
        runs,
        shape,
    };
    let mut text = format!("{sampler}, {steps} steps, {}, {instruction_set}, {threads} threads\n", report.precision);
    text += &format!("{:<8}{:>10}{:>10}{:>10}", "ms", "p50", "p99", "max");
    let Report { warm_ms, encode_ms, plan_ms, cold_ms, .. } = &report;
    for (name, Spread { p50, p99, max }) in
        [("warm", warm_ms), ("  encode", encode_ms), ("  plan", plan_ms), ("cold", cold_ms)]
    {
        text += &format!("\n{name:<8}{p50:>10.2}{p99:>10.2}{max:>10.2}");
    }
    crate::output::print(json, &report, &text);
    Ok(())
}
