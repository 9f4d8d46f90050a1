//! The control tick: read the devices, decide the state, schedule, guard, command.
//! It never allocates, locks, logs or blocks.

use std::time::Duration;

use rgbs_core::device::{Phase, Request};
use rgbs_core::{Chunk, TICK, Tick, Time};
use rgbs_safety::{Guard, Limits};

use crate::operator::ControlLinks;
use crate::schedule::Schedule;
use crate::sensors::Sensors;
use crate::{Fault, Order, Run, State, Status};

/// The xArm's SDK allows five seconds for enabling alone.
const ENABLE_LIMIT: Duration = Duration::from_secs(8);
/// A run resumes by itself only if its data comes back this soon.
const PAUSE_LIMIT: Duration = Duration::from_millis(500);
/// Counted from when the next plan was due.
const PLAN_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Mode {
    Idle,
    Enabling { since: Time },
    Ready,
    Running { run: Run, plan_due: Time },
    Paused { seed: u64, since: Time },
    Faulted(Fault),
}

pub struct Control {
    sensors: Sensors,
    limits: Limits,
    schedule: Schedule,
    /// There is one only while the devices follow commands.
    guard: Option<Guard>,
    mode: Mode,
    runs: u64,
    due: Time,
    chunks: triple_buffer::Output<Option<Chunk>>,
    run: triple_buffer::Input<Option<Run>>,
    links: ControlLinks,
}

impl Control {
    pub(crate) fn new(
        sensors: Sensors,
        limits: Limits,
        chunks: triple_buffer::Output<Option<Chunk>>,
        run: triple_buffer::Input<Option<Run>>,
        links: ControlLinks,
    ) -> Self {
        let schedule = Schedule::new(limits);
        Self { sensors, limits, schedule, guard: None, mode: Mode::Idle, runs: 0, due: Time(0), chunks, run, links }
    }

    /// When the next tick should run.
    pub fn due(&self) -> Time {
        self.due
    }

    pub fn step(&mut self, now: Time) {
        // A late tick makes one ordinary step. Catching up would send a burst, which the arm takes as a jump.
        self.due = if now - self.due < TICK / 2 { self.due + TICK } else { now + TICK };
        self.sensors.read();
        while let Ok(order) = self.links.orders.pop() {
            self.obey(order, now);
        }
        self.mode = self.next_mode(now).unwrap_or_else(Mode::Faulted);
        self.drive(now);
        self.publish(now);
    }

    fn obey(&mut self, order: Order, now: Time) {
        match (order, self.mode) {
            (Order::Enable, Mode::Idle) if self.sensors.stale(now).is_none() => {
                self.sensors.request(Request::Enable);
                self.mode = Mode::Enabling { since: now };
            }
            (Order::Start { seed }, Mode::Ready) => self.mode = self.start(seed, now).unwrap_or(Mode::Ready),
            (Order::Stop, Mode::Running { .. } | Mode::Paused { .. }) => self.mode = Mode::Ready,
            _ => {}
        }
    }

    /// A run starts only from rest, and with every device's data fresh.
    fn start(&mut self, seed: u64, now: Time) -> Option<Mode> {
        let guard = self.guard.as_ref().filter(|guard| guard.is_at_rest() && self.sensors.stale(now).is_none())?;
        self.schedule.restart(now, &guard.stopping_point(), guard.lag());
        self.runs += 1;
        Some(Mode::Running { run: Run { number: self.runs, seed }, plan_due: now })
    }

    fn next_mode(&mut self, now: Time) -> Result<Mode, Fault> {
        let (stale, not_enabled) = (self.sensors.stale(now), self.sensors.not_enabled());
        Ok(match (self.mode, not_enabled) {
            (Mode::Idle | Mode::Faulted(_), _) => self.mode,
            (Mode::Enabling { since }, Some((device, Phase::Observing))) if now - since > ENABLE_LIMIT => {
                return Err(Fault::NotEnabled { device, limit: ENABLE_LIMIT });
            }
            (Mode::Enabling { .. }, Some((_, Phase::Observing))) => self.mode,
            (_, Some((device, phase))) => return Err(Fault::Dropped { device, phase }),
            (Mode::Enabling { .. }, None) => {
                self.guard =
                    self.sensors.held().filter(|_| stale.is_none()).and_then(|at| Guard::new(self.limits, &at));
                if self.guard.is_some() { Mode::Ready } else { self.mode }
            }
            (Mode::Ready, None) => self.mode,
            (Mode::Running { run, .. }, None) if stale.is_some() => Mode::Paused { seed: run.seed, since: now },
            (Mode::Running { run, plan_due }, None) => {
                Mode::Running { run, plan_due: self.take_plan(run, plan_due, now)? }
            }
            (Mode::Paused { seed, since }, None) => match stale {
                Some(fault) if now - since > PAUSE_LIMIT => return Err(fault),
                _ => self.start(seed, now).unwrap_or(self.mode),
            },
        })
    }

    /// Returns when the next plan is due.
    fn take_plan(&mut self, run: Run, due: Time, now: Time) -> Result<Time, Fault> {
        let is_new = self.chunks.update();
        match self.chunks.output_buffer() {
            Some(chunk) if is_new && chunk.run == run.number => {
                self.schedule.accept(chunk)?;
                Ok(now + chunk.period)
            }
            _ if now - due > PLAN_LIMIT => Err(Fault::NoPlan { age: now - due }),
            _ => Ok(due),
        }
    }

    fn drive(&mut self, now: Time) {
        let Some(guard) = &mut self.guard else { return };
        if !matches!(self.mode, Mode::Running { .. }) {
            return self.sensors.command(guard.brake());
        }
        let (target, velocity) = self.schedule.step(now);
        let command = guard.follow(&target, &velocity);
        self.sensors.command(command);
        if let Some(measured) = self.sensors.measured() {
            let requested = self.schedule.requested(now);
            self.links.ticks.send(Tick { time: now, requested, sent: *command.joints(), measured });
        }
    }

    fn publish(&mut self, now: Time) {
        let (state, run, fault) = match self.mode {
            Mode::Idle if self.sensors.stale(now).is_some() => (State::Offline, None, None),
            Mode::Idle | Mode::Enabling { .. } => (State::Observing, None, None),
            Mode::Ready => (State::Ready, None, None),
            Mode::Running { run, .. } => (State::Running, Some(run), None),
            Mode::Paused { .. } => (State::Paused, None, None),
            Mode::Faulted(fault) => (State::Faulted, None, Some(fault)),
        };
        self.run.write(run);
        self.links.status.write(Status { state, fault, at_rest: self.guard.as_ref().is_none_or(Guard::is_at_rest) });
    }
}
