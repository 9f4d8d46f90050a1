//! The commands that move the robot or stop it, each seen through to its end.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use miette::{Result, WrapErr, bail, miette};
use rgbs_core::{ARM, JOINT_NAMES, Joints};
use rgbs_pipeline::{Order, Refusal, Start, State, Status};

use super::report::Books;
use super::service::{Service, lock};
use crate::config::{Rig, Use};

/// Longer than enabling may take.
const SETTLING_LIMIT: Duration = Duration::from_secs(9);
/// The period of the slowest board that we know of, with room to spare.
const TARE_FRAME: Duration = Duration::from_millis(25);
/// The most that one jog moves a joint of the arm, and of the hand.
const JOG_RAD: [f64; 2] = [0.1, 0.3];

impl Service {
    pub fn enable(&self, stops: u64) -> Result<()> {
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

    pub fn jog(&self, joint: &str, by: f64, stops: u64, process: i32) -> Result<()> {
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

    pub fn start(&self, rig: &mut Rig, start: Start, stops: u64, process: i32) -> Result<()> {
        rig.require(Use::Run)?;
        if let Books { task: Some(task), has_policy: false, .. } = &*lock(&self.books) {
            bail!("task {task:?} names no `policy`; add one to its file, then run `rgbs task switch`");
        }
        self.match_devices(rig)?;
        self.move_by(Order::Start(start), stops, process)
    }

    pub fn clear(&self) -> Result<()> {
        if self.status().state != State::Faulted {
            return Ok(());
        }
        // So that a program that did not look while the fault stood still learns of it.
        self.stops.fetch_add(1, SeqCst);
        self.order(Order::Clear)?;
        self.require_no_fault(&self.wait_until_settled()?)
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

    pub fn require_completed(&self, status: &Status) -> Result<()> {
        if !status.completed {
            self.require_no_fault(status)?;
            bail!("it was stopped before it was done");
        }
        lock(&self.books).interrupted.take_if(|_| !status.holding);
        Ok(())
    }
}
