//! Follows a moving target within the limits of position, speed, acceleration, jerk and the workspace.
//!
//! A tracker keeps all but the jerk, and can always stop in time. The command is the mean of its last `n` positions.
//! A mean keeps every bound that its terms keep, and spreads any change of acceleration over `n` ticks, which bounds
//! the jerk. There is no solver, so there is nothing that can fail to converge.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rgbs_core::{ArmJoints, HandJoints, JOINTS, Joints, TICK, join, lerp, split};

use crate::limits::MAX_SMOOTHING_TICKS;
use crate::{Clearance, DT, Envelope, Limits, Settings, is_finite, largest};

/// How fast a small tracking error decays, per second.
const GAIN: f64 = 40.0;
/// How far from an obstacle the robot must be able to stop.
pub(crate) const MARGIN_M: f64 = 0.003;
/// Pacing takes a step for a straight line, so a paced step is not exactly at the limit.
const PACED: f64 = 0.995;
/// Along the braking path. At the shipped limits it is shorter than this, and only its end is tested.
const PROBE_SPACING_RAD: f64 = 0.05;
/// Bounds the time that a tick takes.
const MAX_PROBES: u32 = 8;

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
    newest: usize,
}

impl Guard {
    /// At rest with every joint at zero. Seat it where the robot is before sending its commands.
    pub fn new(limits: Limits, envelope: Arc<Envelope>) -> Self {
        let (zero, window) = ([0.0; JOINTS], limits.smoothing_ticks());
        Self {
            limits,
            envelope,
            position: zero,
            velocity: zero,
            recent: [zero; MAX_SMOOTHING_TICKS],
            window,
            newest: 0,
        }
    }

