//! What the robot is doing and who has it, and how each activity goes on to its end.

use std::time::Duration;

use rgbs_core::device::Request;
use rgbs_core::{ARM, Joints, Pilot, Time};
use rgbs_safety::{Fault, Mode};

use super::Control;
use crate::Start;
use crate::infer::Plan;
use crate::observe::Run;

const PLAN_LIMIT: Duration = Duration::from_secs(1);
/// For the arm's joints and the hand's, in rad/s.
const HOME_SPEEDS: [f64; 2] = [0.3, 1.0];
const RELEASE_SPEEDS: [f64; 2] = [0.3, 0.5];
/// How far one release straightens each motor that curls a finger.
const RELEASE_RAD: f64 = 0.6;
const CURLING_MOTORS: [usize; 11] = [1, 2, 3, 5, 6, 7, 9, 10, 11, 14, 15];

#[derive(Clone, Copy)]
pub(super) enum Activity {
    Policy {
        start: Start,
        ends: Time,
        turn: Turn,
    },
    /// An operator alone.
    Teleoperation,
    /// Along a straight line. Touch is zeroed at the end of the one that goes home.
    Move {
        goal: Joints,
        ends: Time,
        is_home: bool,
    },
}

/// Who has the robot during a policy's run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    /// Its plans count from this observation on.
    Policy {
        since: Time,
    },
    Operator,
    /// The policy's, once the robot is at rest.
    HandingBack,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Release {
    No,
    /// For the robot to rest and the hand to be enabled.
    Waiting,
    Opening,
}

impl Control {
    /// Moves whatever was asked for on to its next step, or to its end.
    pub(super) fn progress(&mut self, now: Time) {
        let at_rest = self.motors.guard.is_at_rest();
        if at_rest && self.supervisor.resume(now) {
            self.plan_afresh(now);
        }
        self.share_with_operator(now, at_rest);
        match (self.supervisor.mode(), self.activity) {
            (Mode::Running | Mode::Paused, Some(Activity::Policy { ends, .. } | Activity::Move { ends, .. }))
                if now >= ends =>
            {
                self.supervisor.stop()
            }
            (Mode::Running, Some(Activity::Policy { .. } | Activity::Teleoperation)) => {
                self.take_plan(now).unwrap_or_else(|fault| self.raise(now, fault))
            }
            (Mode::Running, Some(Activity::Move { is_home, .. })) if self.schedule.has_arrived(&self.motors.guard) => {
                self.arrive(is_home)
            }
            _ => {}
        }
        if self.supervisor.mode() == Mode::Running {
            let limit = self.motors.guard.limits().settings().grip;
            self.grip.watch(now, &self.sensors.forces(), limit).unwrap_or_else(|fault| self.raise(now, fault));
        }
        self.activity.take_if(|_| !matches!(self.supervisor.mode(), Mode::Running | Mode::Paused));
        match self.release {
            Release::No => {}
            _ if self.motors.hand_is_off() => self.release = Release::No,
            Release::Waiting if at_rest && self.motors.hand_follows() => self.open_hand(now),
            Release::Opening if self.schedule.has_arrived(&self.motors.guard) => {
                self.stop();
                self.completed = true;
            }
            Release::Waiting | Release::Opening => {}
        }
        if self.shutting_down && at_rest {
            self.motors.disable(&mut self.sensors);
        }
    }

    /// A closed clutch takes the robot from a policy. Only an order gives it back: lost input must start nothing.
    fn share_with_operator(&mut self, now: Time, at_rest: bool) {
        if self.clutch.armed && at_rest && self.supervisor.start() {
            self.activity = Some(Activity::Teleoperation);
            self.plan_afresh(now);
        }
        let was_waiting = self.pilot() == Pilot::Waiting;
        self.clutch.update(now, self.run().is_some(), self.sensors.slack);
        if let Some(Activity::Policy { turn, .. }) = &mut self.activity {
            if self.clutch.closed().is_some() {
                *turn = Turn::Operator;
            } else if *turn == Turn::HandingBack && at_rest {
                *turn = Turn::Policy { since: now };
            }
        }
        // The goals that were held are the eased ones. Easing them again would loosen the grip at a stroke.
        if was_waiting && self.pilot() != Pilot::Waiting {
            self.grip.reset();
        }
    }

