//! The command's end of a calibration: the daemon's rig, what its sensors say, and moving it.

use std::io::Read;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result, WrapErr, bail, miette};
use rgbs::config::{Rig, from_disk};
use rgbs::daemon::calibration::HOLDING;
use rgbs::daemon::calibration::protocol::{Heard, Setup, Step, Wanted};
use rgbs::daemon::protocol::{Request, StatusReport, call, socket_path};
use rgbs::socket::Connection;
use rgbs_core::Joints;
use rgbs_pipeline::State;
use serde::de::DeserializeOwned;

const POLL: Duration = Duration::from_millis(10);
/// Forty seconds of polls. Beyond that nobody is listening, and they are dropped.
const BACKLOG: usize = 4096;
const RESTART_POLL: Duration = Duration::from_millis(100);
/// Most of it is loading the policy.
const RESTART_LIMIT: Duration = Duration::from_secs(120);
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

pub fn step<T: DeserializeOwned>(step: Step) -> Result<T> {
    call(&Request::Calibrate(step))
}

/// The daemon's rig. If its files have changed, the daemon restarts first, so that it and they agree.
pub fn connect() -> Result<Rig> {
    let mut setup: Setup = step(Step::Setup)?;
    if !setup.is_current {
        eprintln!("The daemon restarts, to use the files as they are now. It comes back observing.");
        step::<()>(Step::Restart)?;
        setup = wait_for_restart()?;
    }
    let mut rig = Rig::load(from_disk, &setup.rig)?;
    rig.cameras.iter_mut().zip(setup.intrinsics).for_each(|(camera, lens)| camera.calibration.intrinsics = lens);
    Ok(rig)
}

/// A device that stays offline is no reason to fail here, so it gets only a few seconds.
fn wait_for_restart() -> Result<Setup> {
    let (began, mut answered) = (Instant::now(), None);
    while began.elapsed() < RESTART_LIMIT {
        thread::sleep(RESTART_POLL);
        let is_online = call(&Request::Status).is_ok_and(|status: StatusReport| status.state != State::Offline);
        if let Some(setup) = step::<Setup>(Step::Setup).ok().filter(|setup| setup.is_current)
            && (is_online || answered.get_or_insert_with(Instant::now).elapsed() > ANSWER_LIMIT)
        {
            return Ok(setup);
        }
    }
    bail!("the daemon has not come back in {RESTART_LIMIT:?}; see its log")
}

/// While it lives, the daemon takes no other command that could move the robot.
pub struct Session {
    /// The live page's address, if it was wanted.
    pub page: Option<String>,
    polls: Receiver<Result<Heard>>,
}

impl Session {
    pub fn open(wanted: Wanted) -> Result<Self> {
        let (heard, polls) = mpsc::sync_channel(BACKLOG);
        let page = step(Step::Open(wanted))?;
        thread::spawn(move || keep_polling(&heard).or_else(|error| heard.send(Err(error)).map_err(drop)));
        Ok(Self { page, polls })
    }

    /// Gets the motors ready, and gives their goals.
    pub fn enable(&self, rig: &Rig) -> Result<Joints> {
        // A stop may have come while the operator was being asked.
        self.take()?;
        if call::<StatusReport>(&Request::Enable)?.holding {
            bail!("{HOLDING}");
        }
        let (_, goals) = self.listen(POLL)?.sent.pop().expect("each poll has the goals");
        // A limp finger may have rested beyond its range.
        Ok(rig.limits.clamp(&goals))
    }

    pub fn go(&self, joints: &Joints) -> Result<()> {
        step(Step::Move { joints: *joints })
    }

    /// The next poll.
    pub fn next(&self) -> Result<Heard> {
        self.polls.recv().into_diagnostic()?
    }

    /// What has come and not been taken.
    pub fn take(&self) -> Result<Heard> {
        let mut all = Heard::default();
        self.polls.try_iter().try_for_each(|heard| heard.map(|heard| all.append(heard)))?;
        Ok(all)
    }

    /// What comes from now on, for this long by the daemon's clock.
    pub fn listen(&self, span: Duration) -> Result<Heard> {
        self.take()?;
        let mut all = self.next()?;
        let end = all.now + span;
        while all.now < end {
            all.append(self.next()?);
        }
        Ok(all)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A daemon that does not hear this notices that the polls have stopped.
        let _ = step::<()>(Step::Close);
    }
}

/// These polls are also the sign of life without which the robot brakes. Succeeds when the session is dropped.
fn keep_polling(polls: &SyncSender<Result<Heard>>) -> Result<()> {
    let lost = "the daemon no longer answers";
    let mut connection = Connection::open(&socket_path(), Some(ANSWER_LIMIT)).into_diagnostic().wrap_err(lost)?;
    loop {
        let reply = connection.call::<Heard>(&Request::Calibrate(Step::Poll)).into_diagnostic().wrap_err(lost)?;
        let mut heard = reply.map_err(|refusal| miette!("{refusal}"))?;
        for frame in &mut heard.frames {
            frame.thumbnail = vec![0; frame.cells];
            connection.reader.read_exact(&mut frame.thumbnail).into_diagnostic().wrap_err(lost)?;
        }
        if matches!(polls.try_send(Ok(heard)), Err(TrySendError::Disconnected(_))) {
            return Ok(());
        }
        thread::sleep(POLL);
    }
}
