//! Does for one episode what an operator would: enables, starts, watches, stops, and keeps the recording.

use std::fmt;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail};
use rgbs_core::{Pilot, Time};
use rgbs_pipeline::{Event, Operator, Order, Rules, Start, State, Timings};
use rgbs_record::EpisodeWriter;
use rgbs_sim::{Scene, Score, TaskKind};
use serde::Serialize;

use super::Truth;
use crate::bench::Bench;
use crate::view::Spectator;

const CONNECT_LIMIT: Duration = Duration::from_secs(20);

#[derive(Default, Serialize)]
pub struct Outcome {
    #[serde(skip)]
    task: TaskKind,
    pub seed: u64,
    pub seconds: f64,
    #[serde(flatten)]
    pub score: Score,
    pub pauses: u64,
    pub fault: Option<String>,
    /// How far the rig's clock fell behind because the host was late.
    pub slip_s: f64,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (seconds, millimetres) = (self.seconds, self.score.distance_m * 1e3);
        let object = if self.task == TaskKind::RotateCross { "red arm" } else { "cube" };
        match (&self.fault, self.task, self.score) {
            (.., Score { success: true, .. }) => {
                write!(f, "success in {seconds:.1} s, {millimetres:.0} mm from the target")?
            }
            (Some(fault), ..) => write!(f, "stopped after {seconds:.1} s: {fault}")?,
            (_, TaskKind::PickAndPlace, Score { lifted: false, .. }) => {
                write!(f, "out of time, with the cube never lifted")?
            }
            (_, TaskKind::CubePush, Score { lifted: true, .. }) => write!(f, "out of time, and the cube was lifted")?,
            _ => write!(f, "out of time, with the {object} {millimetres:.0} mm from the target")?,
        }
        if self.slip_s >= 0.05 {
            write!(f, " (the host was late, so the clock slipped {:.2} s)", self.slip_s)?;
        }
        Ok(())
    }
}

pub struct Episode {
    operator: Operator,
    recorder: Option<EpisodeWriter>,
    started: Option<Time>,
    stopping: bool,
    outcome: Outcome,
    pub spectator: Option<Spectator>,
}

impl Episode {
    pub fn new(scene: &Scene, rules: Rules, mut operator: Operator, recorder: Option<EpisodeWriter>) -> Self {
        operator.order(Order::Adopt(rules));
        Self {
            operator,
            recorder,
            started: None,
            stopping: false,
            outcome: Outcome { task: scene.task, seed: scene.seed, ..Outcome::default() },
            spectator: None,
        }
    }

    /// From start to end, on a simulated clock.
    pub fn run(mut self, bench: &mut Bench, truth: &Truth, timings: &mut Timings) -> Result<Outcome> {
        while !self.step(bench.now, &bench.world.score(), timings)? {
            truth.set(bench.world.cube());
            bench.step();
        }
        self.finish(Duration::ZERO)
    }

    /// Whether the episode is over and the robot at rest. The clock must have started at zero.
    pub fn step(&mut self, now: Time, score: &Score, timings: &mut Timings) -> Result<bool> {
        let status = self.operator.status();
        self.take_events()?;
        self.operator.collect_timings(timings);
        if let Some(spectator) = &mut self.spectator {
            spectator.step(&mut self.operator, timings);
        }
        self.outcome.pauses = status.counts.pauses;
        if let Some(cause) = status.cause.filter(|_| status.state == State::Faulted) {
            self.outcome.fault.get_or_insert_with(|| cause.value.to_string());
        }
        let going = matches!(status.state, State::Running | State::Paused);
        match (self.started, status.state) {
            _ if self.stopping => return Ok(!going && !status.busy),
            (None, State::Running | State::Paused | State::Faulted) => self.started = Some(now),
            (None, state) if now - Time(0) > CONNECT_LIMIT => {
                bail!(
                    "the simulated rig is still {state} after {CONNECT_LIMIT:?}; lower --line-faults, or free the machine"
                )
            }
            (None, _) if status.busy => {}
            (None, State::Offline) => {}
            (None, State::Observing) => _ = self.operator.order(Order::Enable),
            (None, State::Ready) => {
                _ = self.operator.order(Order::Start(Start { seed: self.outcome.seed, speed: 1.0, shadow: false }))
            }
            (Some(started), _) => {
                (self.outcome.score, self.outcome.seconds) = (*score, (now - started).as_secs_f64());
                self.stopping = score.success || !going;
                if self.stopping {
                    self.operator.order(Order::Stop);
                }
            }
        }
        Ok(false)
    }

    pub fn finish(mut self, slip: Duration) -> Result<Outcome> {
        self.take_events()?;
        if let Some(recorder) = self.recorder {
            let outcome =
                rgbs_record::Outcome { success: self.outcome.score.success, dropped: self.operator.dropped() };
            recorder.finish(outcome).into_diagnostic()?;
        }
        Ok(Outcome { slip_s: slip.as_secs_f64(), ..self.outcome })
    }

    fn take_events(&mut self) -> Result<()> {
        while let Some(event) = self.operator.event() {
            match (event, &mut self.recorder) {
                (Event::Failure(failure), _) => {
                    self.outcome.fault.get_or_insert(format!("the policy failed: {failure}"));
                }
                (Event::Tick(tick), _) if tick.pilot == Pilot::None => {}
                (event, Some(recorder)) => {
                    crate::recording::entry(event).map_or(Ok(()), |entry| recorder.write(&entry)).into_diagnostic()?
                }
                (_, None) => {}
            }
        }
        Ok(())
    }
}
