//! The stages from sensors to commands, and their threads.
//!
//! ```text
//! devices -> control -> observe -> infer -> control (schedule, guard) -> devices
//! ```
//!
//! Each stage is a value with a `step(now)`, joined to the next by a wait-free queue. [`Pipeline::step`] runs them
//! in turn on a simulated clock, and [`Pipeline::spawn`] gives each a thread.

mod control;
mod delays;
mod helm;
mod history;
mod infer;
mod listen;
mod motors;
mod observe;
mod occlusion;
mod operator;
mod projector;
mod schedule;
mod sensors;
mod skin;
mod status;
mod threads;
mod timing;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use rgbs_core::device::{Device, FrameOutput, HandSample, Monitor};
use rgbs_core::{ArmJoints, Forces, Joints, Time};
use rgbs_kinematics::{Model, Nodes};
use rgbs_safety::{CheckedCommand, Envelope, Grip, Guard, Limits};

pub use control::{Control, Order, Refusal, Start};
pub use delays::Delays;
pub use helm::{Helm, Steer, Steering};
pub use infer::{Infer, Planner, PlannerError};
pub use listen::Sensed;
pub use observe::Observe;
pub use occlusion::{Occluder, Occlusion};
pub use operator::{Event, Operator, Ticket};
pub use projector::Projector;
pub use status::{Counts, State, Status};
pub use threads::{Threads, has_real_time_priority, raise_priority};
pub use timing::{Stage, Summary, Timings};

/// The pipeline's ends of the links to a rig.
pub struct Devices {
    pub arm: Device<ArmJoints, CheckedCommand>,
    pub hand: Device<HandSample, CheckedCommand>,
    /// Each board's sample is zero on the nodes of the others.
    pub boards: Vec<Device<Forces, ()>>,
    pub cameras: Vec<(FrameOutput, Monitor)>,
}

/// What the pipeline must know of the rig.
pub struct Robot<'a> {
    pub model: &'a Model,
    pub nodes: &'a Nodes,
    pub limits: Limits,
    pub delays: Delays,
    /// Multiplies every deadline. Anything but 1 is for emulated devices on a host that cannot keep time.
    pub slack: u32,
}

/// The control stage's part of a task.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub limits: Limits,
    pub start: Joints,
    pub time_limit: Duration,
}

/// The other stages' part of it.
pub struct Mind {
    /// A task that is only for teleoperation has none.
    pub planner: Option<Box<dyn Planner>>,
    pub period: Duration,
    pub views: Views,
}

/// In the order that the planner wants them, each with its camera's place in [`Devices::cameras`].
pub type Views = Vec<(usize, Projector)>;

pub struct Pipeline {
    pub control: Control,
    pub observe: Observe,
    pub infer: Infer,
}

impl Pipeline {
    pub fn new(devices: Devices, robot: &Robot) -> (Self, Operator) {
        let (minds_in, minds_out) = mpsc::channel();
        let (steering, clutch) = helm::link();
        let (operator, links, events, [control_timer, observe_timer, infer_timer]) =
            operator::links(minds_in, steering);
        let (run_in, run_out) = triple_buffer::triple_buffer(&None);
        let (plan_in, plan_out) = triple_buffer::triple_buffer(&None);
        let (samples_in, samples_out) = rtrb::RingBuffer::new(4096);
        let (observed_in, observed_out) = rtrb::RingBuffer::new(256);

        let boards = devices.boards.len();
        let cameras = devices.cameras.iter().map(|(_, monitor)| monitor.clone()).collect();
        let sensors =
            sensors::Sensors::new(devices.arm, devices.hand, devices.boards, cameras, robot.slack, samples_in);
        let guard = Guard::new(robot.limits, Arc::new(Envelope::new(robot.model, &robot.nodes.0)));
        let (motors, skin) = (motors::Motors::new(guard), skin::Skin::new(robot.nodes));
        let channels = control::Channels { plans: plan_out, run: run_in, operator: links, timer: control_timer };
        let inputs = observe::Inputs { cameras: devices.cameras, samples: samples_out, run: run_out, minds: minds_out };
        let pipeline = Self {
            control: Control::new(sensors, motors, Grip::new(robot.nodes), skin, clutch, channels),
            observe: Observe::new(inputs, boards, robot, observed_in, observe_timer),
            infer: Infer::new(observed_out, plan_in, events, infer_timer),
        };
        (pipeline, operator)
    }

    /// Runs each stage that is due, as if inference took `inference`. Call it at least twice a tick.
    pub fn step(&mut self, now: Time, inference: Duration) {
        if now >= self.control.due() {
            self.control.step(now);
        }
        self.observe.step(now);
        self.infer.step(now);
        self.infer.deliver(now, inference);
    }
}
