//! Finds which channel feeds which node, while an operator presses each node in turn.
//!
//! It works on the boards' raw counts. Channels are numbered by the node that each feeds at present.

use std::collections::VecDeque;
use std::time::Duration;

use rgbs_core::{NODES, Stamped, Time};
use serde::Serialize;

use crate::{median, root_mean_square};

pub type Counts = [f64; NODES];

/// A press is this far from rest in deviations of the channel's noise, and in counts, for an idle FSR has no noise.
const PRESS_DEVIATIONS: f64 = 10.0;
const PRESS_COUNTS: f64 = 5.0;
/// Anything shorter is a knock or a corrupt frame.
const HOLD: Duration = Duration::from_millis(120);
const SETTLE: Duration = Duration::from_millis(60);
/// Of a press. Below this it is over, and a gel may keep up to this much of it for a while.
const RELEASED: f64 = 0.25;
/// A press reaches the neighbours too, so the strongest channel must lead the next by this factor.
const LEAD: f64 = 1.25;
/// A channel goes to another node only for a press at least this strong, as a part of the one that won it. Pressing
/// a dead node gives its neighbour about half.
const RIVAL: f64 = 0.7;
const ATTEMPTS: u32 = 3;
const FOLLOW_REST: Duration = Duration::from_secs(2);
/// Of a node's limit. The daemon takes twice this for a load.
const DRIFT: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Press {
    pub channel: usize,
    /// From rest. It is negative on a channel whose count falls under load.
    pub counts: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// Press this node now.
    Ask(usize),
    /// The press has been felt, and may end.
    Felt,
    Found(Press),
    /// No channel stood out.
    Unclear,
    /// The channel is that of this other node.
    Taken(usize),
    /// The reading did not come back.
    NotReleased,
    /// Nothing was felt.
    Silent,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "fault")]
