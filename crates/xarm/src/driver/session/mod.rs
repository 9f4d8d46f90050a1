//! One connection to the controller, from its first request to its loss.

mod report;
mod steps;

use std::collections::VecDeque;
use std::time::Duration;

use rgbs_core::device::{Phase, Request};
use rgbs_core::{TICK, Time};
use rgbs_safety::Limits;

use super::exchange::{Exchange, Sent};
use super::sensing::Sensing;
use super::settings::Settings;
use super::stream::Stream;
use super::{ArmPort, Now, Wire};
use crate::codec::{Channel, Command, Condition, Identity, Reply, register, status};
use crate::geometry::is_near_nominal;
use crate::{Config, Origins, XarmError, codes};
use steps::Step;

/// The first firmware to give measured joints, and the first to have port 30000.
const MEASURING_FIRMWARE: [u16; 3] = [1, 9, 0];
const MOTION_PORT_FIRMWARE: [u16; 3] = [2, 1, 0];
/// The maker warns that polling above 100 Hz can disturb the controller.
const POLL_PERIOD: Duration = Duration::from_millis(10);
/// An idle control port is asked for its codes, which also shows that it is alive.
const IDLE_PERIOD: Duration = Duration::from_millis(20);
const MAX_POLLS: usize = 3;

pub(super) struct Session {
    config: Config,
    limits: Limits,
    exchange: Exchange,
    sensing: Sensing,
    stream: Stream,
    steps: VecDeque<Step>,
    step_began: Time,
    last_poll: Time,
    phase: Phase,
    /// The first cause, and when it was seen.
    fault: Option<(XarmError, Time)>,
    identity: Identity,
    origins: Option<Origins>,
    has_odd_origins: bool,
    error: u8,
    warning: u8,
    readiness: Readiness,
}

/// How far this driver has left the arm able to move.
#[derive(Clone, Copy, PartialEq)]
enum Readiness {
    Safe,
    Armed,
    Stopping,
}

impl Session {
    pub fn open(config: &Config, limits: &Limits, owes_stop: bool, now: Now, wire: &mut dyn Wire) -> Self {
        wire.open(Channel::Control);
        Self {
            config: *config,
            limits: *limits,
            exchange: Exchange::default(),
            sensing: Sensing::default(),
            stream: Stream::new(config, limits),
            steps: steps::connecting(owes_stop),
            step_began: now.awake,
            last_poll: now.awake,
            phase: Phase::Offline,
            fault: None,
            identity: Identity::default(),
            origins: None,
            has_odd_origins: false,
            error: 0,
            warning: 0,
            readiness: if owes_stop { Readiness::Stopping } else { Readiness::Safe },
        }
    }

    pub fn request(&mut self, request: Request, now: Now, wire: &mut dyn Wire) {
        match (request, self.phase) {
            (Request::Enable, Phase::Observing) if self.steps.is_empty() => self.steps = self.enabling(),
            (Request::Clear, Phase::Faulted) if self.steps.is_empty() => self.steps = steps::clearing(),
            (Request::Disable, Phase::Observing | Phase::Enabled) => {
                // A daemon that crashed may have left it ready.
                self.readiness = Readiness::Armed;
                self.disable(now, wire);
            }
            _ => {}
        }
    }

    fn settings(&self) -> Settings {
        Settings::new(&self.config, &self.limits, &self.identity)
    }

    fn disable(&mut self, now: Now, wire: &mut dyn Wire) {
        self.steps.clear();
        self.phase = Phase::Observing;
        self.halt(now, wire);
    }

    /// Stops the arm if this driver made it ready, without waiting for earlier requests.
    pub fn halt(&mut self, now: Now, wire: &mut dyn Wire) {
        if self.readiness == Readiness::Armed {
            self.readiness = Readiness::Stopping;
            self.exchange.call(Command::Stop, now, wire);
        }
    }

    fn fail(&mut self, cause: XarmError, now: Now, wire: &mut dyn Wire) {
        self.steps.clear();
        self.halt(now, wire);
        if cause == XarmError::Interrupted {
            self.exchange.post(Command::Codes, now, wire);
        }
        (self.phase, self.fault) = (Phase::Faulted, Some((cause, now.awake)));
    }

    /// An error ends the connection.
    pub fn step(&mut self, now: Now, port: &mut ArmPort, wire: &mut dyn Wire) -> Result<(), XarmError> {
        let timeout = Duration::from_secs_f64(self.config.timeout);
        if port.is_abandoned() && matches!(self.phase, Phase::Observing | Phase::Enabled) {
            self.disable(now, wire);
        }
        let patience = self.exchange.patience(timeout);
        self.exchange.read(wire)?;
        while let Some((sent, reply)) = self.exchange.reply(now) {
            self.learn(&sent, &reply, now, wire)?;
            if let Err(cause) = self.judge(&sent, &reply) {
                self.fail(cause, now, wire);
            }
        }
        match self.exchange.overdue(now, timeout) {
            // Firmware that lacks a register may not answer at all.
            None | Some((Command::Origins, _)) => {}
            Some((_, limit)) => return Err(XarmError::Silent { channel: Channel::Control, limit }),
        }
        self.sensing.read(now, patience, self.exchange.is_prompt(now), wire)?;
        self.sensing.fresh.drain(..).for_each(|sample| port.publish(sample));
        if let Err(cause) = self.follow(now, port, wire).and_then(|()| self.advance(now, timeout, wire)) {
            self.fail(cause, now, wire);
        }
        self.poll(now, wire);
        port.monitor.set_unanswered(self.exchange.waiting(register::SERVO) as u32);
        Ok(())
    }

