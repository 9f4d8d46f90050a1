//! The control thread's view of the devices: their newest samples, and how old those are.

use std::time::Duration;

use rgbs_core::device::{Device, HandSample, Monitor};
use rgbs_core::{ArmJoints, Forces, HandJoints, Joints, NODES, Stamped, Time, join};
use rgbs_safety::{CheckedCommand, Fault, Source};

const ARM_MAX_AGE: Duration = Duration::from_millis(50);
const SERIAL_MAX_AGE: Duration = Duration::from_millis(100);
/// From when the observe stage saw the frame, which is a little after it came.
const CAMERA_MAX_AGE: Duration = Duration::from_millis(148);

/// Passed on to the observe stage.
pub(crate) enum Sample {
    Arm(ArmJoints),
    Hand(HandJoints),
    Touch(usize, Forces),
}

pub(crate) struct Watched<S, C: Send> {
    pub device: Device<S, C>,
    pub newest: Option<Stamped<S>>,
}

impl<S: Copy, C: Copy + Send> Watched<S, C> {
    fn new(device: Device<S, C>) -> Self {
        Self { device, newest: None }
    }

    /// `wrap` gives `None` for a sample that is not finite. Returns whether there was one.
    fn read(&mut self, out: &mut rtrb::Producer<Stamped<Sample>>, wrap: impl Fn(S) -> Option<Sample>) -> bool {
        let mut bad = false;
        while let Some(sample) = self.device.sample() {
            let Some(value) = wrap(sample.value) else {
                bad = true;
                continue;
            };
            self.newest = Some(sample);
            // If the observe stage has stalled, the cameras go stale, and that stops the robot.
            let _ = out.push(Stamped { time: sample.time, value });
        }
        bad
    }
}

pub(crate) struct Sensors {
    pub arm: Watched<ArmJoints, CheckedCommand>,
    pub hand: Watched<HandSample, CheckedCommand>,
    pub boards: Vec<Watched<Forces, ()>>,
    cameras: Vec<Monitor>,
    pub slack: u32,
    out: rtrb::Producer<Stamped<Sample>>,
}

impl Sensors {
    pub fn new(
        arm: Device<ArmJoints, CheckedCommand>,
        hand: Device<HandSample, CheckedCommand>,
        boards: Vec<Device<Forces, ()>>,
        cameras: Vec<Monitor>,
        slack: u32,
        out: rtrb::Producer<Stamped<Sample>>,
    ) -> Self {
        let boards = boards.into_iter().map(Watched::new).collect();
        Self { arm: Watched::new(arm), hand: Watched::new(hand), boards, cameras, slack, out }
    }

    /// Samples that are not finite are dropped, and reported.
    pub fn read(&mut self) -> Option<Fault> {
        let finite = |values: &[f64]| values.iter().all(|value| value.is_finite());
        let mut bad = None;
        if self.arm.read(&mut self.out, |arm| finite(&arm).then_some(Sample::Arm(arm))) {
            bad = Some(Source::Arm);
        }
        if self.hand.read(&mut self.out, |hand| {
            (finite(&hand.position) && finite(&hand.goal)).then_some(Sample::Hand(hand.position))
        }) {
            bad = Some(Source::Hand);
        }
        for (index, board) in self.boards.iter_mut().enumerate() {
            if board
                .read(&mut self.out, |forces| finite(&forces.map(f64::from)).then_some(Sample::Touch(index, forces)))
            {
                bad = Some(Source::Board(index));
            }
        }
        bad.map(Fault::NotFinite)
    }

    pub fn stale(&self, now: Time, device: Source) -> Option<Fault> {
        let (newest, limit) = match device {
            Source::Arm => (self.arm.newest.map(|sample| sample.time), ARM_MAX_AGE),
            Source::Hand => (self.hand.newest.map(|sample| sample.time), SERIAL_MAX_AGE),
            Source::Board(index) => (self.boards[index].newest.map(|sample| sample.time), SERIAL_MAX_AGE),
            Source::Camera(index) => (self.cameras[index].newest(), CAMERA_MAX_AGE),
        };
        let (age, limit) = (now - newest.unwrap_or_default(), limit * self.slack);
        (newest.is_none() || age > limit).then_some(Fault::Stale { device, age, limit })
    }

    /// The hand comes first, since its silence has the worst reaction.
    pub fn any_stale(&self, now: Time) -> Option<Fault> {
        let (boards, cameras) =
            ((0..self.boards.len()).map(Source::Board), (0..self.cameras.len()).map(Source::Camera));
        [Source::Hand, Source::Arm].into_iter().chain(boards).chain(cameras).find_map(|device| self.stale(now, device))
    }

    pub fn measured(&self) -> Option<Joints> {
        Some(join(&self.arm.newest?.value, &self.hand.newest?.value.position))
    }

    /// The newest of every board's, however old.
    pub fn forces(&self) -> Forces {
        let mut sum = [0.0; NODES];
        for sample in self.boards.iter().filter_map(|board| board.newest.as_ref()) {
            sum.iter_mut().zip(sample.value).for_each(|(sum, force)| *sum += force);
        }
        sum
    }
}
