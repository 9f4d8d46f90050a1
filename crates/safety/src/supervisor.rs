//! From faults to states. The worst reaction wins, and the first cause is kept.

use std::time::Duration;

use rgbs_core::{Stamped, Time};

use crate::{Fault, Reaction};

/// A run resumes by itself only if its cause clears this soon.
const PAUSE_LIMIT: Duration = Duration::from_millis(500);
/// A third pause within this time is a Hold.
const PAUSE_MEMORY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Idle,
    Running,
    Paused,
    /// Latched by a Hold or a Halt.
    Faulted(Reaction),
}

#[derive(Clone, Debug, Default)]
pub struct Supervisor {
    mode: Mode,
    cause: Option<Stamped<Fault>>,
    /// When the two latest pauses began, the newer first.
    pauses: [Option<Time>; 2],
    /// When a cause to pause was last raised.
    troubled: Option<Time>,
}

impl Supervisor {
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// What first caused the latest pause or fault. It stays until the next run starts or it is cleared.
    pub fn cause(&self) -> Option<Stamped<Fault>> {
        self.cause
    }

    /// Whether it was idle, and now runs.
    #[must_use]
    pub fn start(&mut self) -> bool {
        let idle = self.mode == Mode::Idle;
        if idle {
            *self = Self { mode: Mode::Running, ..Self::default() };
        }
        idle
    }

    /// Ends a run or a pause. A fault stays.
    pub fn stop(&mut self) {
        if !matches!(self.mode, Mode::Faulted(_)) {
            self.mode = Mode::Idle;
        }
    }

    /// Lifts a fault. It starts nothing.
    pub fn clear(&mut self) {
        if matches!(self.mode, Mode::Faulted(_)) {
            *self = Self::default();
        }
    }

    /// Raise a fault on every tick on which it holds.
    pub fn raise(&mut self, now: Time, fault: Fault) {
        let (before, reaction) = (self.mode, fault.reaction());
        let since = |pause: Option<Time>| pause.map_or(Duration::MAX, |began| now - began);
        self.mode = match (before, reaction) {
            (Mode::Faulted(worst), _) => Mode::Faulted(worst.max(reaction)),
            (_, Reaction::Hold | Reaction::Halt) => Mode::Faulted(reaction),
            (Mode::Idle, Reaction::Pause) => return,
            (Mode::Running, Reaction::Pause) if since(self.pauses[1]) <= PAUSE_MEMORY => Mode::Faulted(Reaction::Hold),
            (Mode::Paused, Reaction::Pause) if since(self.pauses[0]) >= PAUSE_LIMIT => Mode::Faulted(Reaction::Hold),
            (Mode::Running | Mode::Paused, Reaction::Pause) => Mode::Paused,
        };
        self.troubled = Some(now);
        if matches!(before, Mode::Idle | Mode::Running) {
            self.cause = Some(Stamped { time: now, value: fault });
            self.pauses = [Some(now), self.pauses[0]];
        }
    }

    /// Call it once the robot is at rest, after this tick's faults. Whether a pause is over.
    #[must_use]
    pub fn resume(&mut self, now: Time) -> bool {
        let over = self.mode == Mode::Paused && self.troubled < Some(now);
        if over {
            self.mode = Mode::Running;
        }
        over
    }
}
