//! Shows a planner every observation, and asks it for a plan from the newest.

use std::time::Duration;

use rgbs_core::{Chunk, Joints, Observation, Time};

use crate::observe::Observed;
use crate::operator::Tap;
use crate::{Event, Run, Stage, Timings};

pub type PlannerError = Box<dyn std::error::Error + Send + Sync>;

/// A policy, or whatever stands in its place.
pub trait Planner: Send {
    /// A run begins: forget the observations so far.
    fn reset(&mut self, seed: u64);
    fn observe(&mut self, observation: &Observation) -> Result<(), PlannerError>;
    /// One target per period, starting one period after the newest observation.
    fn plan(&mut self, seed: u64) -> Result<Vec<Joints>, PlannerError>;
}

pub struct Infer<'a> {
    planner: &'a mut dyn Planner,
    period: Duration,
    delay: Duration,
    run: Option<Run>,
    /// A chunk that has not arrived yet, with its seed.
    pending: Option<(u64, Box<Chunk>)>,
    observations: rtrb::Consumer<Observed>,
    chunks: triple_buffer::Input<Option<Chunk>>,
    events: Tap<Event>,
}

impl<'a> Infer<'a> {
    pub(crate) fn new(
        planner: &'a mut dyn Planner,
        period: Duration,
        delay: Duration,
        observations: rtrb::Consumer<Observed>,
        chunks: triple_buffer::Input<Option<Chunk>>,
        events: Tap<Event>,
    ) -> Self {
        Self { planner, period, delay, run: None, pending: None, observations, chunks, events }
    }

    pub fn step(&mut self, timings: &mut Timings) {
        if self.pending.is_none()
            && let Err(failure) = self.plan(timings)
        {
            self.events.send(Event::Failure(failure.to_string()));
        }
    }

    /// Hands a finished chunk to the control stage.
    pub fn deliver(&mut self, now: Time) {
        if let Some((seed, chunk)) = self.pending.take_if(|(_, chunk)| now >= chunk.observed + self.delay) {
            self.chunks.write(Some((*chunk).clone()));
            self.events.send(Event::Chunk { arrived: now, seed, chunk });
        }
    }

    fn plan(&mut self, timings: &mut Timings) -> Result<(), PlannerError> {
        let mut newest = None;
        // Only those that wait now: a planner that encodes slower than they come must still get to plan.
        for _ in 0..self.observations.slots() {
            let Ok(Observed { run, result }) = self.observations.pop() else { break };
            let observation = result?;
            if self.run.replace(run) != Some(run) {
                self.planner.reset(run.seed);
            }
            self.events.send(Event::Observation(observation.clone()));
            timings.time(Stage::Encode, || self.planner.observe(&observation))?;
            // A repeat keeps the history's spacing, but a plan from it would pass old data off as new.
            newest = (!observation.repeated).then_some((run, observation));
        }
        if let Some((run, observation)) = newest {
            let seed = run.seed.rotate_left(32) ^ observation.index;
            let rows = timings.time(Stage::Plan, || self.planner.plan(seed))?;
            self.pending = Some((seed, Box::new(Chunk::new(run.number, observation.time, self.period, &rows))));
        }
        Ok(())
    }
}
