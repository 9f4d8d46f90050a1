//! `rgbs policy bench`.

use std::time::Instant;

use miette::{IntoDiagnostic, WrapErr};
use rgbs::tuning::plan_name;
use rgbs_policy::{Backend, MadeUp, Options, Policy, Precision, Sampling, Shape};
use serde::Serialize;

use super::Setup;

/// Untimed, so that buffers are mapped and clocks are up.
const WARM_UP_RUNS: u64 = 2;
const STATUS: &str = "/proc/self/status";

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
    /// The weights as they are packed, and the whole process once it is warm.
    weights_mb: f64,
    resident_mb: f64,
    /// How fast a plan reads its weights, and how fast the same threads can read main memory.
    plan_gb_per_s: f64,
    memory_gb_per_s: f64,
    #[serde(flatten)]
    sampling: Option<Sampling>,
    precision: Precision,
    device: Backend,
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
    let (observation, mut times) = (MadeUp::new(policy), Vec::new());
    for run in 0..WARM_UP_RUNS + runs {
        let start = Instant::now();
        for _ in 0..observations {
            observation.show(policy)?;
        }
        let encode = elapsed_ms(start);
        policy.plan(run)?;
        times.push([encode, elapsed_ms(start) - encode]);
    }
    Ok(times.split_off(WARM_UP_RUNS as usize))
}

fn resident_bytes() -> miette::Result<f64> {
    let status = std::fs::read_to_string(STATUS).into_diagnostic().wrap_err(format!("cannot read {STATUS}"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(kib.unwrap_or_default().trim().parse::<f64>().into_diagnostic()? * 1024.0)
}

pub fn run(Args { setup, runs }: Args, json: bool) -> miette::Result<()> {
    let start = Instant::now();
    let checkpoint = setup.open()?;
    let mut policy = setup.load(&checkpoint)?;
    let load_ms = elapsed_ms(start);
    let sampling = policy.sampling();
    let Options { precision, device, threads, .. } = policy.options();
    let (instruction_set, shape) = (policy.instruction_set(), policy.shape().clone());
    if !json {
        eprintln!("Loaded in {load_ms:.0} ms. Timing {runs} warm and {runs} cold runs.");
    }
    let warm = time(&mut policy, 1, runs).into_diagnostic()?;
    let cold = time(&mut policy, shape.history, runs).into_diagnostic()?;
    let plan_ms = Spread::of(warm.iter().map(|[_, plan]| *plan));
    let resident_mb = resident_bytes()? / 1e6;
    let report = Report {
        warm_ms: Spread::of(warm.iter().map(|[encode, plan]| encode + plan)),
        cold_ms: Spread::of(cold.iter().map(|[encode, plan]| encode + plan)),
        encode_ms: Spread::of(warm.iter().map(|[encode, _]| *encode)),
        weights_mb: policy.packed_bytes() as f64 / 1e6,
        resident_mb,
        plan_gb_per_s: policy.plan_bytes() as f64 / plan_ms.p50 / 1e6,
        memory_gb_per_s: policy.read_bandwidth().into_diagnostic()? / 1e9,
        plan_ms,
        load_ms,
        sampling,
        precision,
        device,
        threads,
        instruction_set,
        runs,
        shape,
    };
    let mut text = format!("{}, {instruction_set}, {threads} threads\n", plan_name(precision, sampling));
    text += &format!("{:<8}{:>10}{:>10}{:>10}", "ms", "p50", "p99", "max");
    let Report { warm_ms, encode_ms, plan_ms, cold_ms, .. } = &report;
    for (name, Spread { p50, p99, max }) in
        [("warm", warm_ms), ("  encode", encode_ms), ("  plan", plan_ms), ("cold", cold_ms)]
    {
        text += &format!("\n{name:<8}{p50:>10.2}{p99:>10.2}{max:>10.2}");
    }
    let Report { weights_mb, plan_gb_per_s, memory_gb_per_s, .. } = &report;
    text += &format!("\n{weights_mb:.0} MB of weights, {resident_mb:.0} MB resident. ");
    text += &format!("A plan reads weights at {plan_gb_per_s:.1} GB/s; main memory gives {memory_gb_per_s:.1}.");
    crate::output::print(json, &report, &text);
    Ok(())
}
