//! Time is a value that is handed in, so that every stage also runs on a simulated clock.

use std::ops::{Add, AddAssign, Sub};
use std::sync::Arc;
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// The control period: 250 Hz is the most that the xArm takes in servo mode.
pub const TICK: Duration = Duration::from_millis(4);

/// Nanoseconds on the rig's monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    pub fn seconds(self) -> f64 {
        self.0 as f64 * 1e-9
    }
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, span: Duration) -> Time {
        Time(self.0 + span.as_nanos() as u64)
    }
}

impl AddAssign<Duration> for Time {
    fn add_assign(&mut self, span: Duration) {
        *self = *self + span;
    }
}

/// Stops at time zero.
impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, span: Duration) -> Time {
        Time(self.0.saturating_sub(span.as_nanos() as u64))
    }
}

/// Zero if `earlier` is in fact later.
impl Sub for Time {
    type Output = Duration;
    fn sub(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A value with the time at which it was true.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamped<T> {
    pub time: Time,
    pub value: T,
}

/// The clock that threads share. Beside a simulator it can be held back, so that a busy host runs slower
/// instead of missing deadlines.
#[derive(Clone, Debug)]
pub struct Clock(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    origin: u64,
    slip: AtomicU64,
    limit: AtomicU64,
}

impl Clock {
    /// Starts at zero and follows the host's monotonic clock.
    pub fn start() -> Self {
        Self(Arc::new(Shared { origin: host(), slip: AtomicU64::new(0), limit: AtomicU64::new(u64::MAX) }))
    }

    pub fn now(&self) -> Time {
        // Read first: a raised limit must come with the slip that was added before it.
        let limit = self.0.limit.load(Acquire);
        Time(self.unheld().min(limit))
    }

    /// Lets the clock run up to `limit` and wait there. Time spent waiting at the previous limit becomes slip.
    /// One thread may call this.
    pub fn allow_until(&self, limit: Time) {
        let waited = self.unheld().saturating_sub(self.0.limit.load(Relaxed));
        self.0.slip.fetch_add(waited, Relaxed);
        self.0.limit.store(limit.0, Release);
    }

    /// How far this clock has fallen behind the host's.
    pub fn slip(&self) -> Duration {
        Duration::from_nanos(self.0.slip.load(Relaxed))
    }

    /// Sleeps for as long as `time` is away. A held clock may not have reached it by then.
    pub fn sleep_towards(&self, time: Time) {
        let left = time - self.now();
        if !left.is_zero() {
            std::thread::sleep(left);
        }
    }

    fn unheld(&self) -> u64 {
        let slip = self.0.slip.load(Relaxed);
        (host() - self.0.origin).saturating_sub(slip)
    }
}

/// Unlike `Instant`, this counts the time that the machine spends suspended, so a suspension shows as a gap.
fn host() -> u64 {
    let now = clock_gettime(ClockId::Boottime);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
