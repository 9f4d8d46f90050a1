//! Turns chunks into one unbroken stream of targets.
//!
//! All joints share a plan clock. It stands still while there is no plan, and slows down when a limit binds or the
//! plan is about to run out, so the fingers never get ahead of the arm. A new chunk is entered as far in as that
//! clock has run since its observation. The gap between it and the old one is kept at first, and then fades.

use std::time::Duration;

use rgbs_core::{ARM, Chunk, JOINTS, Joints, Time, lerp};
use rgbs_safety::{Adjusted, DT, Guard, Rejection};

use crate::history::History;

/// The time in which the gap between two chunks falls by a factor of e.
const FADE_S: f64 = 0.08;
/// Fading may take this much off a joint's speed, so a join never stops or reverses it.
const FADE_SHARE: f64 = 0.5;
/// And it may always go this fast, or a gap would outlast the motion.
const FADE_FLOOR_RAD_S: f64 = 0.02;
/// That is for a gap that a lagging arm explains. A wider one means that the policy is not going on from where the
/// robot is, and sparing it would carry the robot ever further from every plan.
const LONGEST_LAG_S: f64 = 0.2;
/// When the guard holds a joint back by this much, the plan clock stops. It starts to slow at half of it.
const ARM_BEHIND_RAD: f64 = 0.03;
const HAND_BEHIND_RAD: f64 = 0.2;
/// An operator's targets come in steps, at the headset's rate. They are approached with this time constant.
const STEERING_S: f64 = 0.03;
const ARRIVED_RAD: f64 = 1e-4;

#[derive(Default)]
pub(crate) struct Schedule {
    chunk: Option<Chunk>,
    /// The most that the plan clock runs at, with 1 for real time.
    speed: f64,
    /// Plan seconds since the chunk's observation.
    cursor: f64,
    gap: Joints,
    /// The plan's own target, and the one that was passed on.
    planned: Joints,
    target: Joints,
    clock: f64,
    /// The clock and the targets, at the times they were meant for.
    clocks: History<1>,
    targets: History<JOINTS>,
}

impl Schedule {
    /// Forgets any plan, and rests where the guard is.
    pub fn restart(&mut self, now: Time, guard: &Guard, speed: f64) {
        (self.chunk, self.speed, self.planned, self.target) = (None, speed, *guard.position(), *guard.position());
        self.clocks.clear();
        self.targets.clear();
        self.remember(now);
    }

    /// Plans a straight line from rest, at no more than these speeds.
    pub fn line(&mut self, now: Time, guard: &Guard, to: &Joints, [arm_speed, hand_speed]: [f64; 2]) {
        self.restart(now, guard, 1.0);
        let seconds = |j: usize| (to[j] - self.planned[j]).abs() / if j < ARM { arm_speed } else { hand_speed };
        let period = Duration::from_secs_f64((0..JOINTS).map(seconds).fold(DT, f64::max));
        self.chunk = Some(Chunk::new(0, now, period, &[self.planned, *to]));
        (self.cursor, self.gap) = (period.as_secs_f64(), [0.0; JOINTS]);
    }

    /// Forgets any plan, and takes one step towards an operator's target. [`Self::step`] passes it on.
    pub fn steer(&mut self, guard: &Guard, target: &Joints) {
        (self.chunk, self.planned) = (None, guard.approach(&self.planned, target, DT / STEERING_S));
    }

    /// In place of a step, while the guard brakes. Whoever steers next goes on from where that has left the robot.
    pub fn wait(&mut self, now: Time, guard: &Guard) {
        (self.chunk, self.planned, self.target) = (None, *guard.position(), *guard.position());
        self.remember(now + guard.lag());
    }

    pub fn planned(&self) -> &Joints {
        &self.planned
    }

    /// Whether the commands have reached the plan's end.
    pub fn has_arrived(&self, guard: &Guard) -> bool {
        let sent = guard.command();
        self.left() < DT && sent.joints().iter().zip(self.target).all(|(sent, end)| (sent - end).abs() < ARRIVED_RAD)
    }

