//! What the control stage says of itself on every tick.

use rgbs_core::{Joints, Pilot, Stamped, Time};
use rgbs_safety::Fault;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Some device sends no data.
    #[default]
    Offline,
    /// Every device sends data, and nothing can move.
    Observing,
    /// Enabled, and holding still.
    Ready,
    /// Following a policy or an operator, or going to a pose.
    Running,
    Paused,
    Faulted,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Since the pipeline began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub ticks: u64,
    /// Ticks that the host woke too late for.
    pub skipped_ticks: u64,
    pub pauses: u64,
    pub plans: u64,
    /// Rows of plans that were a little out of a joint's range, or a little too low.
    pub clamped_rows: u64,
    pub lifted_rows: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    /// Of the latest tick.
    pub time: Time,
    pub state: State,
    /// The number of the latest order that was answered, so that a status can be known to be later than it.
    pub answered: u64,
    /// Still enabling, clearing, going home, releasing or braking.
    pub busy: bool,
    /// The latest order that takes time came to its end, and was not stopped on the way.
    pub completed: bool,
    pub shadow: bool,
    /// An operator's input may move the robot.
    pub armed: bool,
    pub pilot: Pilot,
    /// The clutch that the robot follows.
    pub clutch: Option<u64>,
    /// The present goals, while any motor is on.
    pub commanded: Joints,
    /// The goals after smoothing, as the motors get them.
    pub sent: Joints,
    /// What first caused the latest pause or fault.
    pub cause: Option<Stamped<Fault>>,
    pub measured: Option<Joints>,
    /// The fingers press on something.
    pub holding: bool,
    pub hardest_touch: f32,
    /// A tactile node that is stuck or has drifted.
    pub suspect_node: Option<usize>,
    pub counts: Counts,
}
