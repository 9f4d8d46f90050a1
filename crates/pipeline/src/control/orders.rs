//! What an operator can ask of the control stage, and when it says no. Only these start motion.

use std::time::Duration;

use rgbs_core::{ARM, JOINT_NAMES, JOINTS, Joints, Pilot, Time, split};
use rgbs_safety::{Fault, Mode, Rejection};

use super::{Activity, Control, Release, Turn};
use crate::skin::is_near;
use crate::{Rules, State};

/// Several times what the longest way home takes, unless the guard has blocked it.
const HOME_LIMIT: Duration = Duration::from_secs(180);
/// A joint may rest this far outside its range, and is then brought back in.
const RANGE_TOLERANCE_RAD: f64 = 0.02;

#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// Fixes the policy's noise.
    pub seed: u64,
    /// Of the policy's own pace: above 0, and 1 at most.
    pub speed: f64,
    /// Run the policy, and send the robot nothing.
    pub shadow: bool,
}

#[derive(Clone, Copy, Debug)]
#[expect(clippy::large_enum_variant, reason = "a box would be freed on the control thread")]
pub enum Order {
    /// Take up a task's rules.
    Adopt(Rules),
    /// From `Observing` to `Ready`. Nothing moves.
    Enable,
    /// Go to the task's start pose, then zero touch.
    Home,
    /// Go to a pose along a straight line, at the speed of going home.
    Move(Joints),
    Start(Start),
    /// Let an operator's clutch move the robot, until a stop, a release or a fault. Nothing moves yet.
    Arm,
    /// The robot brakes if the operator has it.
    Disarm,
    /// Give the robot back to the policy that the operator took it from.
    HandBack,
    /// Brake, and end a run. Unlike a stop, it leaves teleoperation armed.
    EndRun,
    /// Brake whatever is moving. The hand keeps its grip.
    Stop,
    /// Lift a fault. Nothing moves.
    Clear,
    /// End any run and open the fingers slowly, in any state.
    Release,
    /// Brake, put the arm in its stop state, and obey nothing more.
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the robot is {0}; {advice}", advice = advice(*.0))]
    State(State),
    #[error("the robot is still busy with an earlier command; wait for it, or run `rgbs stop`")]
    Busy,
    #[error("the daemon is shutting down")]
    ShuttingDown,
    #[error("no task is loaded; run `rgbs task switch NAME`")]
    NoTask,
    #[error("{0}. {remedy}", remedy = .0.remedy())]
    Device(Fault),
    #[error("the speed is {0}, expected above 0 and at most 1")]
    Speed(f64),
    #[error("the hand holds something, and going home would open it; run `rgbs release` first")]
    Holding,
    #[error("the straight way home is not clear: {0}; move the arm clear by hand, or change the task's `start`")]
    Path(Rejection),
    #[error("the straight way there is not clear: {0}")]
    Way(Rejection),
    #[error("joint `{name}` would go to {value:.3} rad, expected {lower:.3} to {upper:.3}")]
    Range { name: &'static str, value: f64, lower: f64, upper: f64 },
    #[error("no policy has been taken over from; `rgbs start` starts one")]
    NoTakeover,
    #[error("a policy cannot run in shadow during teleoperation")]
    Shadow,
    #[error("tactile node {0} is stuck, or reads a load with the hand open; `rgbs home` zeroes touch again")]
    Node(usize),
}

fn advice(state: State) -> &'static str {
    match state {
        State::Offline => "`rgbs status` shows which device sends no data",
        State::Observing => "run `rgbs enable` first",
        State::Ready => "that needs another state",
        State::Running | State::Paused => "run `rgbs stop` first",
        State::Faulted => "`rgbs why` gives the cause, and `rgbs clear` lifts the fault",
    }
}

impl Control {
    pub(super) fn obey(&mut self, order: Order, now: Time) -> Result<(), Refusal> {
        match order {
            Order::Stop => self.stop(),
            _ if self.shutting_down => return Err(Refusal::ShuttingDown),
            Order::Shutdown => {
                self.stop();
                self.shutting_down = true;
            }
            Order::Adopt(rules) => {
                self.require(now, &[State::Offline, State::Observing, State::Ready, State::Faulted])?;
                self.motors.guard.set_limits(rules.limits).then_some(()).ok_or(Refusal::Busy)?;
                self.rules = Some(rules);
            }
            Order::Enable => {
                self.require(now, &[State::Observing, State::Ready])?;
                self.motors.enable(now, &mut self.sensors).then_some(()).ok_or(Refusal::Busy)?;
            }
            Order::Home => self.home(now)?,
            Order::Move(goal) => self.go_to(goal, now)?,
            Order::Start(start) => self.start(start, now)?,
            Order::Arm => self.arm(now)?,
            Order::Disarm => self.disarm(),
            Order::EndRun => self.supervisor.stop(),
            Order::HandBack => self.hand_back()?,
            Order::Clear if matches!(self.supervisor.mode(), Mode::Faulted(_)) => {
                self.require(now, &[State::Faulted])?;
                self.supervisor.clear();
                self.motors.clear(now, &mut self.sensors);
            }
            Order::Clear => {}
            Order::Release if self.release != Release::No => {}
            Order::Release => {
                self.sensors
                    .stale(now, rgbs_safety::Source::Hand)
                    .map_or(Ok(()), |fault| Err(Refusal::Device(fault)))?;
                self.stop();
                self.motors.borrow_hand(now, &mut self.sensors);
                (self.release, self.completed) = (Release::Waiting, false);
            }
        }
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        self.supervisor.stop();
        self.clutch.armed = false;
        self.motors.withdraw(&mut self.sensors);
        self.release = Release::No;
    }

