//! Connecting, enabling and clearing are each a list of steps, taken one at a time.

use std::collections::VecDeque;
use std::time::Duration;

use rgbs_core::device::Phase;

use super::{Readiness, Session};
use crate::codec::{Command, Condition};
use crate::driver::stream::Stream;
use crate::driver::{Now, Wire};
use crate::{XarmError, codes};

/// The first firmware to take a second byte with a mode.
const LONG_MODE_FIRMWARE: [u16; 3] = [1, 10, 0];
/// For a change to show in the reports, which come at 5 Hz. The timeout is added.
const WAIT_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) enum Step {
    Call(Command),
    AwaitReports,
    AwaitNoError,
    AwaitMode(u8),
    AwaitSettings,
    CheckFitness,
    Become(Phase),
}

pub(super) fn connecting(owes_stop: bool) -> VecDeque<Step> {
    let calls =
        [Some(Command::Version), owes_stop.then_some(Command::Stop), Some(Command::Codes), Some(Command::Origins)];
    calls.into_iter().flatten().map(Step::Call).chain([Step::AwaitReports, Step::Become(Phase::Observing)]).collect()
}

pub(super) fn clearing() -> VecDeque<Step> {
    let calls = [Command::ClearError, Command::ClearWarning, Command::Codes].map(Step::Call);
    calls.into_iter().chain([Step::AwaitNoError, Step::AwaitReports, Step::Become(Phase::Observing)]).collect()
}

impl Session {
    /// Each setting leaves the controller stopped, so `Ready` comes last. The SDK treats the payload as a queued
    /// motion, which a stopped controller may discard, so that is sent while it is ready in its planned mode.
    pub(super) fn enabling(&self) -> VecDeque<Step> {
        let settings = self.settings();
        let is_long = self.identity.firmware >= LONG_MODE_FIRMWARE;
        let enter =
            |mode| [Step::Call(Command::SetMode { mode, is_long }), Step::Call(Command::Ready), Step::AwaitMode(mode)];
        let mut steps = VecDeque::from([Step::Call(Command::Codes), Step::CheckFitness]);
        steps.extend([Command::ClearWarning, Command::EnableMotors].map(Step::Call));
        steps.extend(settings.protections().map(Step::Call));
        steps.extend(enter(Condition::PLANNED_MODE));
        steps.extend([Step::Call(settings.payload()), Step::Call(Command::Reduced), Step::AwaitSettings]);
        steps.extend(enter(Condition::SERVO_MODE));
        steps.push_back(Step::Become(Phase::Enabled));
        steps
    }

    pub(super) fn advance(&mut self, now: Now, timeout: Duration, wire: &mut dyn Wire) -> Result<(), XarmError> {
        if self.exchange.is_busy() || self.steps.is_empty() {
            self.step_began = now.awake;
        }
        while let Some(&step) = self.steps.front().filter(|_| !self.exchange.is_busy()) {
            let outcome = match step {
                Step::Call(command) => {
                    if command == Command::EnableMotors {
                        self.readiness = Readiness::Armed;
                    }
                    self.exchange.call(command, now, wire);
                    Ok(())
                }
                // The feeds' own timeouts bound this.
                Step::AwaitReports | Step::AwaitSettings if !self.has_reports() => break,
                Step::AwaitReports => Ok(()),
                Step::AwaitNoError => self.check_error(),
                Step::AwaitMode(mode) => self.check_mode(mode),
                Step::AwaitSettings => self.sensing.status.map_or(Ok(()), |found| self.settings().check_status(&found)),
                Step::CheckFitness => Ok(self.check_fitness()?),
                Step::Become(phase) => {
                    self.check_error()?;
                    (self.phase, self.fault) = (phase, None);
                    self.stream = Stream::new(&self.config, &self.limits);
                    Ok(())
                }
            };
            if outcome.is_err() {
                return if now.awake - self.step_began > WAIT_LIMIT + timeout { outcome } else { Ok(()) };
            }
            self.steps.pop_front();
            self.step_began = now.awake;
        }
        Ok(())
    }

    fn has_reports(&self) -> bool {
        self.sensing.status.is_some() && (self.sensing.measured.is_some() || codes::voids_joints(self.error))
    }

    fn check_mode(&self, mode: u8) -> Result<(), XarmError> {
        let found = match self.sensing.condition {
            Some(found) if found.is_ready_in(mode) => return Ok(()),
            Some(Condition { state, mode }) => format!("{mode} in state {state}"),
            None => "nothing".into(),
        };
        Err(XarmError::ReadBack { setting: "mode", found, expected: format!("{mode} in state 1 or 2") })
    }

    fn check_fitness(&self) -> Result<(), XarmError> {
        if self.sensing.status.is_some_and(|status| status.is_simulated) {
            return Err(XarmError::Simulated);
        }
        self.sensing.measured.map_or(Ok(()), |measured| self.settings().check_position(&measured.value))
    }
}
