//! A driver and an emulator on a simulated clock, with a tap on the wire between them.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use rgbs_core::device::{self, Device, HandSample, Phase, Request};
use rgbs_core::*;
use rgbs_leap::codec::{self, Decoder, Packet};
use rgbs_leap::table::Register;
use rgbs_leap::{Config, Cue, Driver, Emulator, Fault, Model, Start};
use rgbs_safety::{CheckedCommand, Limits, testing};
use rgbs_serial::{Emulator as _, Loopback};

pub const STEP: Duration = Duration::from_millis(2);
/// Half of a servo's tick, and a little.
pub const ROUNDING_RAD: f64 = 0.0008;

pub fn config() -> Config {
    Config::new("hand", Model::Full)
}

pub fn limits() -> Limits {
    let rates = RateLimits { speed: 3.0, acceleration: 20.0, jerk: 500.0 };
    testing::limits(-1.0, 2.0, MotionLimits { arm: rates, hand: rates })
}

/// Fingers that reach their goals at once, unless an object stops them.
pub struct Fingers {
    pub position: HandJoints,
    pub stop: f64,
    pub drives: [Option<FingerDrive>; HAND],
}

impl Fingers {
    pub fn new() -> Self {
        Self { position: std::array::from_fn(|motor| 0.05 * motor as f64), stop: f64::INFINITY, drives: [None; HAND] }
    }

    pub fn torque_limit(&self, motor: usize) -> f64 {
        self.drives[motor].map_or(0.0, |drive| (drive.torque_limit * 1e6).round() / 1e6)
    }
}

impl Plant for Fingers {
    fn joints(&self) -> JointStates {
        let torque = std::array::from_fn(|motor| {
            self.drives[motor].map_or(0.0, |drive| (3.0 * (drive.goal - self.position[motor])).min(drive.torque_limit))
        });
        JointStates {
            position: join(&[0.0; ARM], &self.position),
            torque: join(&[0.0; ARM], &torque),
            ..Default::default()
        }
    }

    fn drive_finger(&mut self, motor: usize, drive: Option<FingerDrive>) {
        self.drives[motor] = drive;
        self.position[motor] = drive.map_or(self.position[motor], |drive| drive.goal.min(self.stop));
    }

    fn drive_arm(&mut self, _: &ArmJoints, _: &ArmJoints) {
        panic!("the hand drove the arm");
    }

    fn forces(&self) -> Forces {
        [0.0; NODES]
    }
}

/// Writes to an emulator as another program would have.
pub fn poke(emulator: &mut Emulator, fingers: &mut Fingers, motor: u8, register: Register, value: i32) {
    let mut packet = Vec::new();
    codec::sync_write(&mut packet, register.address, register.size, [(motor, value)]);
    emulator.step(Time(0), &packet, fingers, &mut |_| {});
}

pub struct Tap(Emulator, Rc<RefCell<Vec<u8>>>);

impl rgbs_serial::Emulator for Tap {
    type Fault = Fault;

    fn step(&mut self, now: Time, input: &[u8], plant: &mut dyn Plant, send: &mut dyn FnMut(&[u8])) {
        self.1.borrow_mut().extend(input);
        self.0.step(now, input, plant, send);
    }

    fn raise(&mut self, fault: Fault) {
        self.0.raise(fault);
    }

    fn heal(&mut self) {
        self.0.heal();
    }

    fn frame_length(bytes: &[u8]) -> usize {
        Emulator::frame_length(bytes)
    }
}

pub struct Rig {
    pub now: Time,
    pub fingers: Fingers,
    pub device: Device<HandSample, CheckedCommand>,
    pub samples: Vec<Stamped<HandSample>>,
    /// Every byte that has reached the servos.
    pub wire: Rc<RefCell<Vec<u8>>>,
    loopback: Loopback<Driver, Tap>,
}

impl Rig {
    pub fn new(start: Start) -> Self {
        Self::with(&config(), Emulator::new(&config(), start), Fingers::new())
    }

    pub fn with(config: &Config, emulator: Emulator, fingers: Fingers) -> Self {
        let ((device, port), wire) = (device::link(), Rc::<RefCell<_>>::default());
        let loopback = Loopback::new(Driver::new(config, &limits(), port).unwrap(), Tap(emulator, wire.clone()));
        Self { now: Time(0), fingers, device, samples: Vec::new(), wire, loopback }
    }

    /// Enabled, with every finger pressing on an object.
    pub fn gripping() -> Self {
        let mut rig = Self::new(Start::Holding);
        rig.fingers.stop = 0.8;
        rig.enable();
        rig.command(1.2);
        rig.run(30);
        rig
    }

    pub fn run(&mut self, ms: u32) {
        for _ in 0..ms / 2 {
            self.now += STEP;
            self.loopback.step(self.now, &mut self.fingers);
            self.samples.extend(std::iter::from_fn(|| self.device.sample()));
        }
    }

    #[track_caller]
    pub fn reach(&mut self, phase: Phase, within_ms: u32) {
        for _ in 0..within_ms / 2 {
            if self.phase() != phase {
                self.run(2);
            }
        }
        assert_eq!(self.phase(), phase, "{:?}", self.device.monitor.report());
    }

    #[track_caller]
    pub fn enable(&mut self) {
        self.reach(Phase::Observing, 500);
        self.device.request(Request::Enable);
        self.reach(Phase::Enabled, 1000);
    }

    pub fn command(&mut self, angle: f64) {
        self.device.command(testing::guard(limits(), &[angle; JOINTS]).brake());
    }

    pub fn cue(&mut self, cue: Cue) {
        self.loopback.cue(cue);
    }

    pub fn abandon(&mut self) {
        self.device = device::link().0;
    }

    pub fn phase(&self) -> Phase {
        self.device.monitor.phase()
    }

    #[track_caller]
    pub fn assert_fault(&self, words: &str) {
        let fault = self.device.monitor.report().fault;
        assert!(fault.as_ref().is_some_and(|fault| fault.contains(words)), "{fault:?}");
    }

    pub fn warnings(&self) -> String {
        self.device.monitor.report().warnings.join("\n")
    }

    /// The addresses written to since the last call, and `usize::MAX` for a reboot.
    pub fn take_writes(&mut self) -> Vec<usize> {
        let mut addresses = Vec::new();
        Decoder::default().push(&self.wire.take(), |packet| match packet {
            Packet::Instruction { code: codec::SYNC_WRITE | codec::WRITE, parameters, .. } => {
                addresses.push(parameters[0].into())
            }
            Packet::Instruction { code: codec::REBOOT, .. } => addresses.push(usize::MAX),
            _ => {}
        });
        addresses.dedup();
        addresses
    }
}
