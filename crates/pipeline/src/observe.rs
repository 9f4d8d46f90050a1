//! Makes one observation per slot of the policy's grid.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rgbs_core::device::{FrameOutput, Monitor};
use rgbs_core::{ARM, Forces, HAND, Joints, NODES, Observation, Stamped, Time, View, join};

use crate::delays::Delay;
use crate::history::History;
use crate::listen::{Listener, Listeners};
use crate::sensors::Sample;
use crate::timing::Timer;
use crate::{Delays, Mind, Occluder, Planner, Robot, Sensed, Stage, Views};

/// Joints or touch from further away than this would put the blobs in the wrong place.
const MAX_SKEW: Duration = Duration::from_millis(60);

/// An unbroken stretch of following a policy or an operator. Observations and plans of any other are discarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub number: u64,
    /// The policy's noise. An operator's run has none, and needs no plans.
    pub seed: Option<u64>,
}

/// A planner travels with the observations, so that none made for another can reach it.
pub(crate) enum Observed {
    Planner(Option<Box<dyn Planner>>, Duration),
    Slot(Run, Result<Arc<Observation>, String>),
}

pub(crate) enum Change {
    Mind(Mind),
    Views(Views),
    Occluder(Box<Occluder>),
    Listener(Listener),
}

pub(crate) struct Inputs {
    pub cameras: Vec<(FrameOutput, Monitor)>,
    pub samples: rtrb::Consumer<Stamped<Sample>>,
    pub run: triple_buffer::Output<Option<Run>>,
    pub minds: mpsc::Receiver<Change>,
}

struct Past {
    arm: History<ARM>,
    hand: History<HAND>,
    boards: Vec<History<NODES>>,
    max_skew: Duration,
    delays: Delays,
}

impl Past {
    fn at(&self, time: Time) -> Option<(Joints, Forces)> {
        let mut forces = [0.0; NODES];
        for (index, board) in self.boards.iter().enumerate() {
            let own = self.near(board, self.delays.of_board(index), time)?;
            forces.iter_mut().zip(own).for_each(|(sum, force)| *sum += force as f32);
        }
        let arm = self.near(&self.arm, self.delays.of_arm(), time)?;
        Some((join(&arm, &self.near(&self.hand, Delay::NONE, time)?), forces))
    }

    /// A delayed device's newest sample is always older by its delay.
    fn near<const N: usize>(&self, history: &History<N>, delay: Delay, time: Time) -> Option<[f64; N]> {
        let near = history.at(time)?;
        ((near.time - time).max(time - near.time) <= self.max_skew + delay.size()).then_some(near.value)
    }
}

/// A run's grid. It begins with the first observation that could be made.
struct Grid {
    run: Run,
    last: Arc<Observation>,
}

pub struct Observe {
    inputs: Inputs,
    views: Views,
    occluder: Option<Box<Occluder>>,
    period: Duration,
    past: Past,
    grid: Option<Grid>,
    listeners: Listeners,
    out: rtrb::Producer<Observed>,
    timer: Timer,
}

impl Observe {
    pub(crate) fn new(
        inputs: Inputs,
        boards: usize,
        robot: &Robot,
        out: rtrb::Producer<Observed>,
        timer: Timer,
    ) -> Self {
        let boards = (0..boards).map(|_| History::default()).collect();
        let (max_skew, delays) = (MAX_SKEW * robot.slack, robot.delays.clone());
        let past = Past { arm: History::default(), hand: History::default(), boards, max_skew, delays };
        Self {
            inputs,
            views: Vec::new(),
            occluder: None,
            period: Duration::MAX,
            past,
            grid: None,
            listeners: Listeners::default(),
            out,
            timer,
        }
    }

    /// When the next slot is, during a run.
    pub fn due(&self) -> Option<Time> {
        self.grid.as_ref().map(|grid| grid.last.time + self.period)
    }

