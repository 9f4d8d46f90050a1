//! Gives the control thread orders, and waits for what it says.

use std::sync::MutexGuard;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use miette::{Result, bail, miette};
use rgbs_pipeline::{Operator, Order, Refusal, State, Status};

use super::service::{Service, lock};

const POLL: Duration = Duration::from_millis(2);
const ANSWER_LIMIT: Duration = Duration::from_secs(2);

impl Service {
    /// How many times the robot has been told to stop. A command reads it first, and gives up once it has changed.
    pub fn stops(&self) -> u64 {
        self.stops.load(SeqCst)
    }

    pub fn operator(&self) -> MutexGuard<'_, Operator> {
        lock(&self.operator)
    }

    pub fn status(&self) -> Status {
        self.operator().status()
    }

    pub fn send(&self, order: Order) {
        self.operator().order(order);
    }

    /// Returns once the control stage has obeyed.
    pub fn order(&self, order: Order) -> Result<()> {
        let ticket = self.operator().order(order);
        self.await_answer(ticket)
    }

    pub fn order_unless_stopped(&self, order: Order, stops: u64) -> Result<()> {
        let ticket = {
            let mut operator = self.operator();
            (self.stops() == stops).then(|| operator.order(order))
        };
        self.await_answer(ticket.ok_or_else(|| miette!("a stop came first"))?)
    }

    fn await_answer(&self, ticket: rgbs_pipeline::Ticket) -> Result<()> {
        let began = Instant::now();
        loop {
            let answer = self.operator().answer(ticket);
            match answer {
                Some(Ok(())) => return Ok(()),
                Some(Err(refusal)) => bail!("{}", self.explain(refusal)),
                None if began.elapsed() > ANSWER_LIMIT => {
                    bail!("the control thread does not answer; use the emergency stop")
                }
                None => std::thread::sleep(POLL),
            }
        }
    }

    pub fn explain(&self, refusal: Refusal) -> String {
        match refusal {
            Refusal::State(State::Running | State::Paused) => {
                format!("{refusal} (process {} started it)", lock(&self.starter))
            }
            Refusal::State(State::Offline) => {
                self.report().device_faults().fold(refusal.to_string(), |text, fault| format!("{text}\n{fault}"))
            }
            _ => refusal.to_string(),
        }
    }

    /// The first status for which `done` holds, or the one at the time limit.
    pub fn wait_for(&self, limit: Duration, done: impl Fn(&Status) -> bool) -> Status {
        let began = Instant::now();
        loop {
            // The tick in which an order came may not have been published yet.
            std::thread::sleep(3 * POLL);
            let status = self.status();
            if done(&status) || began.elapsed() > limit {
                return status;
            }
        }
    }
}
