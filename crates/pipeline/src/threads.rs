//! A thread for each stage.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rgbs_core::{Clock, TICK};
use thread_priority::{RealtimeThreadSchedulePolicy, ThreadPriority, ThreadPriorityValue, ThreadSchedulePolicy};

use crate::Pipeline;

/// Just under the kernel's interrupt threads, which the devices' data comes through.
const CONTROL_PRIORITY: u8 = 49;
const DEVICE_PRIORITY: u8 = 48;
/// Above inference, which would otherwise make frames look stale.
const OBSERVE_PRIORITY: u8 = 20;

/// Dropping it ends the stages. It waits only for the control stage: a hung policy must not block exit.
pub struct Threads {
    ended: Arc<AtomicBool>,
    control: Option<JoinHandle<()>>,
    observe: JoinHandle<()>,
}

impl Threads {
    /// Whether a stage has panicked. A policy that does so is caught, and is only a fault.
    pub fn has_failed(&self) -> bool {
        self.control.as_ref().is_some_and(JoinHandle::is_finished) || self.observe.is_finished()
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.ended.store(true, Relaxed);
        let _ = self.control.take().map(JoinHandle::join);
    }
}

impl Pipeline {
    pub fn spawn(self, clock: &Clock) -> Threads {
        let Self { mut control, mut observe, mut infer } = self;
        let ended = Arc::new(AtomicBool::new(false));
        let repeat = |name: &str, priority: Option<u8>, mut step: Box<dyn FnMut(&Clock) + Send>| {
            let (ended, clock) = (ended.clone(), clock.clone());
            let work = move || {
                priority.map(set_priority);
                while !ended.load(Relaxed) {
                    step(&clock);
                }
            };
            thread::Builder::new().name(name.into()).spawn(work).expect("the system has no thread to spare")
        };
        let inferring = repeat(
            "infer",
            None,
            Box::new(move |clock| {
                infer.step(clock.now());
                infer.deliver(clock.now(), Duration::ZERO);
                thread::park_timeout(TICK * 4);
            }),
        );
        let observe = repeat(
            "observe",
            Some(OBSERVE_PRIORITY),
            Box::new(move |clock| {
                let now = clock.now();
                if observe.step(now) {
                    inferring.thread().unpark();
                }
                clock.sleep_towards(observe.due().unwrap_or(now + TICK).min(now + TICK));
            }),
        );
        let control = repeat(
            "control",
            Some(CONTROL_PRIORITY),
            Box::new(move |clock| {
                let now = clock.now();
                if now >= control.due() {
                    control.step(now);
                }
                clock.sleep_towards(control.due());
            }),
        );
        Threads { ended, control: Some(control), observe }
    }
}

/// Whether this process may run a thread at real-time priority.
pub fn has_real_time_priority() -> bool {
    thread::spawn(|| set_priority(CONTROL_PRIORITY)).join().unwrap_or(false)
}

/// For a device's thread, if the process may. Threads inherit their priority, so each raises its own.
pub fn raise_priority() {
    set_priority(DEVICE_PRIORITY);
}

fn set_priority(priority: u8) -> bool {
    let priority = ThreadPriorityValue::try_from(priority).expect("it is between 1 and 99");
    let policy = ThreadSchedulePolicy::Realtime(RealtimeThreadSchedulePolicy::Fifo);
    let thread = thread_priority::thread_native_id();
    thread_priority::set_thread_priority_and_policy(thread, ThreadPriority::Crossplatform(priority), policy).is_ok()
}
