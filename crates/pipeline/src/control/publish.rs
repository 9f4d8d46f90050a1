//! What the control stage says of itself, to the other stages and to whoever gives it orders.

use rgbs_core::{Time, split};
use rgbs_safety::Mode;

use super::{Activity, Control, Release};
use crate::{State, Status};

impl Control {
    pub(super) fn publish(&mut self, now: Time) {
        self.channels.run.write(self.run());
        let commanded = if self.run().is_some() { self.schedule.planned() } else { self.motors.guard.position() };
        let helm = self.clutch.publish(self.pilot(), *commanded);
        self.channels.operator.status.write(Status {
            time: now,
            state: self.state(now),
            answered: self.answered,
            busy: self.is_busy(),
            completed: self.completed,
            shadow: self.is_shadow(),
            armed: helm.armed,
            pilot: helm.pilot,
            clutch: helm.following,
            commanded: helm.commanded,
            sent: *self.motors.guard.command().joints(),
            cause: self.supervisor.cause(),
            measured: self.sensors.measured(),
            holding: self.is_holding(),
            hardest_touch: self.sensors.forces().into_iter().fold(0.0, f32::max),
            suspect_node: self.suspect_node(now),
            counts: self.counts,
        });
    }

    pub(super) fn state(&self, now: Time) -> State {
        match self.supervisor.mode() {
            Mode::Faulted(_) => State::Faulted,
            Mode::Running => State::Running,
            Mode::Paused => State::Paused,
            Mode::Idle if self.motors.are_live() => State::Ready,
            Mode::Idle if self.sensors.any_stale(now).is_some() => State::Offline,
            Mode::Idle => State::Observing,
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        let moving = matches!(self.activity, Some(Activity::Move { .. }));
        moving || self.release != Release::No || self.motors.are_changing() || !self.motors.guard.is_at_rest()
    }

    pub(super) fn is_holding(&self) -> bool {
        self.sensors.hand.newest.is_some_and(|hand| self.skin.is_holding(&hand.value))
    }

    pub(super) fn suspect_node(&self, now: Time) -> Option<usize> {
        let open = self.rules.map(|rules| split(&rules.start).1);
        self.skin.suspect(now, &self.sensors.hand.newest?.value, open.as_ref())
    }
}
