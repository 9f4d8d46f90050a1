//! The control thread's view of the arm, the hand and the tactile boards.

use std::time::Duration;

use rgbs_core::device::{Device, HandSample, Phase, Request};
use rgbs_core::{ArmJoints, Forces, HandJoints, Joints, Stamped, Time, join};
use rgbs_safety::CheckedCommand;

use crate::{Fault, Source};

const ARM_MAX_AGE: Duration = Duration::from_millis(50);
const SERIAL_MAX_AGE: Duration = Duration::from_millis(100);

/// Passed on to the observe stage.
pub(crate) enum Sample {
    Arm(ArmJoints),
    Hand(HandJoints),
    Touch(usize, Forces),
}

struct Watched<S, C: Send> {
    device: Device<S, C>,
    newest: Option<Stamped<S>>,
}

impl<S: Copy, C: Copy + Send> Watched<S, C> {
    fn new(device: Device<S, C>) -> Self {
        Self { device, newest: None }
    }

    fn read(&mut self, out: &mut rtrb::Producer<Stamped<Sample>>, wrap: impl Fn(S) -> Sample) {
        while let Some(sample) = self.device.sample() {
            self.newest = Some(sample);
            // If the observe stage has stalled, plans stop coming, and that stops the robot.
            let _ = out.push(Stamped { time: sample.time, value: wrap(sample.value) });
        }
    }

    fn stale(&self, now: Time, device: Source, limit: Duration) -> Option<Fault> {
        let age = self.newest.map_or(Duration::MAX, |sample| now - sample.time);
        (age > limit).then_some(Fault::Stale { device, age, limit })
    }
}

pub(crate) struct Sensors {
    arm: Watched<ArmJoints, CheckedCommand>,
    hand: Watched<HandSample, CheckedCommand>,
    boards: Vec<Watched<Forces, ()>>,
    out: rtrb::Producer<Stamped<Sample>>,
}

impl Sensors {
    pub fn new(
        arm: Device<ArmJoints, CheckedCommand>,
        hand: Device<HandSample, CheckedCommand>,
        boards: Vec<Device<Forces, ()>>,
        out: rtrb::Producer<Stamped<Sample>>,
    ) -> Self {
        Self {
            arm: Watched::new(arm),
            hand: Watched::new(hand),
            boards: boards.into_iter().map(Watched::new).collect(),
            out,
        }
    }

    pub fn read(&mut self) {
        self.arm.read(&mut self.out, Sample::Arm);
        self.hand.read(&mut self.out, |hand| Sample::Hand(hand.position));
        for (index, board) in self.boards.iter_mut().enumerate() {
            board.read(&mut self.out, |forces| Sample::Touch(index, forces));
        }
    }

    pub fn stale(&self, now: Time) -> Option<Fault> {
        let board = |(index, board): (usize, &Watched<_, _>)| board.stale(now, Source::Board(index), SERIAL_MAX_AGE);
        self.arm
            .stale(now, Source::Arm, ARM_MAX_AGE)
            .or_else(|| self.hand.stale(now, Source::Hand, SERIAL_MAX_AGE))
            .or_else(|| self.boards.iter().enumerate().find_map(board))
    }

    /// The arm or the hand, if it is not following commands.
    pub fn not_enabled(&self) -> Option<(Source, Phase)> {
        let phases = [(Source::Arm, self.arm.device.monitor.phase()), (Source::Hand, self.hand.device.monitor.phase())];
        phases
            .into_iter()
            .filter(|(_, phase)| *phase != Phase::Enabled)
            .max_by_key(|(_, phase)| *phase != Phase::Observing)
    }

    pub fn measured(&self) -> Option<Joints> {
        Some(join(&self.arm.newest?.value, &self.hand.newest?.value.position))
    }

    /// Where commands must start so that the arm does not jump and the hand does not let go.
    pub fn held(&self) -> Option<Joints> {
        Some(join(&self.arm.newest?.value, &self.hand.newest?.value.goal))
    }

    pub fn request(&mut self, request: Request) {
        self.arm.device.request(request);
        self.hand.device.request(request);
    }

    pub fn command(&mut self, command: CheckedCommand) {
        self.arm.device.command(command);
        self.hand.device.command(command);
    }
}
