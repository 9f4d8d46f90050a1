//! Does for one episode what an operator would: enables, starts, watches, stops, and keeps the recording.

use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail};
use rgbs_core::Time;
use rgbs_pipeline::{Event, Operator, Order, State};
use rgbs_record::EpisodeWriter;
use rgbs_sim::Score;

use super::Outcome;

const CONNECT_LIMIT: Duration = Duration::from_secs(20);

pub struct Episode {
    time_limit: Duration,
    operator: Operator,
    recorder: Option<EpisodeWriter>,
    started: Option<Time>,
    stopping: bool,
    outcome: Outcome,
}

impl Episode {
    pub fn new(seed: u64, time_limit: Duration, operator: Operator, recorder: Option<EpisodeWriter>) -> Self {
        let outcome = Outcome { seed, seconds: 0.0, score: Score::default(), fault: None, slip_s: 0.0 };
        Self { time_limit, operator, recorder, started: None, stopping: false, outcome }
    }

    /// Whether the episode is over and the robot at rest. The clock must have started at zero.
    pub fn step(&mut self, now: Time, score: &Score) -> Result<bool> {
        self.take_events()?;
        let status = self.operator.status();
        if let Some(fault) = status.fault {
            self.outcome.fault.get_or_insert_with(|| fault.to_string());
        }
        match (self.started, status.state) {
            _ if self.stopping => return Ok(status.at_rest && !matches!(status.state, State::Running | State::Paused)),
            (None, State::Offline) if now - Time(0) > CONNECT_LIMIT => bail!("the simulated devices did not connect"),
            (None, State::Offline) => {}
            (None, State::Observing) => _ = self.operator.order(Order::Enable),
            (None, State::Ready) => _ = self.operator.order(Order::Start { seed: self.outcome.seed }),
            (None, _) => self.started = Some(now),
            (Some(started), _) => {
                (self.outcome.score, self.outcome.seconds) = (*score, (now - started).as_secs_f64());
                let over = score.success || self.outcome.fault.is_some() || now - started >= self.time_limit;
                self.stopping = over && self.operator.order(Order::Stop);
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
                (Event::Failure(failure), _) => _ = self.outcome.fault.get_or_insert(failure),
                (_, None) => {}
                (Event::Tick(tick), Some(recorder)) => recorder.tick(&tick).into_diagnostic()?,
                (Event::Observation(observation), Some(recorder)) => {
                    recorder.observation(&observation).into_diagnostic()?
                }
                (Event::Chunk { arrived, seed, chunk }, Some(recorder)) => {
                    recorder.chunk(arrived, seed, &chunk).into_diagnostic()?;
                }
            }
        }
        Ok(())
    }
}
