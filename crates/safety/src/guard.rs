//! Follows a moving target within the position, speed, acceleration and jerk limits.
//!
//! A tracker keeps the first three and can always stop before a joint's limit. The command is the mean of its last
//! `n` positions. A mean keeps every bound that its terms keep, and spreads any change of acceleration over `n`
//! ticks, which bounds the jerk. There is no solver, so there is nothing that can fail to converge.

use std::time::Duration;

use rgbs_core::{ArmJoints, HandJoints, JOINTS, Joints, TICK, split};

use crate::limits::{Limits, MAX_SMOOTHING_TICKS};

const DT: f64 = TICK.as_nanos() as f64 * 1e-9;
/// How fast a small tracking error decays, per second.
const GAIN: f64 = 40.0;

/// Joint targets for one tick. Drivers accept nothing else, and only a [`Guard`] makes one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CheckedCommand(Joints);

impl CheckedCommand {
    pub fn joints(&self) -> &Joints {
        &self.0
    }

    pub fn arm(&self) -> ArmJoints {
        split(&self.0).0
    }

    pub fn hand(&self) -> HandJoints {
        split(&self.0).1
    }
}

#[derive(Clone, Debug)]
pub struct Guard {
    limits: Limits,
    position: Joints,
    velocity: Joints,
    recent: [Joints; MAX_SMOOTHING_TICKS],
    window: usize,
    ticks: usize,
}

impl Guard {
    /// At rest at `start`, or `None` if that is not finite. A joint that starts outside its range can only move
    /// towards it.
    pub fn new(limits: Limits, start: &Joints) -> Option<Self> {
        start.iter().all(|q| q.is_finite()).then(|| Self {
            limits,
            position: *start,
            velocity: [0.0; JOINTS],
            recent: [*start; MAX_SMOOTHING_TICKS],
            window: limits.smoothing_ticks(),
            ticks: 0,
        })
    }

    /// How far commands lag their targets. A caller that knows its future aims this far ahead.
    pub fn lag(&self) -> Duration {
        TICK * (self.window as u32 - 1) / 2
    }

    /// One tick towards `target`, which itself moves at `velocity`. Brakes if either is not finite.
    pub fn follow(&mut self, target: &Joints, velocity: &Joints) -> CheckedCommand {
        if !target.iter().chain(velocity).all(|x| x.is_finite()) {
            return self.brake();
        }
        let target = self.limits.clamp(target);
        let wanted = std::array::from_fn(|j| {
            let rates = self.limits.motion().of(j);
            let feed = velocity[j].clamp(-rates.speed, rates.speed);
            let error = target[j] - feed * DT - self.position[j];
            let closing = (GAIN * error.abs()).min(stoppable_speed(error.abs(), rates.acceleration));
            feed + closing.copysign(error)
        });
        self.advance(&wanted)
    }

    /// One tick of stopping. The arm brakes; the hand's goals, and so its grip, stay where they come to rest.
    pub fn brake(&mut self) -> CheckedCommand {
        self.advance(&[0.0; JOINTS])
    }

    /// Whether braking would leave the command as it is.
    pub fn is_at_rest(&self) -> bool {
        self.velocity == [0.0; JOINTS] && self.recent[..self.window].iter().all(|past| *past == self.position)
    }

    /// Where braking from now on would end.
    pub fn stopping_point(&self) -> Joints {
        std::array::from_fn(|j| {
            let step = self.limits.motion().of(j).acceleration * DT;
            let (speed, ticks) = (self.velocity[j].abs(), (self.velocity[j].abs() / step).floor());
            self.position[j] + (DT * ticks * (speed - step * (ticks + 1.0) / 2.0)).copysign(self.velocity[j])
        })
    }

    fn advance(&mut self, wanted: &Joints) -> CheckedCommand {
        for (j, wanted) in wanted.iter().enumerate() {
            let rates = self.limits.motion().of(j);
            let most = |room: f64| stoppable_speed(room.max(0.0), rates.acceleration).min(rates.speed);
            let (down, up) = (self.position[j] - self.limits.lower()[j], self.limits.upper()[j] - self.position[j]);
            let (now, step) = (self.velocity[j], rates.acceleration * DT);
            self.velocity[j] = wanted.clamp(-most(down), most(up)).clamp(now - step, now + step);
            self.position[j] += self.velocity[j] * DT;
        }
        self.recent[self.ticks % self.window] = self.position;
        self.ticks += 1;
        // Averaging offsets makes the mean of equal values exact, so a resting robot gets the same bits every tick.
        CheckedCommand(std::array::from_fn(|j| {
            let behind: f64 = self.recent[..self.window].iter().map(|past| past[j] - self.position[j]).sum();
            self.position[j] + behind / self.window as f64
        }))
    }
}

/// The highest speed for this tick after which braking in whole ticks still ends within `room`.
fn stoppable_speed(room: f64, acceleration: f64) -> f64 {
    let steps = room / (acceleration * DT * DT);
    let ticks = ((2.0 * steps + 0.25).sqrt() - 0.5).floor();
    acceleration * DT * (steps / (ticks + 1.0) + ticks / 2.0)
}
