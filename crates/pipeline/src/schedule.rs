//! Turns chunks into one unbroken stream of targets.
//!
//! All joints share a plan clock. It stands still while there is no plan and slows down when a speed limit binds or
//! the plan is about to run out, so the fingers never get ahead of the arm. A new chunk is entered as far in as that
//! clock has run since its observation. The gap between it and the old one is kept at first, and then fades.

use std::time::Duration;

use rgbs_core::{Chunk, JOINTS, Joints, TICK, Time, lerp};
use rgbs_safety::{Limits, Rejection};

use crate::history::History;

const DT: f64 = TICK.as_nanos() as f64 * 1e-9;
/// The time in which the gap between two chunks falls by a factor of e.
const FADE_S: f64 = 0.08;

pub(crate) struct Schedule {
    limits: Limits,
    /// Targets are made this far ahead of their time, to make up for the guard's lag.
    lead: Duration,
    chunk: Option<Chunk>,
    /// Plan seconds since the chunk's observation.
    cursor: f64,
    gap: Joints,
    target: Joints,
    clock: f64,
    /// The clock and the targets, at the times they were meant for.
    clocks: History<1>,
    targets: History<JOINTS>,
}

impl Schedule {
    pub fn new(limits: Limits) -> Self {
        let (clocks, targets) = Default::default();
        let zero = [0.0; JOINTS];
        Self {
            limits,
            lead: Duration::ZERO,
            chunk: None,
            cursor: 0.0,
            gap: zero,
            target: zero,
            clock: 0.0,
            clocks,
            targets,
        }
    }

    /// Forgets any plan, and rests at `start`.
    pub fn restart(&mut self, now: Time, start: &Joints, lead: Duration) {
        (self.chunk, self.target, self.lead) = (None, *start, lead);
        self.clocks.clear();
        self.targets.clear();
        self.remember(now);
    }

    pub fn accept(&mut self, chunk: &Chunk) -> Result<(), Rejection> {
        self.limits.check(chunk, &self.requested(chunk.observed))?;
        self.cursor = self.clock - self.clocks.at(chunk.observed).map_or(self.clock, |clock| clock.value[0]);
        let entry = self.limits.clamp(&sample(chunk, self.cursor));
        self.gap = std::array::from_fn(|j| self.target[j] - entry[j]);
        self.chunk = Some(chunk.clone());
        Ok(())
    }

    /// The next target, and its velocity.
    pub fn step(&mut self, now: Time) -> (Joints, Joints) {
        let before = self.target;
        if let Some(chunk) = &self.chunk {
            let ahead = |span: f64| {
                let (row, fade) = (self.limits.clamp(&sample(chunk, self.cursor + span)), (-span / FADE_S).exp());
                (self.limits.clamp(&std::array::from_fn(|j| row[j] + self.gap[j] * fade)), fade)
            };
            let left = (chunk.rows().len() as f64 * chunk.period.as_secs_f64() - self.cursor).max(0.0);
            let span = DT * self.rate(&ahead(DT).0, left);
            let (target, fade) = ahead(span);
            self.target = target;
            self.gap = self.gap.map(|gap| gap * fade);
            self.cursor += span;
            self.clock += span;
        }
        self.remember(now + self.lead);
        (self.target, std::array::from_fn(|j| (self.target[j] - before[j]) / DT))
    }

    /// The target that was meant for `time`.
    pub fn requested(&self, time: Time) -> Joints {
        self.targets.at(time).map_or(self.target, |target| target.value)
    }

    /// How fast the plan clock may run, given the next target at full rate and the plan seconds that are left.
    fn rate(&self, next: &Joints, left: f64) -> f64 {
        (0..JOINTS).fold(1.0, |rate: f64, j| {
            let (rates, speed) = (self.limits.motion().of(j), ((next[j] - self.target[j]) / DT).abs().max(1e-9));
            // Braking at half the limit must end where the plan does.
            rate.min(rates.speed / speed).min((rates.acceleration * left / speed).sqrt())
        })
    }

    fn remember(&mut self, time: Time) {
        self.clocks.push(time, [self.clock]);
        self.targets.push(time, self.target);
    }
}

/// The plan `seconds` after its observation. It holds its first row before that is due, and its last for ever.
fn sample(chunk: &Chunk, seconds: f64) -> Joints {
    let (rows, last) = (chunk.rows(), chunk.rows().len() - 1);
    let place = (seconds / chunk.period.as_secs_f64() - 1.0).clamp(0.0, last as f64);
    lerp(&rows[place as usize], &rows[(place as usize + 1).min(last)], place.fract())
}