    /// Whether it passed an observation on. Call it once a tick too: it also notes when frames come.
    pub fn step(&mut self, now: Time) -> bool {
        // The run is read first, so that a task that was loaded before it began is seen too.
        let run = *self.inputs.run.read();
        self.take_inputs(now);
        self.grid.take_if(|grid| Some(grid.run) != run);
        let time = self.due().unwrap_or(now);
        let Some(run) = run.filter(|_| time <= now) else { return false };

        let last = self.grid.as_ref().map(|grid| grid.last.clone());
        let index = last.as_ref().map_or(0, |last| last.index + 1);
        let made = if now - time < self.period { self.observe(index, time) } else { Ok(None) };
        let result = match (made, last) {
            (Ok(Some(mut observation)), _) => {
                self.occluder.iter_mut().for_each(|occluder| occluder.apply(&mut observation));
                Ok(Arc::new(observation))
            }
            (Ok(None), Some(last)) => Ok(Arc::new(Observation { index, time, repeated: true, ..(*last).clone() })),
            (Ok(None), None) => return false,
            (Err(failure), _) => Err(failure),
        };
        if let Ok(observation) = &result {
            self.grid = Some(Grid { run, last: observation.clone() });
            self.listeners.tell(&Sensed::Observation(observation.clone()));
        }
        // If inference is this far behind, the control stage has long since stopped the run.
        self.out.push(Observed::Slot(run, result)).is_ok()
    }

    fn take_inputs(&mut self, now: Time) {
        while !self.out.is_full()
            && let Ok(change) = self.inputs.minds.try_recv()
        {
            match change {
                Change::Views(views) => self.views = views,
                Change::Occluder(occluder) => self.occluder = Some(occluder).filter(|new| !new.is_clear()),
                Change::Listener(listener) => self.listeners.0.push(listener),
                Change::Mind(Mind { planner, period, views }) => {
                    (self.views, self.period, self.grid, self.occluder) = (views, period, None, None);
                    let _ = self.out.push(Observed::Planner(planner, period));
                }
            }
        }
        while let Ok(Stamped { time, value }) = self.inputs.samples.pop() {
            let sensed = match value {
                Sample::Arm(value) => {
                    let time = self.past.delays.of_arm().before(time);
                    self.past.arm.push(time, value);
                    Sensed::Arm(Stamped { time, value })
                }
                Sample::Hand(value) => {
                    self.past.hand.push(time, value);
                    Sensed::Hand(Stamped { time, value })
                }
                Sample::Touch(board, value) => {
                    let time = self.past.delays.of_board(board).before(time);
                    self.past.boards[board].push(time, value.map(f64::from));
                    Sensed::Touch { board, forces: Stamped { time, value } }
                }
            };
            self.listeners.tell(&sensed);
        }
        for (camera, (frames, monitor)) in self.inputs.cameras.iter_mut().enumerate() {
            if !frames.update() {
                continue;
            }
            monitor.count_sample(now);
            if let Some(frame) = frames.output_buffer().as_ref().filter(|_| self.listeners.want_frames()) {
                let time = self.past.delays.of_camera(camera).before(frame.time);
                let image = Stamped { time, value: Arc::new(frame.value.clone()) };
                self.listeners.tell(&Sensed::Frame { camera, image, body: self.past.at(time) });
            }
        }
    }

    /// `None` if some sensor has nothing for this time.
    fn observe(&mut self, index: u64, time: Time) -> Result<Option<Observation>, String> {
        let began = Instant::now();
        let mut views = Vec::new();
        for (camera, projector) in &mut self.views {
            let Some(frame) = self.inputs.cameras[*camera].0.output_buffer() else { return Ok(None) };
            let exposed = self.past.delays.of_camera(*camera).before(frame.time);
            let Some((joints, forces)) = self.past.at(exposed) else { return Ok(None) };
            let image =
                projector.image(&frame.value).map_err(|error| format!("camera `{}`: {error}", projector.name()))?;
            views.push(View { time: exposed, image, joints, forces, blobs: projector.blobs(&joints, &forces) });
        }
        self.timer.record(Stage::Observe, began.elapsed());
        Ok(self.past.at(time).map(|(joints, forces)| Observation {
            index,
            time,
            repeated: false,
            joints,
            forces,
            views,
        }))
    }
}