    /// Keeps what a reply says.
    fn learn(&mut self, sent: &Sent, reply: &Reply, now: Now, wire: &mut dyn Wire) -> Result<(), XarmError> {
        match sent.command {
            Command::Version => {
                self.identity = identify(reply.text())?;
                self.sensing.open(self.identity.firmware >= MOTION_PORT_FIRMWARE, now, wire);
            }
            Command::Origins => {
                self.origins = reply.origins().filter(is_near_nominal);
                self.has_odd_origins = self.origins != reply.origins();
                // Asking for an unknown register latches a warning, which is ours to take back.
                if reply.has(status::WARNING) && self.warning == 0 {
                    self.steps.push_front(Step::Call(Command::ClearWarning));
                }
            }
            Command::Codes => {
                [self.error, self.warning] = reply.codes().unwrap_or([self.error, self.warning]);
                self.sensing.set_readable(!codes::voids_joints(self.error), now);
                if let Some((cause @ XarmError::Interrupted, _)) = self.fault.as_mut().filter(|_| self.error != 0) {
                    *cause = XarmError::Controller(self.error);
                }
            }
            Command::MeasuredJoints if self.is_explained(reply) => {
                self.sensing.accept(sent.at.clock + (now.clock - sent.at.clock) / 2, reply.joints());
            }
            // Only a later report can confirm these.
            Command::Ready => self.sensing.condition = None,
            Command::SetPayload(_) => self.sensing.status = None,
            Command::Stop if self.readiness == Readiness::Stopping => self.readiness = Readiness::Safe,
            _ => {}
        }
        let is_news = !self.is_explained(reply) || reply.has(status::WARNING) != (self.warning != 0);
        if is_news && matches!(sent.command, Command::Servo(_) | Command::MeasuredJoints) {
            self.ask(Command::Codes, register::CODES, now, wire);
        }
        Ok(())
    }

    /// Whether the reply's error bit agrees with the known error code.
    fn is_explained(&self, reply: &Reply) -> bool {
        reply.has(status::ERROR) == (self.error != 0)
    }

    fn check_error(&self) -> Result<(), XarmError> {
        if self.error == 0 { Ok(()) } else { Err(XarmError::Controller(self.error)) }
    }

    fn judge(&self, sent: &Sent, reply: &Reply) -> Result<(), XarmError> {
        match (self.phase, sent.command) {
            (Phase::Offline | Phase::Faulted, _) => Ok(()),
            _ if self.error != 0 => Err(XarmError::Controller(self.error)),
            _ if reply.has(status::ERROR) => Err(XarmError::Interrupted),
            (Phase::Enabled, Command::Servo(_)) if reply.has(status::NOT_READY) => Err(XarmError::Interrupted),
            _ if reply.has(status::INVALID) => Err(XarmError::Refused(sent.register)),
            (_, Command::Reduced) => {
                self.settings().check_reduced(&reply.reduced().ok_or(XarmError::Refused(sent.register))?)
            }
            _ => Ok(()),
        }
    }

    /// Takes the command in every phase, so that none is left over from before enabling.
    fn follow(&mut self, now: Now, port: &mut ArmPort, wire: &mut dyn Wire) -> Result<(), XarmError> {
        let command = port.command();
        if self.phase != Phase::Enabled {
            return Ok(());
        }
        if !self.sensing.condition.is_some_and(|found| found.is_ready_in(Condition::SERVO_MODE)) {
            return Err(XarmError::Interrupted);
        }
        if let (Some(command), Some(measured)) = (command, self.sensing.measured)
            && let Some(target) =
                self.stream.target(&command.arm(), &measured.value, self.exchange.waiting(register::SERVO))?
        {
            self.exchange.post(Command::Servo(target), now, wire);
        }
        Ok(())
    }

    fn poll(&mut self, now: Now, wire: &mut dyn Wire) {
        if self.exchange.is_busy() {
            return;
        }
        if self.sensing.needs_polling() && now.awake - self.last_poll >= POLL_PERIOD {
            self.last_poll = now.awake;
            self.ask(Command::MeasuredJoints, register::JOINTS, now, wire);
        }
        if now.awake - self.exchange.last_sent >= IDLE_PERIOD {
            self.ask(Command::Codes, register::CODES, now, wire);
        }
    }

    fn ask(&mut self, command: Command, register: u8, now: Now, wire: &mut dyn Wire) {
        if self.exchange.waiting(register) < MAX_POLLS {
            self.exchange.post(command, now, wire);
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn is_armed(&self) -> bool {
        self.readiness != Readiness::Safe
    }

    /// The stream has ended, and the code that says why is on its way. That is worth up to a tick.
    pub fn is_explaining(&self, now: Now) -> bool {
        matches!(self.fault, Some((XarmError::Interrupted, since)) if now.awake - since < TICK)
    }

    pub fn origins(&self) -> Option<&Origins> {
        self.origins.as_ref()
    }
}

fn identify(found: String) -> Result<Identity, XarmError> {
    let expected = match Identity::parse(&found) {
        Some(Identity { axes: 6, model: 6, firmware, .. }) if firmware < MEASURING_FIRMWARE => {
            "firmware 1.9.0 or later, which reports measured joints; update it from UFACTORY Studio"
        }
        Some(identity @ Identity { axes: 6, model: 6, .. }) => return Ok(identity),
        Some(_) => "an xArm6, whose text starts with 6,6; check `arm.host`",
        None => "a text like 6,6,XI1305,AC1303,v2.5.0; check `arm.host`, or update the firmware from UFACTORY Studio",
    };
    Err(XarmError::Unsupported { found, expected })
}