    /// Starts the activity from rest. Any observation or plan from before now belongs to another run.
    pub(super) fn plan_afresh(&mut self, now: Time) {
        (self.run, self.planned, self.steered) = (self.run + 1, now, false);
        self.grip.reset();
        match self.activity {
            Some(Activity::Policy { start, .. }) => self.schedule.restart(now, &self.motors.guard, start.speed),
            Some(Activity::Teleoperation) => self.schedule.restart(now, &self.motors.guard, 1.0),
            Some(Activity::Move { goal, .. }) => self.schedule.line(now, &self.motors.guard, &goal, HOME_SPEEDS),
            None => {}
        }
    }

    fn take_plan(&mut self, now: Time) -> Result<(), Fault> {
        let (is_new, shadow) = (self.channels.plans.update(), self.is_shadow());
        let since = match self.activity {
            Some(Activity::Policy { turn: Turn::Policy { since }, .. }) => Some(since),
            _ => None,
        };
        match self.channels.plans.output_buffer() {
            Some(Plan::Failed { run }) if *run == self.run => return Err(Fault::PolicyFailed),
            _ if since.is_none() => self.planned = now,
            Some(Plan::Chunk(chunk)) if is_new && chunk.run == self.run && Some(chunk.observed) >= since => {
                if let Some(measured) = self.sensors.measured().filter(|_| shadow) {
                    self.motors.guard.admit(chunk.clone().rows_mut(), &measured)?;
                } else {
                    let adjusted = self.schedule.accept(chunk, &self.motors.guard)?;
                    self.counts.clamped_rows += adjusted.clamped;
                    self.counts.lifted_rows += adjusted.lifted;
                }
                self.counts.plans += 1;
                self.planned = now;
            }
            _ if now - self.planned >= PLAN_LIMIT * self.sensors.slack => {
                return Err(Fault::NoPlan { age: now - self.planned });
            }
            _ => {}
        }
        Ok(())
    }

    fn arrive(&mut self, is_home: bool) {
        self.supervisor.stop();
        self.completed = true;
        if is_home && !self.is_holding() {
            self.sensors.boards.iter_mut().for_each(|board| _ = board.device.request(Request::Tare));
        }
    }

    fn open_hand(&mut self, now: Time) {
        let (guard, Some(hand)) = (&self.motors.guard, self.sensors.hand.newest) else { return };
        let mut open = *guard.position();
        for motor in CURLING_MOTORS {
            let straighter = (hand.value.position[motor] - RELEASE_RAD).max(guard.limits().lower()[ARM + motor]);
            open[ARM + motor] = straighter.min(open[ARM + motor]);
        }
        self.schedule.line(now, guard, &open, RELEASE_SPEEDS);
        self.grip.reset();
        self.release = Release::Opening;
    }

    pub(super) fn run(&self) -> Option<Run> {
        match (self.supervisor.mode(), self.activity) {
            (Mode::Running, Some(Activity::Policy { start, .. })) => {
                Some(Run { number: self.run, seed: Some(start.seed) })
            }
            (Mode::Running, Some(Activity::Teleoperation)) => Some(Run { number: self.run, seed: None }),
            _ => None,
        }
    }

    pub(super) fn pilot(&self) -> Pilot {
        match self.activity {
            _ if self.run().is_none() => Pilot::None,
            Some(Activity::Policy { turn: Turn::Policy { .. }, .. }) => Pilot::Policy,
            _ if self.clutch.closed().is_some() => Pilot::Operator,
            _ => Pilot::Waiting,
        }
    }

    pub(super) fn is_shadow(&self) -> bool {
        matches!(self.activity, Some(Activity::Policy { start, .. }) if start.shadow)
    }
}
