//! A bench with an operator and a scripted planner.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rgbs::bench::Bench;
use rgbs::builtin;
use rgbs::config::{Rig, Task};
use rgbs::demo::{Expert, Truth, demonstration_manifest};
use rgbs_core::{ARM, ArmJoints, Joints, Observation, Plant, Time};
use rgbs_pipeline::{Event, Operator, Order, Planner, PlannerError, Refusal, Rules, Start, State, Status};
use rgbs_safety::Fault;
use rgbs_sim::Scene;

pub const START: Order = Order::Start(Start { seed: 0, speed: 1.0, shadow: false });
pub const PERIOD_S: f64 = 0.05;

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Gets the newest observation and the demonstrator's plan, and returns the plan to use.
type Script = Box<dyn FnMut(&Observation, Vec<Joints>) -> Result<Vec<Joints>, PlannerError> + Send>;

struct Scripted {
    expert: Expert,
    newest: Option<Observation>,
    script: Arc<Mutex<Option<Script>>>,
}

impl Planner for Scripted {
    fn reset(&mut self, seed: u64) {
        self.expert.reset(seed);
    }

    fn observe(&mut self, observation: &Observation) -> Result<(), PlannerError> {
        self.newest = Some(observation.clone());
        self.expert.observe(observation)
    }

    fn plan(&mut self, seed: u64) -> Result<Vec<Joints>, PlannerError> {
        let plan = self.expert.plan(seed)?;
        match &mut *self.script.lock().unwrap() {
            Some(script) => script(self.newest.as_ref().unwrap(), plan),
            None => Ok(plan),
        }
    }
}

pub struct Station {
    pub rig: Rig,
    pub rules: Rules,
    pub bench: Bench,
    pub operator: Operator,
    /// Each target that the driver wrote to the arm's control port.
    pub wire: Vec<(Time, ArmJoints)>,
    truth: Truth,
    script: Arc<Mutex<Option<Script>>>,
}

/// With cameras that cost little to draw.
pub fn small_rig() -> Rig {
    let mut rig = builtin::rig().unwrap();
    for camera in &mut rig.cameras {
        camera.calibration.intrinsics = camera.calibration.intrinsics.in_mode(32, 24);
    }
    rig
}

/// Read from the bytes, without the driver's codec: register 29, then little-endian angles.
fn servo_targets(mut bytes: &[u8]) -> Vec<ArmJoints> {
    let mut targets = Vec::new();
    while !bytes.is_empty() {
        let (frame, rest) = bytes.split_at(6 + usize::from(u16::from_be_bytes([bytes[4], bytes[5]])));
        if frame[6] == 29 {
            targets
                .push(std::array::from_fn(|j| f32::from_le_bytes(frame[7 + 4 * j..][..4].try_into().unwrap()).into()));
        }
        bytes = rest;
    }
    targets
}

impl Station {
    pub fn with(rig: Rig, scene: &Scene) -> Self {
        Self::with_slack(rig, scene, 1)
    }

    pub fn with_slack(rig: Rig, scene: &Scene, slack: u32) -> Self {
        let (bench, mut operator) = Bench::with_slack(&rig, scene, slack).unwrap();
        let rules = Task::load(builtin::read, &rig, builtin::TASK).unwrap().rules;
        let (truth, script, mut manifest) = (Truth::default(), Arc::default(), demonstration_manifest(&rig));
        (manifest.image.width, manifest.image.height) = (16, 16);
        let expert = Expert::new(rgbs_sim::TaskKind::PickAndPlace, &rig.model, manifest.period(), truth.clone());
        operator.load(
            rig.mind(&manifest, Box::new(Scripted { expert, newest: None, script: Arc::clone(&script) })).unwrap(),
        );
        let mut station = Self { rig, rules, bench, operator, wire: Vec::new(), truth, script };
        station.order(Order::Adopt(rules)).unwrap();
        station.until(ms(2000), |station| station.state() == State::Observing);
        station
    }

    pub fn observing() -> Self {
        Self::with(small_rig(), &Scene::new(0))
    }

    pub fn ready() -> Self {
        Self::observing().enabled()
    }

    pub fn enabled(mut self) -> Self {
        self.finish(Order::Enable).unwrap();
        assert_eq!(self.state(), State::Ready);
        self
    }

    /// Running, with the cube in the air and the arm moving.
    pub fn carrying() -> Self {
        Self::ready().lift()
    }

    pub fn lift(mut self) -> Self {
        self.order(START).unwrap();
        self.until(ms(6000), |station| station.bench.world.cube().translation.z > 0.075);
        assert_eq!(self.state(), State::Running);
        assert!(self.arm_speed() > 0.1);
        self
    }

    pub fn script(
        &mut self,
        script: impl FnMut(&Observation, Vec<Joints>) -> Result<Vec<Joints>, PlannerError> + Send + 'static,
    ) {
        *self.script.lock().unwrap() = Some(Box::new(script));
    }

    pub fn adopt(&mut self, change: impl FnOnce(&mut Rules)) {
        change(&mut self.rules);
        self.order(Order::Adopt(self.rules)).unwrap();
    }

