//! The link between the control thread and one device's driver.
//!
//! The control thread's end never locks, allocates or blocks. The same link serves a driver on its own thread
//! and one stepped on a simulated clock.

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Stamped, Time};

/// A second of samples from the fastest device.
const SAMPLE_QUEUE: usize = 256;
const REQUEST_QUEUE: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Not connected, or not yet delivering samples. The driver keeps trying.
    #[default]
    Offline,
    /// Delivering samples. Commands are discarded.
    Observing,
    /// Following commands.
    Enabled,
    /// Stopped by a fault. Commands are discarded until it is cleared and enabled again.
    Faulted,
}

/// A driver forgets these when it loses its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// From `Observing`, get ready to follow commands, without moving.
    Enable,
    /// Back to `Observing`. An arm is put in its stop state; a hand keeps its grip.
    Disable,
    /// From `Faulted` back to `Observing`.
    Clear,
    /// The hand follows goals until `Disable`, whatever fault it has, with whichever motors have their torque on.
    LetGo,
    /// The grip is failing: lower no hot motor's current any further.
    KeepGrip,
    /// Take the present touch readings as zero.
    Tare,
}

/// How a device is doing, for people to read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Model, firmware and the like.
    pub identity: String,
    /// Why it is offline or faulted, with the remedy.
    pub fault: Option<String>,
    pub warnings: Vec<String>,
    pub good_frames: u64,
    /// Corrupt, malformed or unanswered.
    pub bad_frames: u64,
    /// Of its hottest motor.
    pub celsius: Option<i32>,
}

/// Reads a device's condition from any thread.
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<Condition>);

#[derive(Debug, Default)]
struct Condition {
    phase: AtomicU8,
    samples: AtomicU64,
    newest: AtomicU64,
    unanswered: AtomicU32,
    report: Mutex<Report>,
}

impl Monitor {
    pub fn phase(&self) -> Phase {
        [Phase::Offline, Phase::Observing, Phase::Enabled, Phase::Faulted]
            [self.0.phase.load(Ordering::Acquire) as usize]
    }

    pub fn samples(&self) -> u64 {
        self.0.samples.load(Ordering::Acquire)
    }

    /// The time of the newest sample.
    pub fn newest(&self) -> Option<Time> {
        (self.samples() > 0).then(|| Time(self.0.newest.load(Ordering::Relaxed)))
    }

    /// Commands that were sent and have had no reply.
    pub fn unanswered(&self) -> u32 {
        self.0.unanswered.load(Ordering::Relaxed)
    }

    /// Takes a lock, so not for the control thread.
    pub fn report(&self) -> Report {
        self.0.report.lock().expect("no holder of this lock panics").clone()
    }

    /// For the driver, as are those below.
    pub fn set_phase(&self, phase: Phase) {
        self.0.phase.store(phase as u8, Ordering::Release);
    }

    pub fn count_sample(&self, time: Time) {
        self.0.newest.store(time.0, Ordering::Relaxed);
        self.0.samples.fetch_add(1, Ordering::Release);
    }

    pub fn set_unanswered(&self, commands: u32) {
        self.0.unanswered.store(commands, Ordering::Relaxed);
    }

    pub fn update(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.0.report.lock().expect("no holder of this lock panics"));
    }
}

/// The control thread's end: samples `S` come in, commands `C` go out.
pub struct Device<S, C: Send> {
    pub monitor: Monitor,
    samples: rtrb::Consumer<Stamped<S>>,
    requests: rtrb::Producer<Request>,
    command: triple_buffer::Input<Option<C>>,
    waiter: Arc<OnceLock<Thread>>,
}

/// The driver's end.
pub struct Port<S, C: Send> {
    pub monitor: Monitor,
    samples: rtrb::Producer<Stamped<S>>,
    requests: rtrb::Consumer<Request>,
    command: triple_buffer::Output<Option<C>>,
    waiter: Arc<OnceLock<Thread>>,
}

pub fn link<S, C: Copy + Send>() -> (Device<S, C>, Port<S, C>) {
    let (samples_in, samples_out) = rtrb::RingBuffer::new(SAMPLE_QUEUE);
    let (requests_in, requests_out) = rtrb::RingBuffer::new(REQUEST_QUEUE);
    let (command_in, command_out) = triple_buffer::triple_buffer(&None);
    let (monitor, waiter) = (Monitor::default(), Arc::new(OnceLock::new()));
    (
        Device {
            monitor: monitor.clone(),
            samples: samples_out,
            requests: requests_in,
            command: command_in,
            waiter: waiter.clone(),
        },
        Port { monitor, samples: samples_in, requests: requests_out, command: command_out, waiter },
    )
}

impl<S, C: Copy + Send> Device<S, C> {
    /// The oldest sample not yet taken.
    pub fn sample(&mut self) -> Option<Stamped<S>> {
        self.samples.pop().ok()
    }

    /// Replaces any command that the driver has not taken, so that no backlog can build up.
    pub fn command(&mut self, command: C) {
        self.command.write(Some(command));
        if let Some(driver) = self.waiter.get() {
            driver.unpark();
        }
    }

    /// Whether it was queued: it is not if the driver has stopped taking requests.
    pub fn request(&mut self, request: Request) -> bool {
        self.requests.push(request).is_ok()
    }
}

impl<S, C: Copy + Send> Port<S, C> {
    /// Drops the sample if nobody has been taking them.
    pub fn publish(&mut self, sample: Stamped<S>) {
        let time = sample.time;
        let _ = self.samples.push(sample);
        self.monitor.count_sample(time);
    }

    /// The newest command, once.
    pub fn command(&mut self) -> Option<C> {
        if self.command.updated() { *self.command.read() } else { None }
    }

    pub fn request(&mut self) -> Option<Request> {
        self.requests.pop().ok()
    }

    /// Sleeps until a command comes, for at most `timeout`. Only one thread may ever call this.
    pub fn wait(&self, timeout: Duration) {
        self.waiter.get_or_init(thread::current);
        thread::park_timeout(timeout);
    }

    /// The control thread's end is gone, so the driver's thread should end.
    pub fn is_abandoned(&self) -> bool {
        self.samples.is_abandoned()
    }
}

/// The hand's sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HandSample {
    pub position: crate::HandJoints,
    /// The goals in the servos. A grip is the gap between these and `position`, so motion starts from these.
    pub goal: crate::HandJoints,
}

/// A camera's newest frame, stamped with the middle of its exposure. Filled in place, so frames are not reallocated.
pub type FrameInput = triple_buffer::Input<Option<Stamped<crate::Image>>>;
pub type FrameOutput = triple_buffer::Output<Option<Stamped<crate::Image>>>;

pub fn frames() -> (FrameInput, FrameOutput) {
    triple_buffer::triple_buffer(&None)
}
