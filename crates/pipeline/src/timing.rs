//! How long each stage takes, on the host's clock.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Interpolation, kinematics, projection, crop and resize.
    Observe,
    /// Drawing S and encoding the new frames.
    Encode,
    /// Denoising.
    Plan,
    /// Schedule and guard.
    Control,
    /// How late the control thread woke.
    Lateness,
}

const STAGES: [Stage; 5] = [Stage::Observe, Stage::Encode, Stage::Plan, Stage::Control, Stage::Lateness];
const LONGEST_NS: u64 = 60_000_000_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub stage: Stage,
    pub count: u64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

/// A stage's end. It never allocates or waits.
pub(crate) struct Timer(pub rtrb::Producer<(Stage, Duration)>);

impl Timer {
    pub fn record(&mut self, stage: Stage, span: Duration) {
        let _ = self.0.push((stage, span));
    }

    pub fn time<T>(&mut self, stage: Stage, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = work();
        self.record(stage, began.elapsed());
        result
    }
}

pub struct Timings([Histogram<u64>; STAGES.len()]);

impl Default for Timings {
    fn default() -> Self {
        Self(STAGES.map(|_| Histogram::new_with_max(LONGEST_NS, 2).expect("the bounds are constants")))
    }
}

impl Timings {
    pub(crate) fn record(&mut self, stage: Stage, span: Duration) {
        self.0[stage as usize].saturating_record(span.as_nanos() as u64);
    }

    /// The stages that have run.
    pub fn summary(&self) -> Vec<Summary> {
        let summarise = |(stage, times): (Stage, &Histogram<u64>)| {
            let [p50_ms, p99_ms, max_ms] = [0.5, 0.99, 1.0].map(|at| times.value_at_quantile(at) as f64 / 1e6);
            Summary { stage, count: times.len(), p50_ms, p99_ms, max_ms }
        };
        STAGES.into_iter().zip(&self.0).filter(|(_, times)| !times.is_empty()).map(summarise).collect()
    }
}
