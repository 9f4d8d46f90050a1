//! A thread for each stage.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rgbs_core::{Clock, TICK};
use thread_priority::{RealtimeThreadSchedulePolicy, ThreadPriority, ThreadPriorityValue, ThreadSchedulePolicy};

use crate::{Pipeline, Stage, Timings};

/// Just under the kernel's interrupt threads, which the devices' data comes through.
const FIFO_PRIORITY: u8 = 49;

/// Ends the stages however the supervisor ends, a panic included.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Pipeline<'_> {
    /// Runs the stages in real time for as long as `supervise` runs on the calling thread.
    pub fn run<T>(&mut self, clock: &Clock, supervise: impl FnOnce() -> T) -> T {
        let Self { control, observe, infer, timings } = self;
        let ended = &AtomicBool::new(false);
        thread::scope(|scope| {
            let ending = Ending(ended);
            let inferring = scope.spawn(move || {
                let mut timings = Timings::default();
                while !ended.load(Relaxed) {
                    infer.step(&mut timings);
                    infer.deliver(clock.now());
                    thread::park_timeout(TICK * 4);
                }
                timings
            });
            let infer_thread = inferring.thread().clone();
            let observing = scope.spawn(move || {
                let mut timings = Timings::default();
                while !ended.load(Relaxed) {
                    if observe.step(clock.now(), &mut timings) {
                        infer_thread.unpark();
                    }
                    clock.sleep_towards(observe.due().unwrap_or(clock.now() + TICK));
                }
                timings
            });
            let controlling = scope.spawn(move || {
                let mut timings = Timings::default();
                raise_priority();
                while !ended.load(Relaxed) {
                    let (now, due) = (clock.now(), control.due());
                    if now >= due {
                        timings.record(Stage::Lateness, now - due);
                        timings.time(Stage::Control, || control.step(now));
                    }
                    clock.sleep_towards(control.due());
                }
                timings
            });
            let result = supervise();
            drop(ending);
            for stage in [inferring, observing, controlling] {
                timings.add(&stage.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            result
        })
    }
}

/// Whether this process may run a thread at real-time priority.
pub fn has_real_time_priority() -> bool {
    thread::spawn(raise_priority).join().unwrap_or(false)
}

/// Threads inherit their priority, so each one that needs it raises its own.
pub fn raise_priority() -> bool {
    let priority = ThreadPriorityValue::try_from(FIFO_PRIORITY).expect("it is between 1 and 99");
    let policy = ThreadSchedulePolicy::Realtime(RealtimeThreadSchedulePolicy::Fifo);
    let thread = thread_priority::thread_native_id();
    thread_priority::set_thread_priority_and_policy(thread, ThreadPriority::Crossplatform(priority), policy).is_ok()
}
