//! The daemon's part in `rgbs calibrate`: it lends the sensors, moves the robot, and starts afresh on the new files.
//! The command decides, solves and writes, since the daemon may write nothing but its state.

pub mod protocol;
mod session;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr, bail, miette};
use rgbs_core::Joints;
use rgbs_pipeline::{Order, Refusal, State};
use rgbs_safety::Workspace;
use serde_json::json;

use super::service::{Service, lock};
use crate::config::{Rig, Use, from_disk};
use crate::devices;
use crate::socket::Answer;
use protocol::{Setup, Step, Wanted};
use session::Session;

pub const HOLDING: &str = "the hand holds something; run `rgbs release` first";
pub const MOST_LOOKS: usize = 30;
pub(super) const WATCH: Duration = Duration::from_millis(20);
/// A command that does not poll for this long is suspended or stuck: while the robot moves, and while it rests.
const MOVING_SILENCE: Duration = Duration::from_millis(250);
const RESTING_SILENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Calibrating {
    session: Mutex<Option<Session>>,
    /// When the daemon has shut down, it starts again.
    pub restarts: AtomicBool,
}

impl Calibrating {
    /// Someone may have their hands on the robot, or have agreed to other motion.
    pub fn keep_out(&self, process: i32) -> Result<()> {
        match lock(&self.session).as_ref().map(|session| session.process) {
            Some(holder) if holder != process => {
                bail!("process {holder} is calibrating the rig; wait for it, or run `rgbs stop`")
            }
            _ => Ok(()),
        }
    }

    /// Returns whether it was moving the robot.
    fn end_if(&self, is_over: impl FnOnce(&Session) -> bool) -> bool {
        lock(&self.session).take_if(|session| is_over(session)).is_some_and(|session| session.is_moving)
    }

    pub fn end(&self) {
        self.end_if(|_| true);
    }

    fn with<T>(&self, process: i32, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut session = lock(&self.session);
        let own = session.as_mut().filter(|session| session.process == process);
        work(own.ok_or_else(|| miette!("the calibration was ended, by a stop or because this command fell silent"))?)
    }
}

impl Service {
    pub fn calibrate(&self, step: &Step, process: i32) -> Result<Answer> {
        let (calibrating, mut bytes) = (&self.calibrating, Vec::new());
        let value = match *step {
            Step::Setup => json!(self.setup(&mut *self.exclusively(process)?)?),
            Step::Restart => json!(self.restart(&*self.exclusively(process)?)?),
            Step::Open(wanted) => json!(self.open(wanted, process)?),
            Step::Poll => {
                let status = self.status();
                let heard = calibrating.with(process, |session| Ok(session.poll(&status, &self.senses.baselines)))?;
                heard.frames.iter().for_each(|frame| bytes.extend_from_slice(&frame.thumbnail));
                json!(heard)
            }
            Step::Move { ref joints } => json!(self.move_while_polled(joints, process)?),
            Step::Look => json!(calibrating.with(process, Session::look)?),
            Step::Ask { look, camera, finger, done, total } => {
                json!(calibrating.with(process, |session| session.ask(look, camera, finger, [done, total]))?)
            }
            Step::Close => json!(self.abandon(|session| session.process == process)),
        };
        Ok((value, bytes))
    }

    pub fn watch_calibration(&self) {
        self.abandon(|session| {
            let limit = if session.is_moving { MOVING_SILENCE } else { RESTING_SILENCE };
            session.life.has_ended() || session.polled.elapsed() > limit * devices::slack(&session.rig, self.real_time)
        });
    }

    fn abandon(&self, is_over: impl FnOnce(&Session) -> bool) {
        if self.calibrating.end_if(is_over) {
            self.log.warn("a calibrating command has gone, so the robot is stopped".into());
            let _ = self.interrupt(Order::Stop);
        }
    }

    fn setup(&self, rig: &mut Rig) -> Result<Setup> {
        self.match_devices(rig)?;
        let Workspace { min, max } = lock(&self.books).limits.settings().workspace;
        Ok(Setup {
            rig: std::path::absolute(&rig.file.path).into_diagnostic()?,
            is_current: Rig::load(from_disk, &rig.file.path)?.is_same_but_for_task(rig),
            intrinsics: rig.cameras.iter().map(|camera| camera.calibration.intrinsics).collect(),
            workspace: [min, max],
        })
    }

    fn require_idle(&self) -> Result<()> {
        match self.status() {
            status if status.busy => bail!("{}", Refusal::Busy),
            // A limp hand that has been moved is away from its goals too.
            status if status.holding && status.state == State::Ready => bail!("{HOLDING}"),
            status if matches!(status.state, State::Running | State::Paused) => {
                bail!("{}", self.explain(Refusal::State(status.state)))
            }
            _ => self.recorder.require_idle(),
        }
    }

    /// The page's address, if it is wanted.
    fn open(&self, wanted: Wanted, process: i32) -> Result<Option<String>> {
        let (stops, rig) = (self.stops(), self.exclusively(process)?);
        self.require_idle()?;
        // A camera that has not connected has not given its lens, and the example's would be solved with.
        if wanted.frames && self.status().state == State::Offline {
            bail!("{}", self.explain(Refusal::State(State::Offline)));
        }
        self.calibrating.end();
        let sensed = if wanted.frames { self.operator().listen() } else { self.operator().listen_without_frames() };
        let mut session = Session::new(rig.clone(), wanted, sensed, stops, process)?;
        session.interview = wanted.page.then(|| self.interview()).transpose()?;
        let url = session.interview.as_mut().map(|interview| {
            interview.say("Calibrating. Watch the robot: the frames to click on come when it has stopped");
            interview.url().to_owned()
        });
        *lock(&self.calibrating.session) = Some(session);
        Ok(url)
    }

    fn move_while_polled(&self, joints: &Joints, process: i32) -> Result<()> {
        let rig = self.exclusively(process)?;
        rig.require(Use::MoveArm)?;
        let set_moving = |is_moving| {
            self.calibrating.with(process, |session| {
                session.is_moving = is_moving;
                Ok(session.stops)
            })
        };
        let moved = self.move_to(joints, set_moving(true)?, process);
        let _ = set_moving(false);
        moved
    }

    /// The drivers, the guard and the stages each have their part of the files built in.
    fn restart(&self, rig: &Rig) -> Result<()> {
        self.require_idle()?;
        if self.status().state == State::Faulted {
            bail!("{}", self.explain(Refusal::State(State::Faulted)));
        }
        let fresh = Rig::load(from_disk, &rig.file.path).and_then(|fresh| fresh.wiring().map(drop));
        fresh.wrap_err("the daemon would not start on the files as they are")?;
        self.calibrating.restarts.store(true, SeqCst);
        self.order(Order::Shutdown).inspect_err(|_| self.calibrating.restarts.store(false, SeqCst))
    }
}