    pub fn step(&mut self) {
        self.step_rig();
        self.bench.pipeline.step(self.bench.now, self.bench.inference);
    }

    pub fn step_rig(&mut self) {
        self.truth.set(self.bench.world.cube());
        self.bench.step_rig();
        self.wire.extend(servo_targets(self.bench.arm.sent()).into_iter().map(|target| (self.bench.now, target)));
    }

    pub fn run(&mut self, span: Duration) {
        (0..span.as_millis() / 2).for_each(|_| self.step());
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn until(&mut self, limit: Duration, mut done: impl FnMut(&mut Self) -> bool) -> Duration {
        let began = self.bench.now;
        while !done(self) {
            assert!(self.bench.now - began < limit, "not within {limit:?}: {:?}\n{:?}", self.status(), self.reports());
            self.step();
        }
        self.bench.now - began
    }

    pub fn order(&mut self, order: Order) -> Result<(), Refusal> {
        let ticket = self.operator.order(order);
        self.until(ms(10), |station| station.operator.answer(ticket).is_some());
        self.operator.answer(ticket).unwrap()
    }

    /// Gives an order, and waits until it has been carried out.
    pub fn finish(&mut self, order: Order) -> Result<(), Refusal> {
        self.order(order)?;
        self.until(ms(15_000), |station| !station.status().busy);
        Ok(())
    }

    pub fn status(&mut self) -> Status {
        self.operator.status()
    }

    pub fn state(&mut self) -> State {
        self.status().state
    }

    pub fn cause(&mut self) -> Fault {
        self.status().cause.unwrap().value
    }

    pub fn reports(&self) -> Vec<rgbs_core::device::Report> {
        self.bench.monitors.iter().map(|monitor| monitor.report()).collect()
    }

    pub fn observations(&mut self) -> Vec<Arc<Observation>> {
        let events = std::iter::from_fn(|| self.operator.event());
        events
            .filter_map(|event| if let Event::Observation(observation) = event { Some(observation) } else { None })
            .collect()
    }

    pub fn joints(&self) -> Joints {
        self.bench.world.joints().position
    }

    pub fn arm_speed(&self) -> f64 {
        self.bench.world.joints().velocity[..ARM].iter().fold(0.0, |most, speed| speed.abs().max(most))
    }

    /// Steps until the state is `state`, and checks that it came no later than `deadline` after `since`.
    #[track_caller]
    pub fn reacts(&mut self, state: State, since: impl Fn(&Self) -> Time, deadline: Duration) {
        self.until(ms(3000), |station| station.state() == state);
        let took = self.status().time - since(self);
        assert!(took <= deadline, "{state} after {took:?}, deadline {deadline:?}: {}", self.cause());
    }

    /// The same, counted from now.
    #[track_caller]
    pub fn reacts_within(&mut self, state: State, deadline: Duration) {
        let now = self.bench.now;
        self.reacts(state, |_| now, deadline);
    }

    /// The robot comes to rest and stays there.
    #[track_caller]
    pub fn holds_still(&mut self) {
        self.run(ms(500));
        let before = self.bench.world.targets();
        self.run(ms(700));
        assert!(furthest(&before, &self.bench.world.targets()) < 1e-4, "it moved: {:?}", self.status());
        assert!(self.arm_speed() < 0.01);
    }

    #[track_caller]
    pub fn holds_the_cube(&mut self) {
        self.holds_still();
        assert!(self.bench.world.cube().translation.z > 0.06, "the cube was dropped");
    }

    /// Faulted, with the arm enabled and holding, and the cube in the hand.
    #[track_caller]
    pub fn is_on_hold(&mut self) {
        self.holds_the_cube();
        assert_eq!(self.state(), State::Faulted);
        assert!(self.bench.arm.snapshot().state <= 2, "a Hold leaves the arm enabled");
    }

    /// Faulted, with the arm in its stop state and sent nothing more, and the cube in the hand.
    #[track_caller]
    pub fn is_halted(&mut self) {
        self.run(ms(10));
        let sent = self.wire.len();
        self.holds_the_cube();
        assert_eq!((self.state(), self.wire.len()), (State::Faulted, sent));
        assert!(self.bench.arm.snapshot().state >= 4, "{:?}", self.bench.arm.snapshot());
    }

    #[track_caller]
    pub fn succeeds(&mut self) {
        self.until(ms(15_000), |station| station.bench.world.score().success);
        assert_eq!(self.state(), State::Running);
    }

    /// No step on the wire is over the speed limit times the tick.
    #[track_caller]
    pub fn never_jumped(&self) {
        let most = self.rig.limits.motion().arm.speed * 0.004 + 1e-6;
        assert!(self.wire.windows(2).all(|pair| furthest(&pair[0].1, &pair[1].1) <= most));
    }
}

pub fn furthest(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// Sixteen rows that go on from `from` with one joint at a steady speed.
pub fn ramp(from: &Joints, joint: usize, speed: f64) -> Vec<Joints> {
    let row =
        |step: u8| std::array::from_fn(|j| from[j] + if j == joint { speed * PERIOD_S * f64::from(step) } else { 0.0 });
    (1..=16).map(row).collect()
}
