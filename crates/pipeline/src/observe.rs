//! Makes one observation per slot of the policy's grid.

use std::sync::Arc;
use std::time::Duration;

use rgbs_core::device::FrameOutput;
use rgbs_core::{ARM, Forces, HAND, Joints, NODES, Observation, Stamped, Time, View, join};

use crate::history::History;
use crate::sensors::Sample;
use crate::{Projector, Run, Stage, Timings};

/// Joints or touch from further away than this would put the blobs in the wrong place.
const MAX_SKEW: Duration = Duration::from_millis(60);
const MAX_FRAME_AGE: Duration = Duration::from_millis(150);

pub(crate) struct Observed {
    pub run: Run,
    pub result: Result<Arc<Observation>, String>,
}

#[derive(Default)]
struct Past {
    arm: History<ARM>,
    hand: History<HAND>,
    boards: Vec<History<NODES>>,
}

impl Past {
    fn at(&self, time: Time) -> Option<(Joints, Forces)> {
        fn near<const N: usize>(history: &History<N>, time: Time) -> Option<[f64; N]> {
            history.at(time).filter(|near| (near.time - time).max(time - near.time) <= MAX_SKEW).map(|near| near.value)
        }
        let mut forces = [0.0; NODES];
        for board in &self.boards {
            forces.iter_mut().zip(near(board, time)?).for_each(|(sum, force)| *sum += force as f32);
        }
        Some((join(&near(&self.arm, time)?, &near(&self.hand, time)?), forces))
    }
}

/// A run's grid. It begins with the first observation that could be made.
struct Grid {
    run: Run,
    last: Arc<Observation>,
}

pub struct Observe {
    cameras: Vec<(FrameOutput, Projector)>,
    period: Duration,
    past: Past,
    grid: Option<Grid>,
    samples: rtrb::Consumer<Stamped<Sample>>,
    run: triple_buffer::Output<Option<Run>>,
    out: rtrb::Producer<Observed>,
}

impl Observe {
    pub(crate) fn new(
        cameras: Vec<(FrameOutput, Projector)>,
        boards: usize,
        period: Duration,
        samples: rtrb::Consumer<Stamped<Sample>>,
        run: triple_buffer::Output<Option<Run>>,
        out: rtrb::Producer<Observed>,
    ) -> Self {
        let past = Past { boards: (0..boards).map(|_| History::default()).collect(), ..Past::default() };
        Self { cameras, period, past, grid: None, samples, run, out }
    }

    /// When the next slot is, during a run.
    pub fn due(&self) -> Option<Time> {
        self.grid.as_ref().map(|grid| grid.last.time + self.period)
    }

    /// Whether it passed anything on.
    pub fn step(&mut self, now: Time, timings: &mut Timings) -> bool {
        while let Ok(Stamped { time, value }) = self.samples.pop() {
            match value {
                Sample::Arm(arm) => self.past.arm.push(time, arm),
                Sample::Hand(hand) => self.past.hand.push(time, hand),
                Sample::Touch(board, forces) => self.past.boards[board].push(time, forces.map(f64::from)),
            }
        }
        let run = *self.run.read();
        self.grid.take_if(|grid| Some(grid.run) != run);
        let time = self.due().unwrap_or(now);
        let Some(run) = run.filter(|_| time <= now) else { return false };

        let last = self.grid.as_ref().map(|grid| grid.last.clone());
        let index = last.as_ref().map_or(0, |last| last.index + 1);
        let in_time = now - time < self.period;
        let made = if in_time { timings.time(Stage::Observe, || self.observe(index, time)) } else { Ok(None) };
        let result = match (made, last) {
            (Ok(Some(observation)), _) => Ok(Arc::new(observation)),
            (Ok(None), Some(last)) => Ok(Arc::new(Observation { index, time, repeated: true, ..(*last).clone() })),
            (Ok(None), None) => return false,
            (Err(failure), _) => Err(failure),
        };
        if let Ok(observation) = &result {
            self.grid = Some(Grid { run, last: observation.clone() });
        }
        // If inference is this far behind, the control stage has long since stopped the run.
        self.out.push(Observed { run, result }).is_ok()
    }

    /// `None` if some sensor has nothing for this time.
    fn observe(&mut self, index: u64, time: Time) -> Result<Option<Observation>, String> {
        let mut views = Vec::new();
        for (frames, projector) in &mut self.cameras {
            let frame = frames.read().as_ref().filter(|frame| time - frame.time <= MAX_FRAME_AGE);
            let Some((frame, (joints, forces))) = frame.and_then(|frame| Some((frame, self.past.at(frame.time)?)))
            else {
                return Ok(None);
            };
            let image =
                projector.image(&frame.value).map_err(|error| format!("camera `{}`: {error}", projector.name()))?;
            views.push(View { time: frame.time, image, joints, forces, blobs: projector.blobs(&joints, &forces) });
        }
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
