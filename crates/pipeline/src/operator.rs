//! What the rest of the program sees of a pipeline: orders in; status and a copy of the data out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rgbs_core::{Chunk, Observation, Tick, Time};
use serde::Serialize;

use crate::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// From `Observing` to `Ready`. Nothing moves.
    Enable,
    /// From `Ready`, once at rest, to `Running`. The seed fixes the policy's noise.
    Start { seed: u64 },
    /// Brakes, and goes back to `Ready`. The hand keeps its grip.
    Stop,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Offline,
    Observing,
    Ready,
    Running,
    Paused,
    Faulted,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    pub state: State,
    pub at_rest: bool,
    pub fault: Option<Fault>,
}

/// An unbroken stretch of following a policy. Observations and plans of any other are discarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub number: u64,
    pub seed: u64,
}

pub enum Event {
    Tick(Box<Tick>),
    Observation(Arc<Observation>),
    Chunk {
        arrived: Time,
        seed: u64,
        chunk: Box<Chunk>,
    },
    /// A stage could not do its work. The robot stops when its plan runs out.
    Failure(String),
}

/// A queue for copies of the data, which drops and counts where it would have to wait.
pub(crate) struct Tap<T> {
    queue: rtrb::Producer<T>,
    dropped: Arc<AtomicU64>,
}

impl<T> Tap<T> {
    pub fn send(&mut self, item: T) {
        if self.queue.push(item).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }
}

pub(crate) struct ControlLinks {
    pub orders: rtrb::Consumer<Order>,
    pub status: triple_buffer::Input<Status>,
    pub ticks: Tap<Tick>,
}

pub struct Operator {
    orders: rtrb::Producer<Order>,
    status: triple_buffer::Output<Status>,
    ticks: rtrb::Consumer<Tick>,
    events: rtrb::Consumer<Event>,
    dropped: Arc<AtomicU64>,
}

pub(crate) fn links() -> (Operator, ControlLinks, Tap<Event>) {
    let (orders_in, orders) = rtrb::RingBuffer::new(16);
    let (status_in, status) = triple_buffer::triple_buffer(&Status::default());
    // About ten seconds of each.
    let (ticks_in, ticks) = rtrb::RingBuffer::new(2500);
    let (events_in, events) = rtrb::RingBuffer::new(400);
    let dropped = Arc::new(AtomicU64::new(0));
    let control = ControlLinks { orders, status: status_in, ticks: Tap { queue: ticks_in, dropped: dropped.clone() } };
    let infer = Tap { queue: events_in, dropped: dropped.clone() };
    (Operator { orders: orders_in, status, ticks, events, dropped }, control, infer)
}

impl Operator {
    /// Whether it was queued. An order that does not fit the state at the next tick is ignored, never kept for later.
    pub fn order(&mut self, order: Order) -> bool {
        self.orders.push(order).is_ok()
    }

    pub fn status(&mut self) -> Status {
        *self.status.read()
    }

    /// The next copy of what happened during a run.
    pub fn event(&mut self) -> Option<Event> {
        self.events.pop().or_else(|_| self.ticks.pop().map(|tick| Event::Tick(Box::new(tick)))).ok()
    }

    /// How many events were lost because they were not taken in time.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }
}
