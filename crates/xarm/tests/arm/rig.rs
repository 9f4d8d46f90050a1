//! A driver, the emulator, a body and a guard on a simulated clock.

use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rgbs_core::device::{Device, Phase, Report, Request, link};
use rgbs_core::{
    ARM, ArmJoints, FingerDrive, Forces, HAND, JOINTS, JointStates, MotionLimits, NODES, Plant, RateLimits, Stamped,
    TICK, Time, join, split,
};
use rgbs_safety::{CheckedCommand, Guard, Limits, testing};
use rgbs_xarm::codec::{Decoder, Message, register};
use rgbs_xarm::{Config, Cue, Driver, Firmware, Loopback, Origins, Payload};

pub const START: ArmJoints = [0.1, -0.28, -0.59, 0.0, 0.87, 0.0];
pub const SPEED_RAD_S: f64 = 0.5;
pub const STEP: Duration = Duration::from_millis(2);
pub const FIRMWARES: [Firmware; 2] = [Firmware::Current, Firmware::Older];

pub fn config() -> Config {
    Config::new(Ipv4Addr::LOCALHOST, Payload { mass: 0.75, centre: [0.01, -0.02, 0.06] })
}

pub fn limits() -> Limits {
    let rates = RateLimits { speed: SPEED_RAD_S, acceleration: 8.0, jerk: 200.0 };
    testing::limits(-2.0, 2.0, MotionLimits { arm: rates, hand: rates })
}

pub fn gap(a: &ArmJoints, b: &ArmJoints) -> f64 {
    (0..ARM).map(|j| (a[j] - b[j]).abs()).fold(0.0, f64::max)
}

/// An arm that is exactly where it is driven.
pub struct Body {
    pub position: ArmJoints,
    pub velocity: ArmJoints,
}

impl Default for Body {
    fn default() -> Self {
        Self { position: START, velocity: [0.0; ARM] }
    }
}

impl Plant for Body {
    fn joints(&self) -> JointStates {
        let [position, velocity] = [self.position, self.velocity].map(|arm| join(&arm, &[0.0; HAND]));
        JointStates { position, velocity, torque: [0.0; JOINTS] }
    }

    fn drive_arm(&mut self, position: &ArmJoints, velocity: &ArmJoints) {
        (self.position, self.velocity) = (*position, *velocity);
    }

    fn drive_finger(&mut self, _: usize, _: Option<FingerDrive>) {
        unreachable!("the arm has no fingers");
    }

    fn forces(&self) -> Forces {
        [0.0; NODES]
    }
}

pub struct Rig {
    pub arm: Loopback,
    pub device: Option<Device<ArmJoints, CheckedCommand>>,
    pub origins: Arc<OnceLock<Origins>>,
    pub body: Body,
    pub now: Time,
    /// While there is one, it sends a command on every tick.
    pub guard: Option<Guard>,
    pub goal: ArmJoints,
    /// While set, the guard runs and the driver and emulator do not.
    pub is_starved: bool,
    pub requests: Vec<Stamped<Message>>,
    pub commands: Vec<Stamped<ArmJoints>>,
    pub samples: Vec<Stamped<ArmJoints>>,
    pub truth: Vec<Stamped<ArmJoints>>,
}

impl Rig {
    pub fn new(config: &Config, firmware: Firmware) -> Self {
        let (device, port) = link();
        let driver = Driver::new(config, &limits(), port);
        Self {
            origins: driver.origins(),
            arm: Loopback::with_firmware(driver, firmware),
            device: Some(device),
            body: Body::default(),
            now: Time(0),
            guard: None,
            goal: START,
            is_starved: false,
            requests: Vec::new(),
            commands: Vec::new(),
            samples: Vec::new(),
            truth: Vec::new(),
        }
    }

    pub fn observing(firmware: Firmware) -> Self {
        let mut rig = Self::new(&config(), firmware);
        rig.until(Phase::Observing, 100);
        rig
    }

    pub fn enabled(firmware: Firmware) -> Self {
        let mut rig = Self::observing(firmware);
        rig.enable();
        rig
    }

