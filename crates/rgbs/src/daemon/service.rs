//! Carries out the control socket's requests.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::{Duration, Instant, SystemTime};

use miette::{Result, WrapErr, bail, miette};
use rgbs_core::{ARM, Clock, JOINT_NAMES, Joints};
use rgbs_pipeline::{Operator, Order, Refusal, Start, State, Status};
use serde_json::json;

use super::calibration::Calibrating;
use super::calibration::protocol::Step;
use super::chronicle::Log;
use super::memory::Memory;
use super::protocol::Request;
use super::recorder::Recorder;
use super::report::Books;
use super::teleop::Teleoperation;
use crate::config::{Rig, Use};
use crate::devices::Senses;
use crate::socket::{Answer, describe};

const POLL: Duration = Duration::from_millis(2);
/// Longer than enabling may take.
const SETTLING_LIMIT: Duration = Duration::from_secs(9);
const ANSWER_LIMIT: Duration = Duration::from_secs(2);
/// The period of the slowest board that we know of, with room to spare.
const TARE_FRAME: Duration = Duration::from_millis(25);
/// The most that one jog moves a joint of the arm, and of the hand.
const JOG_RAD: [f64; 2] = [0.1, 0.3];

pub(super) struct Service {
    /// Locking it is what makes a command the only one under way. Stop, release and status never wait for it.
    pub rig: Mutex<Rig>,
    /// Set once the first task has been loaded or refused.
    pub started: OnceLock<()>,
    /// Who holds that lock, and who started the run.
    holder: Mutex<i32>,
    starter: Mutex<i32>,
    /// How many times the robot has been told to stop, so that a command that was overtaken by one gives up.
    stops: AtomicU64,
    operator: Mutex<Operator>,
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
        let is_poll = matches!(
            request,
            Request::Calibrate(Step::Poll | Step::Setup)
                | Request::Status
                | Request::RecordRead
                | Request::TeleopPoll { .. }
        );
        if !is_poll && !matches!(request, Request::TaskList | Request::RecordSettings) {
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
            &Request::Start { speed, shadow, seed } => {
                let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                let start =
                    Start { seed: seed.unwrap_or(since_1970.as_nanos() as u64), speed: speed.unwrap_or(1.0), shadow };
                let mut rig = self.exclusively(process)?;
                rig.require(Use::Run)?;
                self.require_policy()?;
                self.match_devices(&mut rig)?;
                self.move_by(Order::Start(start), stops, process)?;
            }
            Request::Clear if self.status().state == State::Faulted => {
                // So that a program that did not look while the fault stood still learns of it.
                self.stops.fetch_add(1, SeqCst);
                self.order(Order::Clear)?;
                self.require_no_fault(&self.wait_until_settled()?)?;
            }
            Request::Clear => {}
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

    fn enable(&self, stops: u64) -> Result<()> {
        self.memory.mark_enabled(&self.senses.baselines).wrap_err("not enabling")?;
        self.order_unless_stopped(Order::Enable, stops)?;
        let status = self.wait_until_settled()?;
        self.require_no_fault(&status)?;
        if status.state == State::Observing {
            bail!("enabling was stopped");
        }
        Ok(())
    }

    pub fn home(&self, rig: &Rig, stops: u64, process: i32) -> Result<()> {
        rig.require(Use::MoveArm)?;
        self.travel(Order::Home, stops, process)?;
        let frames = rig.wiring()?.boards.iter().map(|board| board.tare_frames).max().unwrap_or_default();
        std::thread::sleep(TARE_FRAME * (frames as u32 + 2));
        self.memory.mark_enabled(&self.senses.baselines)?;
        // `rgbs home && rgbs start` must not start after somebody has said stop.
        if self.stops() != stops {
            bail!("it was stopped before it was done");
        }
        Ok(())
    }

    fn jog(&self, joint: &str, by: f64, stops: u64, process: i32) -> Result<()> {
        let Some(index) = JOINT_NAMES.iter().position(|name| *name == joint) else {
            bail!("there is no joint {joint:?}; the arm has joint1 to joint6, and the hand 0 to 15");
        };
        let most = JOG_RAD[usize::from(index >= ARM)];
        if !(-most..=most).contains(&by) {
            bail!("the step is {by} rad, expected -{most} to {most} for this joint; 5 degrees is 0.087 rad");
        }
        let status = self.status();
        if status.busy || status.state != State::Ready {
            bail!("{}", self.explain(if status.busy { Refusal::Busy } else { Refusal::State(status.state) }));
        }
        let mut goal = status.commanded;
        goal[index] += by;
        self.move_to(&goal, stops, process)
    }

    /// How many times the robot has been told to stop. A command reads it first, and gives up once it has changed.
    pub fn stops(&self) -> u64 {
        self.stops.load(SeqCst)
    }

    /// Goes there slowly along a checked straight line, and returns on arrival.
    pub fn move_to(&self, goal: &Joints, stops: u64, process: i32) -> Result<()> {
        self.travel(Order::Move(*goal), stops, process)
    }

    fn travel(&self, order: Order, stops: u64, process: i32) -> Result<()> {
        self.move_by(order, stops, process)?;
        let was_interrupted = || self.stops() != stops;
        let status = self.wait_for(Duration::MAX, |status| !status.busy || was_interrupted());
        self.require_completed(&Status { completed: status.completed && !was_interrupted(), ..status })
    }

    fn require_policy(&self) -> Result<()> {
        match &*lock(&self.books) {
            Books { task: Some(task), has_policy: false, .. } => {
                bail!("task {task:?} names no `policy`; add one to its file, then run `rgbs task switch`")
            }
            _ => Ok(()),
        }
    }

    pub fn interrupt(&self, order: Order) -> Result<Status> {
        self.stops.fetch_add(1, SeqCst);
        let ordered = self.order(order);
        self.calibrating.end();
        ordered.and_then(|()| self.wait_until_settled())
    }

    /// Until nothing is under way, or somebody has started a new run.
    fn wait_until_settled(&self) -> Result<Status> {
        let is_settled = |status: &Status| !status.busy || status.state == State::Running;
        Some(self.wait_for(SETTLING_LIMIT, is_settled))
            .filter(is_settled)
            .ok_or_else(|| miette!("the robot is still busy after {SETTLING_LIMIT:?}"))
    }

    pub fn move_by(&self, order: Order, stops: u64, process: i32) -> Result<()> {
        if matches!(order, Order::Start(Start { speed: ..1.0, .. })) && lock(&self.books).ensembles {
            bail!(
                "this policy averages its plans by their times, so older ones would pull the robot ahead of a lower \
                 speed; lower the task's `limits.arm_speed` and `limits.hand_speed` instead"
            );
        }
        let joins_a_run = matches!(order, Order::Arm) && self.status().state == State::Running;
        self.order_unless_stopped(order, stops)?;
        if !joins_a_run {
            *lock(&self.starter) = process;
            lock(&self.books).failure = None;
        }
        Ok(())
    }

    /// Whether the latest motion was that process's.
    pub fn was_started_by(&self, process: i32) -> bool {
        *lock(&self.starter) == process
    }

    fn require_no_fault(&self, status: &Status) -> Result<()> {
        match self.cause(status).filter(|_| status.state == State::Faulted) {
            Some(cause) => bail!("{}", cause.sentence()),
            None => Ok(()),
        }
    }

    fn require_completed(&self, status: &Status) -> Result<()> {
        if !status.completed {
            self.require_no_fault(status)?;
            bail!("it was stopped before it was done");
        }
        lock(&self.books).interrupted.take_if(|_| !status.holding);
        Ok(())
    }

    pub fn operator(&self) -> MutexGuard<'_, Operator> {
        lock(&self.operator)
    }

