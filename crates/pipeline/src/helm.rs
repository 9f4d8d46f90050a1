//! How an operator's input reaches the control stage, and when it counts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rgbs_core::{Joints, Pilot, Time};
use rgbs_safety::OPERATOR_SILENCE;

/// Where the operator wants the robot.
#[derive(Clone, Copy, Debug)]
pub struct Steer {
    /// When the input that it was made from arrived.
    pub time: Time,
    /// Numbers each closing of the clutch. It counts only above [`Helm::spent`].
    pub clutch: u64,
    pub target: Joints,
}

/// What an input device needs to know of the control stage.
#[derive(Clone, Copy, Debug, Default)]
pub struct Helm {
    pub armed: bool,
    pub pilot: Pilot,
    /// The present goals. Steering from these keeps the grip.
    pub commanded: Joints,
    /// The clutch that the robot follows.
    pub following: Option<u64>,
    /// This clutch and all before it have opened, and are ignored.
    pub spent: u64,
}

type Ends = (triple_buffer::Input<Option<Steer>>, triple_buffer::Output<Helm>);

/// The input device's end. The control stage never takes its lock.
#[derive(Clone)]
pub struct Steering(Arc<Mutex<Ends>>);

impl Steering {
    pub fn send(&self, steer: Steer) {
        self.ends().0.write(Some(steer));
    }

    /// Opens the clutch.
    pub fn open(&self) {
        self.ends().0.write(None);
    }

    pub fn view(&self) -> Helm {
        *self.ends().1.read()
    }

    fn ends(&self) -> MutexGuard<'_, Ends> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The control stage's end.
pub(crate) struct Clutch {
    pub armed: bool,
    closed: Option<Steer>,
    spent: u64,
    input: triple_buffer::Output<Option<Steer>>,
    view: triple_buffer::Input<Helm>,
}

pub(crate) fn link() -> (Steering, Clutch) {
    let (steers, input) = triple_buffer::triple_buffer(&None);
    let (view, views) = triple_buffer::triple_buffer(&Helm::default());
    (Steering(Arc::new(Mutex::new((steers, views)))), Clutch { armed: false, closed: None, spent: 0, input, view })
}

impl Clutch {
    /// A clutch that is closed while the robot cannot follow is spent, so that motion never begins by itself later.
    pub fn update(&mut self, now: Time, can_follow: bool, slack: u32) {
        let newest = *self.input.read();
        let counts = |steer: &Steer| {
            steer.clutch > self.spent
                && now - steer.time < OPERATOR_SILENCE * slack
                && steer.target.iter().all(|angle| angle.is_finite())
        };
        match newest.filter(|steer| self.armed && can_follow && counts(steer)) {
            Some(steer) => (self.closed, self.spent) = (Some(steer), steer.clutch - 1),
            None => self.open(),
        }
    }

    pub fn open(&mut self) {
        let latest = self.closed.take().into_iter().chain(*self.input.output_buffer());
        self.spent = latest.map(|steer| steer.clutch).fold(self.spent, u64::max);
    }

    pub fn closed(&self) -> Option<&Steer> {
        self.closed.as_ref()
    }

    pub fn publish(&mut self, pilot: Pilot, commanded: Joints) -> Helm {
        let following = self.closed.map(|steer| steer.clutch);
        let helm = Helm { armed: self.armed, pilot, commanded, following, spent: self.spent };
        self.view.write(helm);
        helm
    }
}
