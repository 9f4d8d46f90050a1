//! Why the robot stopped. These are made on the control thread, so they hold no text.

use std::fmt;
use std::time::Duration;

use rgbs_core::device::Phase;
use rgbs_safety::Rejection;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Arm,
    Hand,
    /// By its place in the rig file, from 0.
    Board(usize),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Arm => write!(f, "the arm"),
            Self::Hand => write!(f, "the hand"),
            Self::Board(index) => write!(f, "tactile board {}", index + 1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("{device} stopped following commands and is now {phase:?}")]
    Dropped { device: Source, phase: Phase },
    #[error("the newest sample from {device} is {age:?} old, limit {limit:?}")]
    Stale { device: Source, age: Duration, limit: Duration },
    #[error("{device} did not get ready to move within {limit:?}")]
    NotEnabled { device: Source, limit: Duration },
    #[error("there has been no new plan for {age:?}: a camera has stopped, or the policy has failed or is too slow")]
    NoPlan { age: Duration },
    #[error(transparent)]
    Rejected(#[from] Rejection),
}
