//! What the robot may do.

use rgbs_core::{JOINT_NAMES, Joints, MotionLimits, RateLimits};
use serde::Deserialize;

use crate::DT;

/// The xArm6's own limits: 180 deg/s, 1145 deg/s² and 28647 deg/s³.
const ARM_CEILING: RateLimits = RateLimits { speed: std::f64::consts::PI, acceleration: 20.0, jerk: 500.0 };
/// The XC330's free speed. Its maker gives no other limit, so those are ours.
const HAND_CEILING: RateLimits = RateLimits { speed: 8.48, acceleration: 200.0, jerk: 10_000.0 };
/// The xArm faults near 1 m/s.
const TOOL_CEILING_M_S: f64 = 0.9;
/// Nothing useful is lower, in any of the units, and near zero the guard's arithmetic overflows.
const FLOOR: f64 = 0.001;
const GRIP_CEILING: f64 = 1e9;
const LAG_CEILING_S: f64 = 0.5;
/// The arm and hand together reach about a metre, so a larger figure is in another unit.
const WORKSPACE_CEILING_M: f64 = 5.0;
/// The longest that acceleration may take to reverse. Commands lag the tracker by half of that.
pub(crate) const MAX_SMOOTHING_TICKS: usize = 127;

/// The rig file's `[limits]`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub arm: RateLimits,
    pub hand: RateLimits,
    /// How fast the arm may move any point of the hand, in m/s.
    pub tool_speed: f64,
    /// The most that any node on a finger may read.
    pub grip: f64,
    /// The longest that the arm takes to reach a target, in seconds.
    pub arm_lag: f64,
    pub workspace: Workspace,
}

/// A box in the base's frame, in metres. Its floor is the table.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    pub min: [f64; 3],
    pub max: [f64; 3],
}

/// A task file's `[limits]`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tighter {
    pub arm_speed: Option<f64>,
    pub hand_speed: Option<f64>,
    pub tool_speed: Option<f64>,
    pub grip: Option<f64>,
    pub workspace: Option<Workspace>,
}

/// Limits that have been checked to make sense.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    lower: Joints,
    upper: Joints,
    settings: Settings,
}

#[derive(Debug, thiserror::Error)]
pub enum LimitsError {
    #[error("`limits.{key}` is {found}, expected {FLOOR} to {ceiling:.2}")]
    Value { key: &'static str, found: f64, ceiling: f64 },
    #[error("`limits.{key}` is {found}, but a task may only tighten the rig's {rig}")]
    Looser { key: &'static str, found: f64, rig: f64 },
    #[error("`limits.{group}.jerk` is {found}, too low for that acceleration; raise it or lower the acceleration")]
    Jerk { group: &'static str, found: f64 },
    #[error("`limits.workspace` runs from {min:?} to {max:?}, expected metres, `min` below `max`, and within {within}")]
    Workspace { min: [f64; 3], max: [f64; 3], within: &'static str },
    #[error("joint `{joint}` has the range {lower} to {upper}, expected finite limits with the lower one first")]
    Range { joint: &'static str, lower: f64, upper: f64 },
}

impl Workspace {
    fn check(&self, outer: &Self, within: &'static str) -> Result<(), LimitsError> {
        let fits = |i: usize| outer.min[i] <= self.min[i] && self.min[i] < self.max[i] && self.max[i] <= outer.max[i];
        if (0..3).all(fits) { Ok(()) } else { Err(LimitsError::Workspace { min: self.min, max: self.max, within }) }
    }
}

impl Limits {
    pub fn new(lower: Joints, upper: Joints, settings: Settings) -> Result<Self, LimitsError> {
        for (joint, (&lower, &upper)) in JOINT_NAMES.into_iter().zip(lower.iter().zip(&upper)) {
            if !(lower.is_finite() && upper.is_finite() && lower < upper) {
                return Err(LimitsError::Range { joint, lower, upper });
            }
        }
        let Settings { arm, hand, tool_speed, grip, arm_lag, workspace } = settings;
        for (key, found, ceiling) in [
            ("arm.speed", arm.speed, ARM_CEILING.speed),
            ("arm.acceleration", arm.acceleration, ARM_CEILING.acceleration),
            ("arm.jerk", arm.jerk, ARM_CEILING.jerk),
            ("hand.speed", hand.speed, HAND_CEILING.speed),
            ("hand.acceleration", hand.acceleration, HAND_CEILING.acceleration),
            ("hand.jerk", hand.jerk, HAND_CEILING.jerk),
            ("tool_speed", tool_speed, TOOL_CEILING_M_S),
            ("grip", grip, GRIP_CEILING),
            ("arm_lag", arm_lag, LAG_CEILING_S),
        ] {
            check_value(key, found, ceiling)?;
        }
        for (group, rates) in [("arm", arm), ("hand", hand)] {
            if smoothing_ticks(&rates) > MAX_SMOOTHING_TICKS {
                return Err(LimitsError::Jerk { group, found: rates.jerk });
            }
        }
        let room = Workspace { min: [-WORKSPACE_CEILING_M; 3], max: [WORKSPACE_CEILING_M; 3] };
        workspace.check(&room, "5 m of the base")?;
        Ok(Self { lower, upper, settings })
    }

    pub fn tightened(&self, task: &Tighter) -> Result<Self, LimitsError> {
        let mut settings = self.settings;
        for (key, wanted, limit) in [
            ("arm_speed", task.arm_speed, &mut settings.arm.speed),
            ("hand_speed", task.hand_speed, &mut settings.hand.speed),
            ("tool_speed", task.tool_speed, &mut settings.tool_speed),
            ("grip", task.grip, &mut settings.grip),
        ] {
            let found = wanted.unwrap_or(*limit);
            if found > *limit {
                return Err(LimitsError::Looser { key, found, rig: *limit });
            }
            check_value(key, found, *limit)?;
            *limit = found;
        }
        settings.workspace = task.workspace.unwrap_or(settings.workspace);
        settings.workspace.check(&self.settings.workspace, "the rig's")?;
        Self::new(self.lower, self.upper, settings)
    }

    pub fn lower(&self) -> &Joints {
        &self.lower
    }

    pub fn upper(&self) -> &Joints {
        &self.upper
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn motion(&self) -> MotionLimits {
        MotionLimits { arm: self.settings.arm, hand: self.settings.hand }
    }

    pub fn clamp(&self, joints: &Joints) -> Joints {
        std::array::from_fn(|j| joints[j].clamp(self.lower[j], self.upper[j]))
    }

    /// The seconds that the arm takes to stop from full speed.
    pub fn braking_time(&self) -> f64 {
        self.settings.arm.speed / self.settings.arm.acceleration + self.smoothing_ticks() as f64 * DT
    }

    /// One window serves arm and hand, so that they stay in step. An odd one lags by a whole number of ticks.
    pub(crate) fn smoothing_ticks(&self) -> usize {
        smoothing_ticks(&self.settings.arm).max(smoothing_ticks(&self.settings.hand)) | 1
    }
}

fn check_value(key: &'static str, found: f64, ceiling: f64) -> Result<(), LimitsError> {
    if (FLOOR..=ceiling).contains(&found) { Ok(()) } else { Err(LimitsError::Value { key, found, ceiling }) }
}

/// The ticks over which a full reversal of acceleration must be spread to keep the jerk limit.
fn smoothing_ticks(rates: &RateLimits) -> usize {
    (2.0 * rates.acceleration / (rates.jerk * DT)).ceil() as usize
}