pub enum Flaw {
    /// No press reached it.
    Dead,
    /// Its channel holds this count without a flicker.
    Stuck { count: f64 },
    /// Its rest moved by this share of its limit.
    Drifting { share: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Finding {
    /// For a node that was not found, one of those that were left over.
    pub channel: usize,
    /// As in [`Press`]. `None` for a node that was not asked for, or not found.
    pub counts: Option<f64>,
    pub flaw: Option<Flaw>,
}

enum Stage {
    Settling { until: Time },
    Waiting,
    Pressed { since: Time, felt: bool, sum: Box<Counts>, samples: Vec<Counts> },
}

pub struct Mapper {
    patience: Duration,
    zero: Counts,
    noise: Counts,
    rest: Counts,
    /// What each channel may still hold of the last press.
    remnant: Counts,
    queue: VecDeque<usize>,
    attempts: [u32; NODES],
    /// By node. One that is not asked for keeps its channel, with no counts.
    presses: [Option<Press>; NODES],
    stage: Stage,
    asked: Time,
    last: Time,
}

fn level(samples: &[Counts]) -> Counts {
    std::array::from_fn(|channel| median(samples.iter().map(|sample| sample[channel])))
}

fn strongest(values: &Counts) -> usize {
    (0..NODES).max_by(|&a, &b| values[a].abs().total_cmp(&values[b].abs())).expect("there are nodes")
}

impl Mapper {
    /// `untouched` gives the tare and the noise. A node gets `patience` for its press, and as long to come back.
    pub fn new(untouched: &[Counts], nodes: &[usize], patience: Duration) -> Self {
        let zero = level(untouched);
        Self {
            patience,
            zero,
            noise: std::array::from_fn(|at| root_mean_square(untouched.iter().map(|sample| sample[at] - zero[at]))),
            rest: zero,
            remnant: [0.0; NODES],
            queue: nodes.iter().copied().collect(),
            attempts: [0; NODES],
            presses: std::array::from_fn(|node| {
                (!nodes.contains(&node)).then_some(Press { channel: node, counts: 0.0 })
            }),
            stage: Stage::Settling { until: Time(0) },
            asked: Time(0),
            last: Time(0),
        }
    }

    pub fn left(&self) -> usize {
        self.queue.len()
    }

    /// How many nodes it has given up on.
    pub fn lost(&self) -> usize {
        (0..NODES).filter(|node| self.presses[*node].is_none() && !self.queue.contains(node)).count()
    }

    pub fn push(&mut self, Stamped { time, value: counts }: &Stamped<Counts>) -> Option<Event> {
        let (node, now) = (*self.queue.front()?, self.last.max(*time));
        let elapsed = now - std::mem::replace(&mut self.last, now);
        let change: Counts = std::array::from_fn(|at| counts[at] - self.rest[at]);
        let is_pressed: [bool; NODES] = std::array::from_fn(|at| {
            change[at].abs() > (PRESS_DEVIATIONS * self.noise[at]).max(PRESS_COUNTS) + self.remnant[at]
        });
        match &mut self.stage {
            Stage::Settling { until } if now < *until => None,
            Stage::Settling { .. } => {
                (self.rest, self.asked, self.stage) = (*counts, now, Stage::Waiting);
                Some(Event::Ask(node))
            }
            Stage::Waiting if now - self.asked > self.patience => {
                self.attempts[node] = ATTEMPTS;
                Some(self.conclude(node, Event::Silent))
            }
            Stage::Waiting if is_pressed.contains(&true) => {
                self.stage = Stage::Pressed { since: now, felt: false, sum: Box::new(change), samples: vec![change] };
                None
            }
            Stage::Waiting => {
                let share = elapsed.div_duration_f64(FOLLOW_REST).min(1.0);
                self.rest = rgbs_core::lerp(&self.rest, counts, share);
                None
            }
            Stage::Pressed { since, felt, sum, samples } => {
                sum.iter_mut().zip(change).for_each(|(sum, change)| *sum += change);
                samples.push(change);
                let channel = strongest(sum);
                let peak = samples.iter().map(|sample| sample[channel].abs()).fold(0.0, f64::max);
                let is_over = !is_pressed[channel] || change[channel].abs() < RELEASED * peak;
                if is_over && !*felt {
                    self.stage = Stage::Waiting;
                    None
                } else if is_over {
                    samples.retain(|sample| sample[channel].abs() >= peak / 2.0);
                    let press = level(samples);
                    let event = self.judge(node, &press);
                    Some(self.conclude(node, event))
                } else if now - *since > self.patience {
                    Some(self.conclude(node, Event::NotReleased))
                } else {
                    (now - *since >= HOLD && !std::mem::replace(felt, true)).then_some(Event::Felt)
                }
            }
        }
    }

    fn judge(&mut self, node: usize, press: &Counts) -> Event {
        self.remnant = press.map(|counts| RELEASED * counts.abs());
        let (channel, strength) = (strongest(press), press[strongest(press)].abs());
        if (0..NODES).any(|other| other != channel && LEAD * press[other].abs() > strength) {
            return Event::Unclear;
        }
        let holder =
            (0..NODES).find_map(|other| Some((other, self.presses[other].filter(|at| at.channel == channel)?)));
        match holder {
            // Once may be the operator's slip now. Twice, the slip was the earlier press.
            Some((other, held)) if self.attempts[node] == 0 || strength < RIVAL * held.counts.abs() => {
                return Event::Taken(other);
            }
            Some((other, _)) => {
                self.presses[other] = None;
                self.queue.extend((self.attempts[other] < ATTEMPTS).then_some(other));
            }
            None => {}
        }
        Event::Found(*self.presses[node].insert(Press { channel, counts: press[channel] }))
    }

    fn conclude(&mut self, node: usize, event: Event) -> Event {
        self.attempts[node] += 1;
        if self.presses[node].is_some() || self.attempts[node] >= ATTEMPTS {
            self.queue.pop_front();
        }
        self.stage = Stage::Settling { until: self.last + SETTLE };
        event
    }

    /// By node; together they use each channel once. `untouched` is from after the last press. `boards` gives each
    /// channel's board, and `bodies` each node's link: a node that was not found is on its neighbours' board.
    pub fn finish(&self, untouched: &[Counts], boards: &[usize; NODES], bodies: &[usize; NODES]) -> [Finding; NODES] {
        let end = level(untouched);
        let is_steady = |channel: usize| untouched.iter().all(|sample| sample[channel] == end[channel]);
        let is_used = |channel: usize| self.presses.iter().flatten().any(|press| press.channel == channel);
        let mut left_over: Vec<usize> = (0..NODES).filter(|&channel| !is_used(channel)).collect();
        let neighbours = |node: usize, channel: usize| {
            let on_board = |other: usize| self.presses[other].is_some_and(|at| boards[at.channel] == boards[channel]);
            (0..NODES).filter(|&other| bodies[other] == bodies[node] && on_board(other)).count()
        };
        let mut lost: Vec<usize> = (0..NODES).filter(|&node| self.presses[node].is_none()).collect();
        let mut channels = self.presses.map(|press| press.map_or(0, |press| press.channel));
        while let Some((node, channel)) = lost
            .iter()
            .flat_map(|&node| left_over.iter().map(move |&channel| (node, channel)))
            .max_by_key(|&(node, channel)| (neighbours(node, channel), node == channel))
        {
            channels[node] = channel;
            lost.retain(|other| *other != node);
            left_over.retain(|other| *other != channel);
        }
        std::array::from_fn(|node| {
            let channel = channels[node];
            let counts = self.presses[node].map(|press| press.counts).filter(|counts| *counts != 0.0);
            let share = counts.map_or(0.0, |counts| (end[channel] - self.zero[channel]) / counts);
            // An FSR with a broken lead reads a steady zero, as an idle one does.
            let is_stuck = is_steady(channel) && end[channel].abs() > PRESS_COUNTS;
            let flaw = match self.presses[node] {
                None if is_stuck => Some(Flaw::Stuck { count: end[channel] }),
                None => Some(Flaw::Dead),
                Some(_) if share.abs() <= DRIFT => None,
                Some(_) if is_stuck && share > 1.0 - RELEASED => Some(Flaw::Stuck { count: end[channel] }),
                Some(_) => Some(Flaw::Drifting { share }),
            };
            Finding { channel, counts, flaw }
        })
    }
}
