//! What the daemon's threads share, and which part of it each request goes to.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};

use miette::{Result, bail};
use rgbs_core::Clock;
use rgbs_pipeline::{Operator, Order, Start, State, Status};
use serde_json::json;

use super::calibration::Calibrating;
use super::calibration::protocol::Step;
use super::chronicle::Log;
use super::memory::Memory;
use super::protocol::Request;
use super::recorder::Recorder;
use super::report::Books;
use super::teleop::Teleoperation;
use crate::config::Rig;
use crate::devices::Senses;
use crate::provenance::fresh_seed;
use crate::socket::{Answer, describe};

pub(super) struct Service {
    /// Locking it is what makes a command the only one under way. Stop, release and status never wait for it.
    pub rig: Mutex<Rig>,
    /// Set once the first task has been loaded or refused.
    pub started: OnceLock<()>,
    /// Who holds that lock, and who started the run.
    holder: Mutex<i32>,
    pub starter: Mutex<i32>,
    /// How many times the robot has been told to stop, so that a command that was overtaken by one gives up.
    pub stops: AtomicU64,
    pub operator: Mutex<Operator>,
    pub clock: Clock,
    pub senses: Senses,
    pub memory: Memory,
    pub recorder: Recorder,
    pub teleop: Teleoperation,
    pub books: Mutex<Books>,
    pub real_time: bool,
    pub tasks_folder: std::path::PathBuf,
    pub log: Log,
    pub calibrating: Calibrating,
    /// Set at the start, unless there is no live page.
    pub view: OnceLock<Arc<rgbs_view::View>>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // A request that panicked must not take `stop` down with it.
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

impl Service {
    pub fn new(
        rig: Rig,
        (operator, clock): (Operator, Clock),
        senses: Senses,
        memory: Memory,
        real_time: bool,
        notices: Vec<String>,
        log: Log,
    ) -> Self {
        Self {
            books: Mutex::new(Books::new(&rig, &senses, notices)),
            recorder: Recorder::new(&rig, &operator, &senses),
            teleop: Teleoperation::default(),
            tasks_folder: rig.tasks_folder(),
            rig: Mutex::new(rig),
            started: OnceLock::new(),
            holder: Mutex::default(),
            starter: Mutex::default(),
            stops: AtomicU64::new(0),
            operator: Mutex::new(operator),
            clock,
            senses,
            memory,
            real_time,
            log,
            calibrating: Calibrating::default(),
            view: OnceLock::new(),
        }
    }

    pub fn handle(&self, request: Request, process: i32) -> Result<Answer> {
        let mut bytes = Vec::new();
        let result = self.carry_out(&request, self.stops(), process, &mut bytes);
        let only_reads = matches!(
            request,
            Request::Calibrate(Step::Poll | Step::Setup)
                | Request::Status
                | Request::RecordRead
                | Request::RecordSettings
                | Request::TaskList
                | Request::TeleopPoll { .. }
        );
        if !only_reads {
            self.log.request(format!("{request:?}"), process, result.as_ref().err().map(describe));
        }
        Ok((result?, bytes))
    }

    /// `bytes` follow the reply's line.
    fn carry_out(&self, request: &Request, stops: u64, process: i32, bytes: &mut Vec<u8>) -> Result<serde_json::Value> {
        let with_bytes = |(value, following): Answer| {
            *bytes = following;
            value
        };
        match request {
            Request::Status => {}
            Request::Stop => _ = self.interrupt(Order::Stop)?,
            Request::Release => self.require_completed(&self.interrupt(Order::Release)?)?,
            Request::Enable => self.exclusively(process).and_then(|_only| self.enable(stops))?,
            Request::Home => self.home(&*self.exclusively(process)?, stops, process)?,
            Request::Jog { joint, by } => {
                self.exclusively(process).and_then(|_only| self.jog(joint, *by, stops, process))?
            }
            &(Request::Start { speed, shadow, seed } | Request::RecordStart { speed, shadow, seed }) => {
                let start = Start { seed: seed.unwrap_or_else(fresh_seed), speed: speed.unwrap_or(1.0), shadow };
                let mut rig = self.exclusively(process)?;
                let mut run = || self.start(&mut rig, start, stops, process);
                if matches!(request, Request::Start { .. }) { run() } else { self.record_start(run, process) }?;
            }
            Request::Clear => self.clear()?,
            Request::UnlessStopped { stops, request } => return self.carry_out(request, *stops, process, bytes),
            Request::RecordSettings => return Ok(json!(self.record_settings(process)?)),
            &Request::RecordBegin { source, seed, speed } => {
                return self.record_begin(source, seed, speed, process).map(with_bytes);
            }
            Request::RecordRead => return self.record_read(process).map(with_bytes),
            &Request::RecordEnd { success } => return self.record_end(success, process).map(with_bytes),
            Request::TeleopArm => return Ok(json!(self.arm_teleop(stops, process)?)),
            Request::TeleopPoll { text } => return Ok(json!(self.poll_teleop(text.as_deref(), process)?)),
            Request::TeleopDisarm => self.disarm_teleop(process)?,
            Request::TeleopHandBack => self.order_unless_stopped(Order::HandBack, stops)?,
            Request::Calibrate(step) => return self.calibrate(step, process).map(with_bytes),
            Request::Trials(request) => return self.serve_trials(request, stops, process),
            Request::TaskList => return Ok(json!(self.task_list()?)),
            Request::TaskCheck { name } => return Ok(json!(self.check_task(&*self.exclusively(process)?, name)?)),
            Request::TaskSwitch { name } => return Ok(json!(self.switch(&*self.exclusively(process)?, name)?)),
        }
        Ok(json!(self.report()))
    }

    pub fn exclusively(&self, process: i32) -> Result<MutexGuard<'_, Rig>> {
        if self.started.get().is_none() {
            bail!("the daemon is still loading its task; `rgbs status` says `observing` when it is done");
        }
        let rig = match self.rig.try_lock() {
            Ok(rig) => rig,
            Err(TryLockError::Poisoned(rig)) => rig.into_inner(),
            Err(TryLockError::WouldBlock) => bail!(
                "a command from process {} is still under way; wait for it, or run `rgbs stop`",
                lock(&self.holder)
            ),
        };
        self.calibrating.keep_out(process)?;
        *lock(&self.holder) = process;
        Ok(rig)
    }

    /// After the pipeline has ended.
    pub fn close(&self, last: &Status) {
        self.senses.stop_cameras();
        let is_known_empty = !last.holding && !last.busy && matches!(last.state, State::Observing | State::Ready);
        if is_known_empty {
            self.memory.mark_clean();
        }
    }
}
