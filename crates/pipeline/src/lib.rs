//! The stages from sensors to commands, and their threads.
//!
//! ```text
//! devices -> control -> observe -> infer -> control (schedule, guard) -> devices
//! ```
//!
//! Each stage is a value with a `step(now)`, joined to the next by a wait-free queue. [`Pipeline::step`] runs them
//! in turn on a simulated clock, and [`Pipeline::run`] gives each a thread.

mod control;
mod fault;
mod history;
mod infer;
mod observe;
mod operator;
mod projector;
mod schedule;
mod sensors;
mod threads;
mod timing;

use std::time::Duration;

use rgbs_core::device::{Device, FrameOutput, HandSample};
use rgbs_core::{ArmJoints, Forces, Manifest, Time};
use rgbs_safety::{CheckedCommand, Limits};

pub use control::Control;
pub use fault::{Fault, Source};
pub use infer::{Infer, Planner, PlannerError};
pub use observe::Observe;
pub use operator::{Event, Operator, Order, Run, State, Status};
pub use projector::Projector;
pub use threads::{has_real_time_priority, raise_priority};
pub use timing::{Stage, Summary, Timings};

/// The pipeline's ends of the links to a rig.
pub struct Devices {
    pub arm: Device<ArmJoints, CheckedCommand>,
    pub hand: Device<HandSample, CheckedCommand>,
    /// Each board's sample is zero on the nodes of the others.
    pub boards: Vec<Device<Forces, ()>>,
    /// In the manifest's order, each with its projector.
    pub cameras: Vec<(FrameOutput, Projector)>,
}

pub struct Pipeline<'a> {
    pub control: Control,
    pub observe: Observe,
    pub infer: Infer<'a>,
    pub timings: Timings,
}

impl<'a> Pipeline<'a> {
    /// A chunk arrives no sooner than `delay` after its observation. A simulated clock needs that to be realistic.
    pub fn new(
        devices: Devices,
        limits: Limits,
        manifest: &Manifest,
        planner: &'a mut dyn Planner,
        delay: Duration,
    ) -> (Self, Operator) {
        let (operator, to_control, to_infer) = operator::links();
        let (run_in, run_out) = triple_buffer::triple_buffer(&None);
        let (chunk_in, chunk_out) = triple_buffer::triple_buffer(&None);
        let (samples_in, samples_out) = rtrb::RingBuffer::new(4096);
        let (observations_in, observations_out) = rtrb::RingBuffer::new(256);
        let boards = devices.boards.len();
        let sensors = sensors::Sensors::new(devices.arm, devices.hand, devices.boards, samples_in);
        let pipeline = Self {
            control: Control::new(sensors, limits, chunk_out, run_in, to_control),
            observe: Observe::new(devices.cameras, boards, manifest.period(), samples_out, run_out, observations_in),
            infer: Infer::new(planner, manifest.period(), delay, observations_out, chunk_in, to_infer),
            timings: Timings::default(),
        };
        (pipeline, operator)
    }

    /// Runs each stage that is due. Call it at least twice a tick.
    pub fn step(&mut self, now: Time) {
        if now >= self.control.due() {
            self.timings.time(Stage::Control, || self.control.step(now));
        }
        self.observe.step(now, &mut self.timings);
        self.infer.step(&mut self.timings);
        self.infer.deliver(now);
    }
}
