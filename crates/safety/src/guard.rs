//! Follows a moving target within the limits of position, speed, acceleration, jerk and the workspace.
//!
//! A tracker keeps all but the jerk, and can always stop in time. The command is the mean of its last `n` positions.
//! A mean keeps every bound that its terms keep, and spreads any change of acceleration over `n` ticks, which bounds
//! the jerk. There is no solver, so there is nothing that can fail to converge.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rgbs_core::{ARM, ArmJoints, HandJoints, JOINTS, Joints, TICK, join, split};

use crate::limits::MAX_SMOOTHING_TICKS;
use crate::{Clearance, DT, Envelope, Limits};

/// How fast a small tracking error decays, per second.
const GAIN: f64 = 40.0;
/// How far from an obstacle the robot must be able to stop.
pub(crate) const MARGIN_M: f64 = 0.003;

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
    pub(crate) envelope: Arc<Envelope>,
    position: Joints,
    velocity: Joints,
    recent: [Joints; MAX_SMOOTHING_TICKS],
    window: usize,
    ticks: usize,
}

impl Guard {
    /// At rest with every joint at zero. Seat it where the robot is before sending its commands.
    pub fn new(limits: Limits, envelope: Arc<Envelope>) -> Self {
        let (zero, window) = ([0.0; JOINTS], limits.smoothing_ticks());
        Self { limits, envelope, position: zero, velocity: zero, recent: [zero; MAX_SMOOTHING_TICKS], window, ticks: 0 }
    }

