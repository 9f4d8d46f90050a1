//! Persistent worker threads, for jobs that last microseconds.
//!
//! Workers spin between the layers of one inference and sleep between inferences. The caller works too, and waits
//! only for workers that have joined its job, so one that gets no core delays nobody.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Longer than the gap between two layers, and short beside the gap between two inferences.
const STAY_AWAKE: Duration = Duration::from_micros(300);
/// Some tens of microseconds. After these a waiting thread offers its core to others.
const SPINS: u32 = 1000;

/// `Shared::state` holds the job's number in its upper half, then this bit, then the count of workers inside.
const OPEN: u64 = 1 << 31;
const NEXT_JOB: u64 = 1 << 32;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// Kept apart from its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Cursor(AtomicUsize);

#[derive(Default)]
struct Shared {
    state: AtomicU64,
    /// Points to a `Job` on the caller's stack while `state` is open or has workers inside.
    job: AtomicPtr<()>,
    panicked: AtomicBool,
    quit: AtomicBool,
}

pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    /// One per thread. The lock makes callers take turns.
    cursors: Mutex<Vec<Cursor>>,
}

/// The tasks that one thread gets: its own share in order, so that its prefetches are of use,
/// then what the others have not reached.
pub struct Tasks<'a> {
    cursors: &'a [Cursor],
    count: usize,
    owner: usize,
    shares_left: usize,
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let threads = self.cursors.len();
        while self.shares_left > 0 {
            let task = self.cursors[self.owner].0.fetch_add(1, Relaxed);
            if task < self.count * (self.owner + 1) / threads {
                return Some(task);
            }
            self.owner = (self.owner + 1) % threads;
            self.shares_left -= 1;
        }
        None
    }
}

impl Pool {
    pub fn new(threads: usize) -> std::io::Result<Self> {
        let cursors = Mutex::new((0..threads).map(|_| Cursor::default()).collect());
        let mut pool = Self { shared: Arc::default(), workers: Vec::new(), cursors };
        for index in 1..threads {
            let shared = pool.shared.clone();
            pool.workers
                .push(thread::Builder::new().name(format!("kernel-{index}")).spawn(move || shared.serve(index))?);
        }
        Ok(pool)
    }

    /// Hands out each of `0..count` exactly once. `work` runs at most once per thread, and must drain its tasks.
    pub fn run(&self, count: usize, work: &(dyn Fn(Tasks) + Sync)) {
        let guard = self.cursors.lock().unwrap_or_else(PoisonError::into_inner);
        let cursors = &guard[..if count > 1 { guard.len() } else { 1 }];
        for (owner, cursor) in cursors.iter().enumerate() {
            cursor.0.store(count * owner / cursors.len(), Relaxed);
        }
        let job: Job = &|owner| work(Tasks { cursors, count, owner, shares_left: cursors.len() });
        if cursors.len() == 1 {
            return job(0);
        }

        let shared = &*self.shared;
        shared.job.store((&raw const job).cast_mut().cast(), Relaxed);
        shared.state.fetch_add(NEXT_JOB | OPEN, Release);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
        let outcome = catch_unwind(AssertUnwindSafe(|| job(0)));
        shared.state.fetch_and(!OPEN, Relaxed);
        let mut spins = 0;
        while shared.state.load(Acquire) & (OPEN - 1) != 0 {
            relax(&mut spins);
        }
        let worker_panicked = shared.panicked.swap(false, Relaxed);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        assert!(!worker_panicked, "a kernel panicked on a worker thread");
    }

    /// Calls `work` with each chunk of `values` and its index.
    pub fn for_each_chunk(&self, values: &mut [f32], length: usize, work: &(dyn Fn(usize, &mut [f32]) + Sync)) {
        let (total, parts) = (values.len(), Parts::new(values));
        self.run(total.div_ceil(length), &|tasks| {
            for task in tasks {
                // SAFETY: the chunks do not overlap, and each is handed out once.
                work(task, unsafe { parts.take(task * length..total.min((task + 1) * length)) });
            }
        });
    }
}

/// A slice that tasks divide among themselves.
pub struct Parts<'a, T> {
    start: AtomicPtr<T>,
    length: usize,
    borrowed: PhantomData<&'a mut [T]>,
}

impl<'a, T: Send> Parts<'a, T> {
    pub fn new(values: &'a mut [T]) -> Self {
        Self { start: AtomicPtr::new(values.as_mut_ptr()), length: values.len(), borrowed: PhantomData }
    }

    /// # Safety
    /// No other part that is still in use may overlap this one.
    #[inline(always)]
    pub unsafe fn take(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.length);
        // SAFETY: inside the slice, and the caller's alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.load(Relaxed).add(range.start), range.len()) }
    }
}

impl Shared {
    fn serve(&self, index: usize) {
        let mut last_job = 0;
        let (mut spins, mut idle_since) = (0, Instant::now());
        while !self.quit.load(Relaxed) {
            let state = self.state.load(Relaxed);
            if state / NEXT_JOB != last_job {
                if state & OPEN != 0 {
                    if self.state.compare_exchange(state, state + 1, Acquire, Relaxed).is_err() {
                        continue;
                    }
                    // SAFETY: this thread is counted as inside, and `run` does not return until none is.
                    let job = unsafe { *self.job.load(Relaxed).cast::<Job>() };
                    if catch_unwind(AssertUnwindSafe(|| job(index))).is_err() {
                        self.panicked.store(true, Relaxed);
                    }
                    self.state.fetch_sub(1, Release);
                }
                (last_job, spins, idle_since) = (state / NEXT_JOB, 0, Instant::now());
            } else if spins == SPINS && idle_since.elapsed() > STAY_AWAKE {
                thread::park();
            } else {
                relax(&mut spins);
            }
        }
    }
}

fn relax(spins: &mut u32) {
    if *spins < SPINS {
        *spins += 1;
        std::hint::spin_loop();
    } else {
        thread::yield_now();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.quit.store(true, Relaxed);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            // A worker catches its job's panic, so it always ends cleanly.
            let _ = worker.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_with_more_threads_than_cores() {
        let pool = Pool::new(9).unwrap();
        for count in (0..40).cycle().take(400) {
            let mut values = vec![0.0; count * 3 / 2];
            pool.for_each_chunk(&mut values, 2, &|index, chunk| {
                chunk.iter_mut().for_each(|v| *v += index as f32 + 1.0)
            });
            assert!(values.iter().enumerate().all(|(i, &v)| v == (i / 2 + 1) as f32));
        }
    }

    #[test]
    fn a_sleeping_worker_wakes_and_its_panic_reaches_the_caller() {
        let pool = Pool::new(2).unwrap();
        thread::sleep(STAY_AWAKE * 10);
        let (caller, both) = (thread::current().id(), std::sync::Barrier::new(2));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            pool.run(2, &|_| {
                both.wait();
                assert_eq!(thread::current().id(), caller);
            })
        }));
        assert!(outcome.is_err());
        let mut values = [0.0; 4];
        pool.for_each_chunk(&mut values, 1, &|index, chunk| chunk[0] = index as f32);
        assert_eq!(values, [0.0, 1.0, 2.0, 3.0]);
    }
}