    fn require(&self, now: Time, states: &[State]) -> Result<(), Refusal> {
        match self.state(now) {
            state if !states.contains(&state) => Err(Refusal::State(state)),
            _ if self.is_busy() => Err(Refusal::Busy),
            _ => Ok(()),
        }
    }

    /// Whether the robot may start moving. It may while it only waits for an operator's clutch.
    fn require_rest(&self, now: Time, states: &[State]) -> Result<(), Refusal> {
        self.require(now, if self.pilot() == Pilot::Waiting { &[State::Running] } else { states })?;
        self.sensors.any_stale(now).map_or(Ok(()), |fault| Err(Refusal::Device(fault)))
    }

    /// The task's rules, if the robot may start moving by them.
    fn ready(&self, now: Time, states: &[State]) -> Result<Rules, Refusal> {
        self.require_rest(now, states)?;
        self.rules.ok_or(Refusal::NoTask)
    }

    fn home(&mut self, now: Time) -> Result<(), Refusal> {
        let start = self.ready(now, &[State::Ready])?.start;
        let here = self.motors.guard.position();
        if self.is_holding() && !is_near(&split(here).1, &split(&start).1) {
            return Err(Refusal::Holding);
        }
        // A hand that holds something in nearly its start pose keeps its goals.
        let goal =
            if self.is_holding() { std::array::from_fn(|j| if j < ARM { start[j] } else { here[j] }) } else { start };
        self.motors.guard.check_line(here, &goal).map_err(Refusal::Path)?;
        self.begin(Activity::Move { goal, ends: now + HOME_LIMIT, is_home: true }, now)
    }

    fn go_to(&mut self, goal: Joints, now: Time) -> Result<(), Refusal> {
        self.require_rest(now, &[State::Ready])?;
        let (guard, limits) = (&self.motors.guard, self.motors.guard.limits());
        let within = limits.clamp(&goal);
        if let Some(j) = (0..JOINTS).find(|&j| (goal[j] - within[j]).abs() > RANGE_TOLERANCE_RAD) {
            let (lower, upper) = (limits.lower()[j], limits.upper()[j]);
            return Err(Refusal::Range { name: JOINT_NAMES[j], value: goal[j], lower, upper });
        }
        guard.check_line(guard.position(), &goal).map_err(Refusal::Way)?;
        self.begin(Activity::Move { goal: within, ends: now + HOME_LIMIT, is_home: false }, now)
    }

    fn arm(&mut self, now: Time) -> Result<(), Refusal> {
        if self.is_shadow() {
            return Err(Refusal::Shadow);
        }
        if self.pilot() == Pilot::None {
            self.ready(now, &[State::Ready])?;
        }
        self.clutch.open();
        self.clutch.armed = true;
        Ok(())
    }

    fn disarm(&mut self) {
        self.clutch.armed = false;
        if matches!(self.activity, Some(Activity::Teleoperation | Activity::Policy { turn: Turn::Operator, .. })) {
            self.supervisor.stop();
        }
    }

    fn hand_back(&mut self) -> Result<(), Refusal> {
        let Some(Activity::Policy { turn: turn @ Turn::Operator, .. }) = &mut self.activity else {
            return Err(Refusal::NoTakeover);
        };
        *turn = Turn::HandingBack;
        self.clutch.open();
        Ok(())
    }

    fn start(&mut self, start: Start, now: Time) -> Result<(), Refusal> {
        if !(start.speed > 0.0 && start.speed <= 1.0) {
            return Err(Refusal::Speed(start.speed));
        }
        if start.shadow && self.clutch.armed {
            return Err(Refusal::Shadow);
        }
        let rules = self.ready(now, if start.shadow { &[State::Ready, State::Observing] } else { &[State::Ready] })?;
        self.suspect_node(now).map_or(Ok(()), |node| Err(Refusal::Node(node)))?;
        self.begin(Activity::Policy { start, ends: now + rules.time_limit, turn: Turn::Policy { since: now } }, now)
    }

    fn begin(&mut self, activity: Activity, now: Time) -> Result<(), Refusal> {
        // It may have been waiting for an operator.
        self.supervisor.stop();
        self.supervisor.start().then_some(()).ok_or(Refusal::Busy)?;
        (self.activity, self.completed) = (Some(activity), false);
        self.plan_afresh(now);
        Ok(())
    }
}