    /// Puts these joints at rest at their values in `at`, because the hardware is there. Refuses values that are not
    /// finite. A joint that is seated outside its range can only move towards it.
    #[must_use]
    pub fn seat(&mut self, joints: Range<usize>, at: &Joints) -> bool {
        let at = &at[joints.clone()];
        let finite = at.iter().all(|q| q.is_finite());
        if finite {
            self.velocity[joints.clone()].fill(0.0);
            for position in self.recent.iter_mut().chain([&mut self.position]) {
                position[joints.clone()].copy_from_slice(at);
            }
        }
        finite
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Only at rest: the robot might not be able to stop within the new ones.
    #[must_use]
    pub fn set_limits(&mut self, limits: Limits) -> bool {
        let at_rest = self.is_at_rest();
        if at_rest {
            (self.limits, self.window) = (limits, limits.smoothing_ticks());
            self.recent.fill(self.position);
        }
        at_rest
    }

    /// How far commands lag their targets. A caller that knows its future aims this far ahead.
    pub fn lag(&self) -> Duration {
        TICK * (self.window as u32 - 1) / 2
    }

    /// Where the tracker is, which commands reach [`Self::lag`] later.
    pub fn position(&self) -> &Joints {
        &self.position
    }

    /// The latest command.
    pub fn command(&self) -> CheckedCommand {
        // Averaging offsets makes the mean of equal values exact, so a resting robot gets the same bits every tick.
        CheckedCommand(std::array::from_fn(|j| {
            let behind: f64 = self.recent[..self.window].iter().map(|past| past[j] - self.position[j]).sum();
            self.position[j] + behind / self.window as f64
        }))
    }

    /// Whether braking would leave the command as it is.
    pub fn is_at_rest(&self) -> bool {
        self.velocity == [0.0; JOINTS] && self.recent[..self.window].iter().all(|past| *past == self.position)
    }

    pub fn clearance(&self, joints: &Joints) -> Clearance {
        self.envelope.clearance(joints, &self.limits.settings().workspace)
    }

    /// The part of the step from `from` to `to`, at most all of it, that every speed limit allows in one tick.
    pub fn pace(&self, from: &Joints, to: &Joints) -> f64 {
        let motion = self.limits.motion();
        let joints = (0..JOINTS).map(|j| motion.of(j).speed * DT / (to[j] - from[j]).abs());
        joints.fold(self.tool_pace(from, to), f64::min)
    }

    /// One tick towards `target`, which itself moves at `velocity`. Brakes if either is not finite.
    pub fn follow(&mut self, target: &Joints, velocity: &Joints) -> CheckedCommand {
        let mut wanted = self.wanted(target, velocity);
        let pace = self.tool_pace(&self.position, &self.stepped(&wanted));
        wanted[..ARM].iter_mut().for_each(|speed| *speed *= pace);

        // The arm brakes if going on would move its stopping point into an obstacle. The fingers are the same in
        // both cases: they are too weak to do harm, and must always be able to let go.
        let going = self.reachable(&wanted);
        wanted[..ARM].fill(0.0);
        let braking = self.reachable(&wanted);
        let [if_going, if_braking] = [going, braking].map(|velocity| self.clearance(&self.stopping_point(&velocity)));
        self.advance(if if_going.closing_on(&if_braking, MARGIN_M).is_some() { braking } else { going })
    }

    /// As [`Self::follow`] for the hand, while the arm brakes.
    pub fn follow_with_hand(&mut self, target: &Joints, velocity: &Joints) -> CheckedCommand {
        let mut wanted = self.wanted(target, velocity);
        wanted[..ARM].fill(0.0);
        self.advance(self.reachable(&wanted))
    }

    /// One tick of stopping. The arm brakes; the hand's goals, and so its grip, stay where they come to rest.
    pub fn brake(&mut self) -> CheckedCommand {
        self.advance(self.reachable(&[0.0; JOINTS]))
    }

    /// The velocity that closes on the target fastest without overshooting it.
    fn wanted(&self, target: &Joints, velocity: &Joints) -> Joints {
        if !target.iter().chain(velocity).all(|x| x.is_finite()) {
            return [0.0; JOINTS];
        }
        let (target, motion) = (self.limits.clamp(target), self.limits.motion());
        std::array::from_fn(|j| {
            let rates = motion.of(j);
            let feed = velocity[j].clamp(-rates.speed, rates.speed);
            let error = target[j] - feed * DT - self.position[j];
            let closing = (GAIN * error.abs()).min(stoppable_speed(error.abs(), rates.acceleration));
            (feed + closing.copysign(error)).clamp(-rates.speed, rates.speed)
        })
    }

    /// Counts only the motion that the arm causes.
    fn tool_pace(&self, from: &Joints, to: &Joints) -> f64 {
        self.envelope.pace(from, &join(&split(to).0, &split(from).1), self.limits.settings())
    }

    fn stepped(&self, velocity: &Joints) -> Joints {
        std::array::from_fn(|j| self.position[j] + velocity[j] * DT)
    }

    /// The velocity nearest to `wanted` that one tick can reach and that can still stop within each joint's range.
    fn reachable(&self, wanted: &Joints) -> Joints {
        let motion = self.limits.motion();
        std::array::from_fn(|j| {
            let (acceleration, now) = (motion.of(j).acceleration, self.velocity[j]);
            let most = |room: f64| stoppable_speed(room.max(0.0), acceleration);
            let (down, up) = (self.position[j] - self.limits.lower()[j], self.limits.upper()[j] - self.position[j]);
            wanted[j].clamp(-most(down), most(up)).clamp(now - acceleration * DT, now + acceleration * DT)
        })
    }

    /// Where one tick at `velocity`, and then braking, would end.
    fn stopping_point(&self, velocity: &Joints) -> Joints {
        let motion = self.limits.motion();
        std::array::from_fn(|j| {
            let (speed, step) = (velocity[j].abs(), motion.of(j).acceleration * DT);
            let ticks = (speed / step).floor();
            self.position[j] + (DT * (ticks + 1.0) * (speed - step * ticks / 2.0)).copysign(velocity[j])
        })
    }

    fn advance(&mut self, velocity: Joints) -> CheckedCommand {
        (self.position, self.velocity) = (self.stepped(&velocity), velocity);
        self.recent[self.ticks % self.window] = self.position;
        self.ticks += 1;
        self.command()
    }
}

/// The highest speed for this tick after which braking in whole ticks still ends within `room`.
fn stoppable_speed(room: f64, acceleration: f64) -> f64 {
    let steps = room / (acceleration * DT * DT);
    let ticks = ((2.0 * steps + 0.25).sqrt() - 0.5).floor();
    acceleration * DT * (steps / (ticks + 1.0) + ticks / 2.0)
}
