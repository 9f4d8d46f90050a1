//! What the rest of the program sees of a pipeline: orders in; answers, status and a copy of the data out.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rgbs_core::{Chunk, Observation, Tick, Time};

use crate::observe::Change;
use crate::timing::Timer;
use crate::{Mind, Occluder, Order, Refusal, Sensed, Stage, Status, Steering, Timings, Views};

const ORDERS: usize = 64;

/// Names an order, to fetch its answer by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub(crate) u64);

type Answer = (Ticket, Result<(), Refusal>);

pub enum Event {
    Tick(Box<Tick>),
    Observation(Arc<Observation>),
    Chunk {
        arrived: Time,
        seed: u64,
        chunk: Box<Chunk>,
    },
    /// What went wrong, when the fault is `PolicyFailed`.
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

/// The control stage's ends.
pub(crate) struct Links {
    pub orders: rtrb::Consumer<(Ticket, Order)>,
    pub answers: rtrb::Producer<Answer>,
    pub status: triple_buffer::Input<Status>,
    pub ticks: Tap<Tick>,
}

pub struct Operator {
    orders: rtrb::Producer<(Ticket, Order)>,
    issued: u64,
    answers: rtrb::Consumer<Answer>,
    answered: VecDeque<Answer>,
    minds: mpsc::Sender<Change>,
    steering: Steering,
    status: triple_buffer::Output<Status>,
    ticks: rtrb::Consumer<Tick>,
    events: rtrb::Consumer<Event>,
    dropped: Arc<AtomicU64>,
    spans: Vec<rtrb::Consumer<(Stage, Duration)>>,
}

pub(crate) fn links(minds: mpsc::Sender<Change>, steering: Steering) -> (Operator, Links, Tap<Event>, [Timer; 3]) {
    let (orders_in, orders) = rtrb::RingBuffer::new(ORDERS);
    let (answers_in, answers) = rtrb::RingBuffer::new(2 * ORDERS);
    let (status_in, status) = triple_buffer::triple_buffer(&Status::default());
    // About ten seconds of each.
    let (ticks_in, ticks) = rtrb::RingBuffer::new(2500);
    let (events_in, events) = rtrb::RingBuffer::new(400);
    let dropped = Arc::new(AtomicU64::new(0));
    let mut spans = Vec::new();
    let timers = [(); 3].map(|()| {
        let (timer, out) = rtrb::RingBuffer::new(5000);
        spans.push(out);
        Timer(timer)
    });
    let ticks_in = Tap { queue: ticks_in, dropped: dropped.clone() };
    let events_in = Tap { queue: events_in, dropped: dropped.clone() };
    let links = Links { orders, answers: answers_in, status: status_in, ticks: ticks_in };
    let answered = VecDeque::new();
    let operator = Operator {
        orders: orders_in,
        issued: 0,
        answers,
        answered,
        minds,
        steering,
        status,
        ticks,
        events,
        dropped,
        spans,
    };
    (operator, links, events_in, timers)
}

impl Operator {
    /// The next tick obeys or refuses it. No order is kept for later.
    pub fn order(&mut self, order: Order) -> Ticket {
        self.collect_answers();
        self.issued += 1;
        let ticket = Ticket(self.issued);
        if self.orders.push((ticket, order)).is_err() {
            self.answered.push_back((ticket, Err(Refusal::Busy)));
        }
        ticket
    }

    /// `None` until [`Self::status`] shows what the order did.
    pub fn answer(&mut self, ticket: Ticket) -> Option<Result<(), Refusal>> {
        let shown = self.status().answered >= ticket.0;
        self.collect_answers();
        let answer = self.answered.iter().find(|(answered, _)| *answered == ticket)?.1;
        (shown || answer.is_err()).then_some(answer)
    }

    /// For the next run. Give it once [`Order::Adopt`] has been obeyed, and before any other order.
    pub fn load(&mut self, mind: Mind) {
        // If the observe stage is gone, so are the cameras' samples, and no run can start.
        let _ = self.minds.send(Change::Mind(mind));
    }

    /// Gives the loaded policy a better calibration, between runs.
    pub fn realign(&mut self, views: Views) {
        let _ = self.minds.send(Change::Views(views));
    }

    /// Acts on every observation from now until the next [`Self::load`].
    pub fn occlude(&mut self, occluder: Occluder) {
        let _ = self.minds.send(Change::Occluder(Box::new(occluder)));
    }

    pub fn status(&mut self) -> Status {
        *self.status.read()
    }

    /// It moves the robot only after [`Order::Arm`].
    pub fn steering(&self) -> Steering {
        self.steering.clone()
    }

    /// Every sample, frame and observation from now on, in any state, until the receiver is dropped.
    pub fn listen(&self) -> mpsc::Receiver<Sensed> {
        self.add_listener(true)
    }

    pub fn listen_without_frames(&self) -> mpsc::Receiver<Sensed> {
        self.add_listener(false)
    }

    fn add_listener(&self, wants_frames: bool) -> mpsc::Receiver<Sensed> {
        let (listener, receiver) = crate::listen::link(wants_frames);
        let _ = self.minds.send(Change::Listener(listener));
        receiver
    }

    /// The next copy of a run's observations and plans, or of a tick in which any motor was on.
    pub fn event(&mut self) -> Option<Event> {
        self.events.pop().or_else(|_| self.ticks.pop().map(|tick| Event::Tick(Box::new(tick)))).ok()
    }

    /// How many events were lost because they were not taken in time.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Adds the times measured since the last call, which should be under ten seconds ago.
    pub fn collect_timings(&mut self, timings: &mut Timings) {
        for spans in &mut self.spans {
            while let Ok((stage, span)) = spans.pop() {
                timings.record(stage, span);
            }
        }
    }

    /// Forgets the times measured since the last call.
    pub fn discard_timings(&mut self) {
        self.spans.iter_mut().for_each(|spans| while spans.pop().is_ok() {});
    }

    fn collect_answers(&mut self) {
        self.answered.extend(std::iter::from_fn(|| self.answers.pop().ok()));
        self.answered.drain(..self.answered.len().saturating_sub(4 * ORDERS));
    }
}