    /// With joint 1 at the speed limit.
    pub fn moving(firmware: Firmware) -> Self {
        let mut rig = Self::enabled(firmware);
        rig.goal[0] = 1.9;
        rig.run(300);
        rig
    }

    pub fn enable(&mut self) {
        self.request(Request::Enable);
        self.until(Phase::Enabled, 1500);
        self.goal = self.samples.last().unwrap().value;
        self.guard_at(self.goal);
    }

    pub fn guard_at(&mut self, at: ArmJoints) {
        self.guard = Some(testing::guard(limits(), &join(&at, &[0.0; HAND])));
    }

    pub fn request(&mut self, request: Request) {
        assert!(self.device.as_mut().unwrap().request(request));
    }

    pub fn cue(&mut self, cue: Cue) {
        self.arm.cue(cue);
    }

    pub fn phase(&self) -> Phase {
        self.device.as_ref().unwrap().monitor.phase()
    }

    pub fn report(&self) -> Report {
        self.device.as_ref().unwrap().monitor.report()
    }

    #[track_caller]
    pub fn assert_fault_says(&self, words: &str) {
        let report = self.report();
        assert!(report.fault.as_ref().is_some_and(|fault| fault.contains(words)), "no {words:?} in {report:?}");
    }

    pub fn warns_of(&self, words: &str) -> bool {
        self.report().warnings.iter().any(|warning| warning.contains(words))
    }

    pub fn step(&mut self) {
        self.now += STEP;
        if let (Some(guard), Some(device)) = (&mut self.guard, &mut self.device)
            && self.now.0.is_multiple_of(TICK.as_nanos() as u64)
        {
            let command = guard.follow(&join(&self.goal, &[0.0; HAND]), &[0.0; JOINTS]);
            device.command(command);
            self.commands.push(Stamped { time: self.now, value: split(command.joints()).0 });
        }
        self.truth.push(Stamped { time: self.now, value: self.body.position });
        if self.is_starved {
            return;
        }
        self.arm.step(self.now, &mut self.body);
        let mut decoder = Decoder::default();
        decoder.push(self.arm.sent());
        self.requests.extend(std::iter::from_fn(|| decoder.pop()).map(|value| Stamped { time: self.now, value }));
        self.samples.extend(std::iter::from_fn(|| self.device.as_mut()?.sample()));
    }

    pub fn run(&mut self, milliseconds: u64) {
        (0..milliseconds / 2).for_each(|_| self.step());
    }

    #[track_caller]
    pub fn until(&mut self, phase: Phase, within_milliseconds: u64) {
        let deadline = self.now + Duration::from_millis(within_milliseconds);
        while self.phase() != phase {
            assert!(self.now < deadline, "{:?}, not {phase:?}: {:?}", self.phase(), self.report());
            self.step();
        }
    }

    /// Read from the bytes that were sent.
    pub fn targets(&self) -> Vec<ArmJoints> {
        let servos = self.requests.iter().filter(|request| request.value.register == register::SERVO);
        let angles = |body: &[u8]| std::array::from_fn(|j| f32::from_le_bytes(body.as_chunks().0[j]).into());
        servos.map(|request| angles(&request.value.body)).collect()
    }

    /// The requests that can change something, as register and parameters.
    pub fn writes(&self) -> Vec<(u8, Vec<u8>)> {
        let reads = [register::VERSION, register::ORIGINS, register::CODES, register::JOINTS, register::REDUCED];
        let requests = self.requests.iter().map(|request| (request.value.register, request.value.body.clone()));
        requests.filter(|(register, _)| !reads.contains(register)).collect()
    }

    #[track_caller]
    pub fn assert_no_jump(&self) {
        let largest = self.targets().windows(2).map(|pair| gap(&pair[0], &pair[1])).fold(0.0, f64::max);
        assert!(largest <= SPEED_RAD_S * TICK.as_secs_f64() + 3e-7, "a step of {largest} rad");
    }

    /// How far any sample is from where the body was at the time on its stamp.
    pub fn worst_sample_error(&self) -> f64 {
        let truth_at = |time| &self.truth[self.truth.partition_point(|truth| truth.time < time)].value;
        self.samples.iter().map(|sample| gap(&sample.value, truth_at(sample.time))).fold(0.0, f64::max)
    }
}
