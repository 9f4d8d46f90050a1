//! The daemon's side. An arming belongs to the process that asked for it, and does not outlive it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail};
use rgbs_core::{Clock, Time};
use rgbs_pipeline::{Order, State, Steer, Steering};
use rgbs_teleop::{Action, Button, Link, Robot, Session, Teleop};

use super::{Invitation, TeleopReport};
use crate::config::Use;
use crate::daemon::life::Life;
use crate::daemon::protocol::Request;
use crate::daemon::service::{Service, lock};
use crate::devices;

pub(in crate::daemon) const WATCH: Duration = Duration::from_millis(10);
/// Presses that nobody has polled for.
const MAX_PRESSES: usize = 8;

#[derive(Default)]
pub(in crate::daemon) struct Teleoperation {
    slot: Mutex<Slot>,
    armed: Condvar,
}

#[derive(Default)]
struct Slot {
    armed: Option<Armed>,
    /// The process whose arming ended last, and why.
    ended: Option<(i32, String)>,
}

struct Armed {
    session: Session,
    process: i32,
    life: Life,
    holding: Arc<AtomicBool>,
    pressed: Vec<Button>,
}

struct ControlLink {
    clock: Clock,
    steering: Steering,
    holding: Arc<AtomicBool>,
}

impl Link for ControlLink {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn robot(&self) -> Robot {
        let helm = self.steering.view();
        Robot { pilot: helm.pilot, commanded: helm.commanded, spent: helm.spent, holding: self.holding.load(Relaxed) }
    }

    fn act(&self, time: Time, action: Action) {
        match action {
            Action::Steer { clutch, target } => self.steering.send(Steer { time, clutch, target }),
            Action::Open => self.steering.open(),
        }
    }
}

impl Service {
    pub fn arm_teleop(&self, stops: u64, process: i32) -> Result<Invitation> {
        let mut rig = self.exclusively(process)?;
        rig.require(Use::MoveArm)?;
        let mut slot = lock(&self.teleop.slot);
        self.end_if_over(&mut slot);
        if let Some(armed) = &slot.armed {
            bail!("process {} has already armed teleoperation; end it, or run `rgbs stop`", armed.process);
        }
        let life = Life::of(process)?;
        if self.status().state == State::Ready {
            self.match_devices(&mut rig)?;
        }
        self.move_by(Order::Arm, stops, process)?;

        let (limits, slack) = (lock(&self.books).limits, devices::slack(&rig, self.real_time));
        let teleop = Teleop::new(&rig.teleop, &rig.model, &rig.nodes.0, limits, slack);
        let (holding, steering) = (Arc::new(AtomicBool::new(self.status().holding)), self.operator().steering());
        let link = ControlLink { clock: self.clock.clone(), steering, holding: holding.clone() };
        let session = Session::start(&rig.teleop, teleop, link).into_diagnostic().inspect_err(|_| self.disarm())?;
        let invitation =
            Invitation { url: session.url().into(), socket_url: session.socket_url(), token: session.token() };
        slot.armed = Some(Armed { session, process, life, holding, pressed: Vec::new() });
        self.teleop.armed.notify_one();
        Ok(invitation)
    }

    pub fn poll_teleop(&self, text: Option<&str>, process: i32) -> Result<TeleopReport> {
        let mut slot = lock(&self.teleop.slot);
        self.attend(&mut slot);
        let armed = slot.of(process)?;
        text.map_or(Ok(()), |text| armed.session.show(text)).into_diagnostic()?;
        let (connected, hint) = armed.session.state();
        Ok(TeleopReport { connected, hint, pilot: self.status().pilot, pressed: std::mem::take(&mut armed.pressed) })
    }

    pub fn disarm_teleop(&self, process: i32) -> Result<()> {
        let mut slot = lock(&self.teleop.slot);
        if slot.armed.is_some() {
            slot.of(process)?;
            self.end(&mut slot, "the command that armed it has ended".into());
        }
        Ok(())
    }

    /// It sleeps while nothing is armed.
    pub fn watch_teleop(&self) {
        let waiting = self.teleop.armed.wait_while(lock(&self.teleop.slot), |slot| slot.armed.is_none());
        self.attend(&mut waiting.unwrap_or_else(PoisonError::into_inner));
    }

    fn attend(&self, slot: &mut Slot) {
        let Some(armed) = &mut slot.armed else { return };
        armed.holding.store(self.status().holding, Relaxed);
        for button in armed.session.take_pressed() {
            // As requests, so that they are logged. The headset shows whether they worked.
            match button {
                Button::Stop => _ = self.handle(Request::Stop, armed.process),
                Button::HandBack => _ = self.handle(Request::TeleopHandBack, armed.process),
                Button::Keep | Button::Redo | Button::Home => {}
            }
            if armed.pressed.len() < MAX_PRESSES {
                armed.pressed.push(button);
            }
        }
        self.end_if_over(slot);
    }

    fn end_if_over(&self, slot: &mut Slot) {
        let (Some(armed), status) = (&slot.armed, self.status()) else { return };
        if !status.armed {
            let fault = self.cause(&status).filter(|_| status.state == State::Faulted);
            self.end(slot, fault.map_or("the robot was stopped".into(), |cause| cause.sentence()));
        } else if armed.life.has_ended() {
            self.end(slot, "the command that armed it has died".into());
        }
    }

    fn end(&self, slot: &mut Slot, reason: String) {
        let Some(Armed { session, process, .. }) = slot.armed.take() else { return };
        self.disarm();
        session.end(&reason);
        self.log.info(format!("teleoperation has ended: {reason}"));
        slot.ended = Some((process, reason));
    }

    /// Refused only while shutting down, which disarms too.
    fn disarm(&self) {
        let _ = self.order(Order::Disarm);
    }
}

impl Slot {
    fn of(&mut self, process: i32) -> Result<&mut Armed> {
        match (&mut self.armed, &self.ended) {
            (Some(armed), _) if armed.process == process => Ok(armed),
            (_, Some((owner, reason))) if *owner == process => bail!("teleoperation has ended: {reason}"),
            _ => bail!("process {process} has not armed teleoperation; `rgbs stop` ends anyone's"),
        }
    }
}
