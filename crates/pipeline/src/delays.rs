//! What a driver cannot know: how long before its stamp a sample was true.

use std::time::Duration;

use rgbs_core::Time;

/// In seconds, against the hand. A board or camera that is not listed has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delays {
    pub arm: f64,
    pub boards: Vec<f64>,
    pub cameras: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Delay(f64);

impl Delays {
    pub(crate) fn of_arm(&self) -> Delay {
        Delay(self.arm)
    }

    pub(crate) fn of_board(&self, board: usize) -> Delay {
        Delay(self.boards.get(board).copied().unwrap_or_default())
    }

    pub(crate) fn of_camera(&self, camera: usize) -> Delay {
        Delay(self.cameras.get(camera).copied().unwrap_or_default())
    }
}

impl Delay {
    pub const NONE: Self = Self(0.0);

    pub fn before(self, stamp: Time) -> Time {
        Time(stamp.0.saturating_add_signed((self.0 * -1e9) as i64))
    }

    pub fn size(self) -> Duration {
        Duration::from_secs_f64(self.0.abs())
    }
}