    /// Puts these joints at rest at their values in `at`, because the hardware is there. Refuses values that are not
    /// finite. A joint that is seated outside its range can only move towards it.
    #[must_use]
    pub fn seat(&mut self, joints: Range<usize>, at: &Joints) -> bool {
        let at = &at[joints.clone()];
        let finite = is_finite(at);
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
    /// None of it, if either is not finite.
    pub fn pace(&self, from: &Joints, to: &Joints) -> f64 {
        if !(is_finite(from) && is_finite(to)) {
            return 0.0;
        }
        let motion = self.limits.motion();
        let joints = (0..JOINTS).map(|j| motion.of(j).speed * DT / (to[j] - from[j]).abs());
        joints.fold(self.tool_pace(from, to), f64::min)
    }

    /// One tick towards `target`, which itself moves at `velocity`. Brakes if either is not finite.
    pub fn follow(&mut self, target: &Joints, velocity: &Joints) -> CheckedCommand {
        let Some(wanted) = self.wanted(target, velocity) else { return self.brake() };
        // Limiting each joint's acceleration turns the velocity, which can speed the hand up. So it is paced again.
        let going = self.paced(&self.paced(&wanted));

        // The arm brakes if going on would still be too fast, or would turn its braking path into an obstacle. The
        // fingers are the same in both cases: they are too weak to do harm, and must always be able to let go.
        let braking = self.braking(&wanted);
        let slow_enough = (PACED..).contains(&self.tool_pace(&self.position, &self.stepped(&going)));
        self.advance(if slow_enough && self.can_stop_clear(&going, &braking) { going } else { braking })
    }

    /// As [`Self::follow`] for the hand, while the arm brakes.
    pub fn follow_with_hand(&mut self, target: &Joints, velocity: &Joints) -> CheckedCommand {
        self.advance(self.braking(&self.wanted(target, velocity).unwrap_or_default()))
    }

    /// One tick of stopping. The arm brakes; the hand's goals, and so its grip, stay where they come to rest.
    pub fn brake(&mut self) -> CheckedCommand {
        self.advance(self.braking(&[0.0; JOINTS]))
    }

    /// As [`Self::brake`], but the hand's goals head for this velocity in place of rest.
    pub fn brake_arm(&mut self, velocity: &Joints) -> CheckedCommand {
        if !is_finite(velocity) {
            return self.brake();
        }
        let speed = self.limits.settings().hand.speed;
        self.advance(self.braking(&velocity.map(|wanted| wanted.clamp(-speed, speed))))
    }

    /// The velocity that closes on the target fastest without overshooting it.
    fn wanted(&self, target: &Joints, velocity: &Joints) -> Option<Joints> {
        if !(is_finite(target) && is_finite(velocity)) {
            return None;
        }
        let (target, motion) = (self.limits.clamp(target), self.limits.motion());
        Some(std::array::from_fn(|j| {
            let rates = motion.of(j);
            let feed = velocity[j].clamp(-rates.speed, rates.speed);
            let error = target[j] - feed * DT - self.position[j];
            let closing = (GAIN * error.abs()).min(stoppable_speed(error.abs(), rates.acceleration));
            (feed + closing.copysign(error)).clamp(-rates.speed, rates.speed)
        }))
    }

    /// The reachable velocity nearest to `wanted`, once the arm's part is slowed to the tool and landing speeds.
    fn paced(&self, wanted: &Joints) -> Joints {
        let pace = self.tool_pace(&self.position, &self.stepped(wanted));
        self.reachable(&join(&split(wanted).0.map(|speed| speed * pace), &split(wanted).1))
    }

    /// The next velocity if the hand gets its part of `wanted` and the arm brakes. The arm's joints slow down in
    /// proportion: were one to stop first, the hand would swerve, and could speed up.
    fn braking(&self, wanted: &Joints) -> Joints {
        let arm = split(&self.velocity).0;
        let kept = (1.0 - self.limits.settings().arm.acceleration * DT / largest(&arm)).max(0.0);
        self.reachable(&join(&arm.map(|speed| speed * kept), &split(wanted).1))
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
            let [down, up] = self.room(j).map(|room| stoppable_speed(room, acceleration));
            wanted[j].clamp(-down, up).clamp(now - acceleration * DT, now + acceleration * DT)
        })
    }

    /// How far a joint may still go, down and up.
    fn room(&self, j: usize) -> [f64; 2] {
        [self.position[j] - self.limits.lower()[j], self.limits.upper()[j] - self.position[j]].map(|room| room.max(0.0))
    }

    /// Whether the way to a stop after a tick of `going` keeps the margin, or is no worse than that after `braking`.
    /// A long one can pass through an obstacle and end clear of it, so it is tested in several places.
    fn can_stop_clear(&self, going: &Joints, braking: &Joints) -> bool {
        let stops = [going, braking].map(|velocity| self.stopping_point(velocity));
        let length = largest(&std::array::from_fn(|j| stops[0][j] - self.position[j]));
        let probes = ((length / PROBE_SPACING_RAD).ceil() as u32).clamp(1, MAX_PROBES);
        (1..=probes).all(|probe| {
            let along = f64::from(probe) / f64::from(probes);
            let [if_going, if_braking] = stops.map(|stop| self.clearance(&lerp(&self.position, &stop, along)));
            if_going.closing_on(&if_braking, MARGIN_M).is_none()
        })
    }

    /// Where one tick at `velocity`, and then braking, would end.
    fn stopping_point(&self, velocity: &Joints) -> Joints {
        let Settings { arm, hand, .. } = self.limits.settings();
        let (arm_speeds, hand_speeds) = split(velocity);
        let seconds = coasting_time(largest(&arm_speeds), arm.acceleration);
        let travel = join(
            &arm_speeds.map(|speed| speed * seconds),
            &hand_speeds.map(|speed| speed * coasting_time(speed.abs(), hand.acceleration)),
        );
        std::array::from_fn(|j| {
            let [down, up] = self.room(j);
            self.position[j] + travel[j].clamp(-down, up)
        })
    }

    fn advance(&mut self, velocity: Joints) -> CheckedCommand {
        (self.position, self.velocity) = (self.stepped(&velocity), velocity);
        self.newest = (self.newest + 1) % self.window;
        self.recent[self.newest] = self.position;
        self.command()
    }
}

/// How long `speed` takes to cover the distance of one tick at it and then braking in whole ticks.
fn coasting_time(speed: f64, acceleration: f64) -> f64 {
    let steps = (speed / (acceleration * DT)).max(1.0);
    let ticks = steps.floor();
    DT * (ticks + 1.0) * (1.0 - ticks / (2.0 * steps))
}

/// The highest speed for this tick after which braking in whole ticks still ends within `room`.
fn stoppable_speed(room: f64, acceleration: f64) -> f64 {
    let steps = room / (acceleration * DT * DT);
    let ticks = ((2.0 * steps + 0.25).sqrt() - 0.5).floor();
    acceleration * DT * (steps / (ticks + 1.0) + ticks / 2.0)
}
