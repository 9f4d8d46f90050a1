//! The control tick: read the devices, decide the state, schedule, guard, command.
//! It never allocates, locks, logs or blocks.

use std::time::{Duration, Instant};

use rgbs_core::device::{Phase, Request};
use rgbs_core::{ARM, JOINTS, Joints, Pilot, TICK, Tick, Time, join, split};
use rgbs_safety::{CheckedCommand, Fault, Grip, Mode, Reaction, Supervisor};

use crate::helm::Clutch;
use crate::infer::Plan;
use crate::motors::Motors;
use crate::observe::Run;
use crate::operator::Links;
use crate::schedule::Schedule;
use crate::sensors::Sensors;
use crate::skin::Skin;
use crate::timing::Timer;
use crate::{Counts, Rules, Stage, Start, State, Status};

const LATE_TICK: Duration = Duration::from_millis(20);
const SUSPENDED: Duration = Duration::from_millis(100);
const PLAN_LIMIT: Duration = Duration::from_secs(1);
/// For the arm's joints and the hand's, in rad/s.
const HOME_SPEEDS: [f64; 2] = [0.3, 1.0];
const RELEASE_SPEEDS: [f64; 2] = [0.3, 0.5];
/// How far one release straightens each motor that curls a finger.
const RELEASE_RAD: f64 = 0.6;
const CURLING_MOTORS: [usize; 11] = [1, 2, 3, 5, 6, 7, 9, 10, 11, 14, 15];

#[derive(Clone, Copy)]
pub(crate) enum Activity {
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
pub(crate) enum Turn {
    /// Its plans count from this observation on.
    Policy {
        since: Time,
    },
    Operator,
    /// The policy's, once the robot is at rest.
    HandingBack,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Release {
    No,
    /// For the robot to rest and the hand to be enabled.
    Waiting,
    Opening,
}

pub(crate) struct Channels {
    pub plans: triple_buffer::Output<Option<Plan>>,
    pub run: triple_buffer::Input<Option<Run>>,
    pub operator: Links,
    pub timer: Timer,
}

pub struct Control {
    pub(crate) sensors: Sensors,
    pub(crate) motors: Motors,
    pub(crate) supervisor: Supervisor,
    pub(crate) rules: Option<Rules>,
    /// What it does while running or paused.
    pub(crate) activity: Option<Activity>,
    pub(crate) release: Release,
    pub(crate) completed: bool,
    pub(crate) shutting_down: bool,
    pub(crate) clutch: Clutch,
    schedule: Schedule,
    grip: Grip,
    skin: Skin,
    run: u64,
    planned: Time,
    due: Option<Time>,
    answered: u64,
    counts: Counts,
    channels: Channels,
}

impl Control {
    pub(crate) fn new(
        sensors: Sensors,
        motors: Motors,
        grip: Grip,
        skin: Skin,
        clutch: Clutch,
        channels: Channels,
    ) -> Self {
        Self {
            sensors,
            motors,
            supervisor: Supervisor::default(),
            rules: None,
            activity: None,
            release: Release::No,
            completed: false,
            shutting_down: false,
            clutch,
            schedule: Schedule::default(),
            grip,
            skin,
            run: 0,
            planned: Time(0),
            due: None,
            answered: 0,
            counts: Counts::default(),
            channels,
        }
    }

    /// When the next tick should run.
    pub fn due(&self) -> Time {
        self.due.unwrap_or_default()
    }

    pub fn step(&mut self, now: Time) {
        let (began, late) = (Instant::now(), now - self.due.unwrap_or(now));
        // A late tick makes one ordinary step. Catching up would send a burst, which the arm takes as a jump.
        self.due = Some(if late < TICK / 2 { now - late + TICK } else { now + TICK });
        self.counts.ticks += 1;
        self.counts.skipped_ticks += late.div_duration_f64(TICK) as u64;

        self.detect(now, late);
        while let Ok((ticket, order)) = self.channels.operator.orders.pop() {
            let answer = self.obey(order, now);
            let _ = self.channels.operator.answers.push((ticket, answer));
            self.answered = ticket.0;
        }
        self.progress(now);
        self.drive(now);
        self.publish(now);
        self.channels.timer.record(Stage::Lateness, late);
        self.channels.timer.record(Stage::Control, began.elapsed());
    }

    fn detect(&mut self, now: Time, late: Duration) {
        if late > LATE_TICK * self.sensors.slack && self.motors.any_is_on() {
            let suspended = late + TICK > SUSPENDED * self.sensors.slack;
            self.motors.freeze(0..JOINTS);
            if self.release != Release::No {
                self.stop();
            }
            self.raise(
                now,
                if suspended { Fault::Suspended { gap: late + TICK } } else { Fault::TickLate { by: late } },
            );
        }
        let unreadable = self.sensors.read().filter(|_| self.motors.any_is_on());
        let [arm, hand] = self.motors.watch(now, &mut self.sensors);
        let stale = self.activity.and_then(|_| self.sensors.any_stale(now));
        for fault in [arm, hand, unreadable, stale].into_iter().flatten() {
            self.raise(now, fault);
        }
        self.skin.update(now, &self.sensors.forces());
        let hand = &mut self.sensors.hand.device;
        if self.skin.is_slipping(hand.monitor.phase() == Phase::Faulted) {
            hand.request(Request::KeepGrip);
        }
    }

