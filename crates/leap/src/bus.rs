//! Keeps a copy of the servos' tables, by reading all sixteen at a time.
//!
//! A read never waits for the one before longer than the wire needs, so a lost frame costs one cycle. Answers carry
//! no sequence number, and a late one must not pass for fresh. But servos answer in the order in which they were
//! listed, so while a read is unanswered, each further one lists them in an order of its own.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use rgbs_core::{HAND, Time};
use rgbs_serial::Tally;

use crate::Config;
use crate::codec::{self, ALERT, Decoder, Packet};
use crate::table::{CURRENT_LIMIT, GOAL_POSITION, MODEL, PROFILE_VELOCITY, RETURN_DELAY, TEMPERATURE, TORQUE, Table};

/// For the USB transfer and the servos' own work.
const TURNAROUND: Duration = Duration::from_millis(2);
const LONGEST_RETURN_DELAY_US: u64 = 508;
/// A status packet without data.
const STATUS_BYTES: usize = 11;
/// One lost frame and a late wake-up are no silence.
const FEWEST_UNANSWERED: usize = 3;

/// The stretches of the table that are read. Their lengths differ, which tells their answers apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Window {
    /// Model, modes and limits.
    Setup,
    /// Torque, errors, gains and the current cap.
    Status,
    /// Goal, position, voltage and temperature.
    Motion,
}

impl Window {
    fn range(self) -> Range<usize> {
        match self {
            Self::Setup => MODEL.address..CURRENT_LIMIT.end(),
            Self::Status => TORQUE.address..PROFILE_VELOCITY.end(),
            Self::Motion => GOAL_POSITION.address..TEMPERATURE.end(),
        }
    }
}

struct Read {
    window: Window,
    order: [u8; HAND],
    time: Time,
    /// It was sent before the last call of [`Bus::outdate`].
    is_outdated: bool,
}

#[derive(Default)]
pub(crate) struct Bus {
    pub tables: [Table; HAND],
    pub alerts: [bool; HAND],
    /// When each servo last answered anything.
    pub heard: [Option<Time>; HAND],
    pub fast: bool,
    pub tally: Tally,
    byte_time: Duration,
    timeout: Duration,
    decoder: Decoder,
    unanswered: VecDeque<Read>,
    /// The newest read has had no answer.
    is_behind: bool,
    orders: u64,
    /// The IDs of the last sixteen answers of one length, and each servo's last data.
    speakers: VecDeque<u8>,
    data: [Vec<u8>; HAND],
    /// When each window's copy was true, unless it is outdated.
    read_at: [Option<Time>; 3],
    free_at: Time,
}

impl Bus {
    pub fn new(config: &Config) -> Self {
        let timeout = Duration::from_secs_f64(config.timeout);
        Self { byte_time: Duration::from_secs(10) / config.baud, timeout, ..Self::default() }
    }

    /// When the last answer is, or should be, off the wire.
    pub fn free_at(&self) -> Time {
        self.free_at
    }

    pub fn read_at(&self, window: Window) -> Option<Time> {
        self.read_at[window as usize]
    }

    /// From now on, only the answers to later reads count for [`Self::read_at`].
    pub fn outdate(&mut self) {
        self.read_at = [None; _];
        self.unanswered.iter_mut().for_each(|read| read.is_outdated = true);
    }

    /// Starts afresh, with the plain sync read that every firmware has.
    pub fn restart(&mut self) {
        self.unanswered.drain(..).for_each(|_| self.tally.count(false));
        (self.decoder, self.read_at, self.fast) = Default::default();
        self.speakers.clear();
    }

    /// `out` holds what goes on the wire first.
    pub fn read(&mut self, now: Time, window: Window, out: &mut Vec<u8>) {
        self.orders += u64::from(self.is_behind);
        let (order, range) = (nth_order(if self.is_behind { self.orders } else { 0 }), window.range());
        codec::sync_read(out, self.fast, range.start, range.len(), &order);
        self.unanswered.push_back(Read { window, order, time: now, is_outdated: false });
        self.is_behind = true;

        let is_known = self.read_at(Window::Setup).is_some();
        let delay_us =
            |table: &Table| if is_known { 2 * table.get(RETURN_DELAY) as u64 } else { LONGEST_RETURN_DELAY_US };
        let delays_us = if self.fast { LONGEST_RETURN_DELAY_US } else { self.tables.iter().map(delay_us).sum() };
        let bytes = out.len() + HAND * (STATUS_BYTES + range.len());
        self.free_at = now + TURNAROUND + self.byte_time * bytes as u32 + Duration::from_micros(delays_us);
    }

    /// Sends one servo an instruction that has no parameters.
    pub fn tell(&mut self, now: Time, motor: usize, code: u8, out: &mut Vec<u8>) {
        Packet::Instruction { id: motor as u8, code, parameters: &[] }.encode(out);
        self.free_at = now + TURNAROUND;
    }

    /// Returns when the positions were true, if new ones have come.
    pub fn receive(&mut self, now: Time, input: &[u8]) -> Option<Time> {
        let (mut decoder, mut moved) = (std::mem::take(&mut self.decoder), None);
        decoder.push(input, |packet| {
            if let Packet::Status { id, error, data } = packet
                && let Some(Read { window: Window::Motion, time, .. }) = self.take(now, id, error, data)
            {
                moved = Some(time);
            }
        });
        self.decoder = decoder;
        moved
    }

    /// Gives up on a read that is too old, and says whether there was one.
    pub fn expire(&mut self, now: Time) -> bool {
        let is_silent = self.unanswered.len() >= FEWEST_UNANSWERED && now - self.unanswered[0].time >= self.timeout;
        if is_silent {
            self.unanswered.pop_front();
            self.tally.count(false);
        }
        is_silent
    }

    /// Returns the read that this answer completes.
    fn take(&mut self, now: Time, id: u8, error: u8, data: &[u8]) -> Option<Read> {
        let motor = usize::from(id);
        *self.heard.get_mut(motor)? = Some(now);
        self.alerts[motor] = error & ALERT != 0;
        if error & !ALERT != 0 {
            return None;
        }
        if self.speakers.back().is_some_and(|&last| self.data[usize::from(last)].len() != data.len()) {
            self.speakers.clear();
        } else if self.speakers.len() == HAND {
            self.speakers.pop_front();
        }
        self.speakers.push_back(id);
        data.clone_into(&mut self.data[motor]);

        let is_answered = |read: &Read| self.speakers == read.order && read.window.range().len() == data.len();
        let index = self.unanswered.iter().position(is_answered)?;
        // The line keeps its order, so earlier reads will never be answered.
        self.unanswered.drain(..index).for_each(|_| self.tally.count(false));
        let read = self.unanswered.pop_front()?;
        self.tally.count(true);
        self.speakers.clear();
        for (table, data) in self.tables.iter_mut().zip(&self.data) {
            table.put(read.window.range().start, data);
        }
        if !read.is_outdated {
            self.read_at[read.window as usize] = Some(read.time);
        }
        if self.unanswered.is_empty() {
            (self.is_behind, self.free_at) = (false, now);
        }
        Some(read)
    }
}

/// A different order of the IDs for every `n`. The first is 0 to 15, and the others start as close to that as they can.
/// All end with 15, so that the start of one reply cannot complete another that stopped short.
fn nth_order(mut n: u64) -> [u8; HAND] {
    let mut order = std::array::from_fn(|id| id as u8);
    for place in 0..HAND - 1 {
        let choices = (HAND - 1 - place) as u64;
        order[place..=place + (n % choices) as usize].rotate_right(1);
        n /= choices;
    }
    order
}