    pub fn accept(&mut self, chunk: &Chunk, guard: &Guard) -> Result<Adjusted, Rejection> {
        let mut chunk = chunk.clone();
        let from = self.requested(chunk.observed);
        let adjusted = guard.admit(chunk.rows_mut(), &from)?;
        self.cursor = self.clock - self.clocks.at(chunk.observed).map_or(self.clock, |clock| clock.value[0]);
        let entry = sample(&chunk, self.cursor);
        self.gap = std::array::from_fn(|j| self.planned[j] - entry[j]);
        self.chunk = Some(chunk);
        Ok(adjusted)
    }

    /// The next target and its velocity. They are made ahead of their time by the guard's lag.
    /// `adjust` must give a target that the guard can reach, or the plan clock would wait for ever.
    pub fn step(&mut self, now: Time, guard: &Guard, adjust: impl Fn(&Joints) -> Joints) -> (Joints, Joints) {
        if let Some(chunk) = &self.chunk {
            let span = DT * self.rate(&self.ahead(chunk, DT).0, guard);
            (self.planned, self.gap) = self.ahead(chunk, span);
            // The clock stops at the plan's end, or the next plan would be entered where the robot has not been.
            let run = span.min(self.left().max(0.0));
            self.cursor += run;
            self.clock += run;
        }
        let target = adjust(&self.planned);
        let velocity = std::array::from_fn(|j| (target[j] - self.target[j]) / DT);
        self.target = target;
        self.remember(now + guard.lag());
        (target, velocity)
    }

    /// The target that was meant for `time`.
    pub fn requested(&self, time: Time) -> Joints {
        self.targets.at(time).map_or(self.target, |target| target.value)
    }

    /// The plan's target and the gap, `span` plan seconds on.
    fn ahead(&self, chunk: &Chunk, span: f64) -> (Joints, Joints) {
        let (from, to) = (sample(chunk, self.cursor), sample(chunk, self.cursor + span));
        let gap: Joints = std::array::from_fn(|j| {
            let (gap, step) = (self.gap[j], to[j] - from[j]);
            let fading = 1.0 - (-span / FADE_S).exp();
            let beyond_any_lag = gap.abs() - LONGEST_LAG_S * step.abs() / span;
            let gently = (FADE_SHARE * step.abs()).max(FADE_FLOOR_RAD_S * span).max(beyond_any_lag * fading);
            let against_the_motion = gap * step > 0.0;
            gap - if against_the_motion { (gap.abs() * fading).min(gently).copysign(gap) } else { gap * fading }
        });
        (std::array::from_fn(|j| to[j] + gap[j]), gap)
    }

    /// How fast the plan clock may run, given the next target at full rate.
    fn rate(&self, next: &Joints, guard: &Guard) -> f64 {
        let (motion, left) = (guard.limits().motion(), self.left());
        (0..JOINTS).fold(self.speed.min(guard.pace(&self.planned, next)), |rate, j| {
            // Braking at half the limit must end where the plan does. The gap fades even then, to end on the plan.
            let speed = ((next[j] - self.planned[j]) / DT).abs().max(1e-9);
            let ending = if left > 1e-9 { (motion.of(j).acceleration * left / speed).sqrt() } else { 1.0 };
            let behind =
                (self.target[j] - guard.position()[j]).abs() / if j < ARM { ARM_BEHIND_RAD } else { HAND_BEHIND_RAD };
            rate.min(ending).min((2.0 - 2.0 * behind).max(0.0))
        })
    }

    fn left(&self) -> f64 {
        self.chunk.as_ref().map_or(0.0, |chunk| chunk.rows().len() as f64 * chunk.period.as_secs_f64() - self.cursor)
    }

    fn remember(&mut self, time: Time) {
        self.clocks.push(time, [self.clock]);
        self.targets.push(time, self.target);
    }
}

/// The plan `seconds` after its observation. Before its first row it has the slope that follows, and after its last
/// it stands still.
fn sample(chunk: &Chunk, seconds: f64) -> Joints {
    let (rows, last) = (chunk.rows(), chunk.rows().len() - 1);
    let place = (seconds / chunk.period.as_secs_f64() - 1.0).min(last as f64);
    let row = place as usize;
    lerp(&rows[row], &rows[(row + 1).min(last)], place - row as f64)
}