    fn raise(&mut self, now: Time, fault: Fault) {
        let before = self.supervisor.mode();
        self.supervisor.raise(now, fault);
        self.clutch.armed &= !matches!(self.supervisor.mode(), Mode::Faulted(_));
        self.counts.pauses += u64::from(before == Mode::Running && self.supervisor.mode() == Mode::Paused);
        if fault.reaction() == Reaction::Halt {
            self.motors.halt_arm(&mut self.sensors);
        }
    }

    /// Moves whatever was asked for on to its next step, or to its end.
    fn progress(&mut self, now: Time) {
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
        self.clutch.update(now, self.run().is_some(), self.sensors.slack);
        if let Some(Activity::Policy { turn, .. }) = &mut self.activity {
            if self.clutch.closed().is_some() {
                *turn = Turn::Operator;
            } else if *turn == Turn::HandingBack && at_rest {
                *turn = Turn::Policy { since: now };
            }
        }
    }

    /// Starts the activity from rest. Any observation or plan from before now belongs to another run.
    pub(crate) fn plan_afresh(&mut self, now: Time) {
        (self.run, self.planned) = (self.run + 1, now);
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
            _ if now - self.planned >= PLAN_LIMIT => return Err(Fault::NoPlan { age: now - self.planned }),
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

    fn drive(&mut self, now: Time) {
        if Motors::backlogged(&self.sensors) {
            self.motors.freeze(0..ARM);
        }
        let pilot = self.pilot();
        if let Some(steer) = self.clutch.closed().filter(|_| pilot == Pilot::Operator) {
            self.schedule.steer(&self.motors.guard, &steer.target);
        }
        let command = match self.supervisor.mode() {
            _ if self.is_shadow() => return,
            _ if self.release == Release::Opening => self.follow(now, true),
            Mode::Running if pilot == Pilot::Waiting => {
                let command = self.motors.guard.brake();
                self.schedule.wait(now, &self.motors.guard);
                command
            }
            Mode::Running => self.follow(now, false),
            _ => self.motors.guard.brake(),
        };
        self.motors.send(now, command, &mut self.sensors);
        if let Some(measured) = self.sensors.measured().filter(|_| self.motors.any_is_on()) {
            let sent = *command.joints();
            let requested = if pilot == Pilot::None { sent } else { self.schedule.requested(now) };
            self.channels.operator.ticks.send(Tick { time: now, pilot, requested, sent, measured });
        }
    }

    fn follow(&mut self, now: Time, fingers_only: bool) -> CheckedCommand {
        let guard = &mut self.motors.guard;
        let measured = self.sensors.measured().unwrap_or(*guard.position());
        let (target, velocity) = self.schedule.step(now, guard, |planned| {
            let target = guard.limits().clamp(&self.grip.eased(planned, &measured));
            if fingers_only { join(&split(guard.position()).0, &split(&target).1) } else { target }
        });
        if fingers_only { guard.follow_with_hand(&target, &velocity) } else { guard.follow(&target, &velocity) }
    }

    fn publish(&mut self, now: Time) {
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

    fn run(&self) -> Option<Run> {
        match (self.supervisor.mode(), self.activity) {
            (Mode::Running, Some(Activity::Policy { start, .. })) => {
                Some(Run { number: self.run, seed: Some(start.seed) })
            }
            (Mode::Running, Some(Activity::Teleoperation)) => Some(Run { number: self.run, seed: None }),
            _ => None,
        }
    }

    pub(crate) fn pilot(&self) -> Pilot {
        match self.activity {
            _ if self.run().is_none() => Pilot::None,
            Some(Activity::Policy { turn: Turn::Policy { .. }, .. }) => Pilot::Policy,
            _ if self.clutch.closed().is_some() => Pilot::Operator,
            _ => Pilot::Waiting,
        }
    }

    pub(crate) fn state(&self, now: Time) -> State {
        match self.supervisor.mode() {
            Mode::Faulted(_) => State::Faulted,
            Mode::Running => State::Running,
            Mode::Paused => State::Paused,
            Mode::Idle if self.motors.are_live() => State::Ready,
            Mode::Idle if self.sensors.any_stale(now).is_some() => State::Offline,
            Mode::Idle => State::Observing,
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        let moving = matches!(self.activity, Some(Activity::Move { .. }));
        moving || self.release != Release::No || self.motors.are_changing() || !self.motors.guard.is_at_rest()
    }

    pub(crate) fn is_shadow(&self) -> bool {
        matches!(self.activity, Some(Activity::Policy { start, .. }) if start.shadow)
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.sensors.hand.newest.is_some_and(|hand| self.skin.is_holding(&hand.value))
    }

    pub(crate) fn suspect_node(&self, now: Time) -> Option<usize> {
        let open = self.rules.map(|rules| split(&rules.start).1);
        self.skin.suspect(now, &self.sensors.hand.newest?.value, open.as_ref())
    }
}