    pub fn status(&self) -> Status {
        self.operator().status()
    }

    pub fn send(&self, order: Order) {
        self.operator().order(order);
    }

    /// Returns once the control stage has obeyed.
    pub fn order(&self, order: Order) -> Result<()> {
        let ticket = self.operator().order(order);
        self.await_answer(ticket)
    }

    pub fn order_unless_stopped(&self, order: Order, stops: u64) -> Result<()> {
        let ticket = {
            let mut operator = self.operator();
            (self.stops() == stops).then(|| operator.order(order))
        };
        self.await_answer(ticket.ok_or_else(|| miette!("a stop came first"))?)
    }

    fn await_answer(&self, ticket: rgbs_pipeline::Ticket) -> Result<()> {
        let began = Instant::now();
        loop {
            let answer = self.operator().answer(ticket);
            match answer {
                Some(Ok(())) => return Ok(()),
                Some(Err(refusal)) => bail!("{}", self.explain(refusal)),
                None if began.elapsed() > ANSWER_LIMIT => {
                    bail!("the control thread does not answer; use the emergency stop")
                }
                None => std::thread::sleep(POLL),
            }
        }
    }

    pub fn explain(&self, refusal: Refusal) -> String {
        match refusal {
            Refusal::State(State::Running | State::Paused) => {
                format!("{refusal} (process {} started it)", lock(&self.starter))
            }
            Refusal::State(State::Offline) => {
                let report = self.report();
                let silent = report
                    .devices
                    .iter()
                    .filter_map(|device| Some(format!("\n{}: {}", device.name, device.report.fault.as_ref()?)));
                refusal.to_string() + &silent.collect::<String>()
            }
            _ => refusal.to_string(),
        }
    }

    /// The first status for which `done` holds, or the one at the time limit.
    pub fn wait_for(&self, limit: Duration, done: impl Fn(&Status) -> bool) -> Status {
        let began = Instant::now();
        loop {
            // The tick in which an order came may not have been published yet.
            std::thread::sleep(3 * POLL);
            let status = self.status();
            if done(&status) || began.elapsed() > limit {
                return status;
            }
        }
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
