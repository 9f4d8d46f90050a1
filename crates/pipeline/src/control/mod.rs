//! The control tick: read the devices, decide the state, schedule, guard, command.
//! It never allocates, locks, logs or blocks.

mod activity;
mod orders;
mod publish;

use std::time::{Duration, Instant};

use rgbs_core::device::{Phase, Request};
use rgbs_core::{ARM, JOINTS, Pilot, TICK, Tick, Time, join, split};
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
use crate::{Counts, Rules, Stage};
use activity::{Activity, Release, Turn};

pub use orders::{Order, Refusal, Start};

const LATE_TICK: Duration = Duration::from_millis(20);
const SUSPENDED: Duration = Duration::from_millis(100);

pub(crate) struct Channels {
    pub plans: triple_buffer::Output<Option<Plan>>,
    pub run: triple_buffer::Input<Option<Run>>,
    pub operator: Links,
    pub timer: Timer,
}

pub struct Control {
    sensors: Sensors,
    motors: Motors,
    supervisor: Supervisor,
    rules: Option<Rules>,
    /// What it does while running or paused.
    activity: Option<Activity>,
    release: Release,
    completed: bool,
    shutting_down: bool,
    clutch: Clutch,
    /// Whether an operator has closed the clutch in this activity.
    steered: bool,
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
            steered: false,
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

    fn drive(&mut self, now: Time) {
        if Motors::backlogged(&self.sensors) {
            self.motors.freeze(0..ARM);
        }
        let pilot = self.pilot();
        if let Some(steer) = self.clutch.closed().filter(|_| pilot == Pilot::Operator) {
            self.schedule.steer(&self.motors.guard, &steer.target);
            self.steered = true;
        }
        let command = match self.supervisor.mode() {
            _ if self.is_shadow() => return,
            _ if self.release == Release::Opening => self.follow(now, true),
            Mode::Running if pilot == Pilot::Waiting => self.wait(now),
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

    /// The robot brakes, but a finger that presses too hard is still eased. Not before the operator has steered:
    /// arming alone moves nothing, and what it finds may be the last of a grip that a stuck node has eased already.
    fn wait(&mut self, now: Time) -> CheckedCommand {
        let guard = &mut self.motors.guard;
        let measured = self.sensors.measured().unwrap_or(*guard.position());
        let giving_way = self.grip.giving_way(guard.position(), &measured);
        let command = if self.steered { guard.brake_arm(&giving_way) } else { guard.brake() };
        self.schedule.wait(now, guard);
        command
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
}
