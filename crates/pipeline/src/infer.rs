//! Shows a planner every observation, and asks it for a plan from the newest.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rgbs_core::{Chunk, Joints, Observation, Time};

use crate::observe::{Observed, Run};
use crate::operator::Tap;
use crate::timing::Timer;
use crate::{Event, Stage};

pub type PlannerError = Box<dyn std::error::Error + Send + Sync>;

/// A policy, or whatever stands in its place.
pub trait Planner: Send {
    /// A run begins: forget the observations so far.
    fn reset(&mut self, seed: u64);
    fn observe(&mut self, observation: &Observation) -> Result<(), PlannerError>;
    /// One target per period, starting one period after the newest observation.
    fn plan(&mut self, seed: u64) -> Result<Vec<Joints>, PlannerError>;
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a box would be freed on the control thread")]
pub(crate) enum Plan {
    Chunk(Chunk),
    Failed { run: u64 },
}

/// A chunk that has not arrived yet.
struct Pending {
    began: Time,
    seed: u64,
    chunk: Box<Chunk>,
}

pub struct Infer {
    planner: Option<(Box<dyn Planner>, Duration)>,
    run: Option<Run>,
    failed: Option<Run>,
    pending: Option<Pending>,
    observations: rtrb::Consumer<Observed>,
    plans: triple_buffer::Input<Option<Plan>>,
    events: Tap<Event>,
    timer: Timer,
}

impl Infer {
    pub(crate) fn new(
        observations: rtrb::Consumer<Observed>,
        plans: triple_buffer::Input<Option<Plan>>,
        events: Tap<Event>,
        timer: Timer,
    ) -> Self {
        Self { planner: None, run: None, failed: None, pending: None, observations, plans, events, timer }
    }

    pub fn step(&mut self, now: Time) {
        if self.pending.is_some() {
            return;
        }
        let result = catch_unwind(AssertUnwindSafe(|| self.plan(now))).unwrap_or_else(|_| Err("it panicked".into()));
        if let (Err(failure), Some(run)) = (result, self.run) {
            self.failed = Some(run);
            self.events.send(Event::Failure(failure.to_string()));
            self.plans.write(Some(Plan::Failed { run: run.number }));
        }
    }

    /// Hands a finished chunk to the control stage, no sooner than `delay` after work on it began.
    pub fn deliver(&mut self, now: Time, delay: Duration) {
        if let Some(Pending { seed, chunk, .. }) = self.pending.take_if(|pending| now - pending.began >= delay) {
            self.plans.write(Some(Plan::Chunk((*chunk).clone())));
            self.events.send(Event::Chunk { arrived: now, seed, chunk });
        }
    }

    fn plan(&mut self, now: Time) -> Result<(), PlannerError> {
        let mut newest = None;
        // Only those that wait now: a planner that encodes slower than they come must still get to plan.
        for _ in 0..self.observations.slots() {
            match self.observations.pop()? {
                Observed::Planner(planner, period) => (self.planner, newest) = (planner.zip(Some(period)), None),
                Observed::Slot(run, _) if self.failed == Some(run) => {}
                Observed::Slot(run, observation) => {
                    let is_first = self.run.replace(run) != Some(run);
                    let observation = observation?;
                    self.events.send(Event::Observation(observation.clone()));
                    let Some(seed) = run.seed else { continue };
                    let (planner, _) = self.planner.as_mut().ok_or("no policy is loaded")?;
                    if is_first {
                        planner.reset(seed);
                    }
                    self.timer.time(Stage::Encode, || planner.observe(&observation))?;
                    // A repeat keeps the history's spacing, but a plan from it would pass old data off as new.
                    newest = (!observation.repeated).then_some((run.number, seed, observation));
                }
            }
        }
        if let (Some((run, seed, observation)), Some((planner, period))) = (newest, &mut self.planner) {
            let seed = seed.rotate_left(32) ^ observation.index;
            let rows = self.timer.time(Stage::Plan, || planner.plan(seed))?;
            let chunk = Box::new(Chunk::new(run, observation.time, *period, &rows));
            self.pending = Some(Pending { began: now, seed, chunk });
        }
        Ok(())
    }
}
