//! What the joints may do, and the check of a whole chunk against it.

use rgbs_core::{ARM, Chunk, JOINT_NAMES, JOINTS, Joints, MotionLimits, RateLimits, TICK};

/// The xArm6's own limits: 180 deg/s, 1145 deg/s² and 28647 deg/s³.
const ARM_CEILING: RateLimits = RateLimits { speed: std::f64::consts::PI, acceleration: 20.0, jerk: 500.0 };
/// The XC330's free speed. Its maker gives no other limit, so those are ours.
const HAND_CEILING: RateLimits = RateLimits { speed: 8.48, acceleration: 200.0, jerk: 10_000.0 };
/// The longest that acceleration may take to reverse. Commands lag the tracker by half of that.
pub(crate) const MAX_SMOOTHING_TICKS: usize = 127;
/// A target this far outside a joint's range is a broken policy, not a rounding error.
const WILD_EXCESS_RAD: f64 = 0.1;
const WILD_ARM_JUMP_RAD: f64 = 0.3;

/// Limits that have been checked to make sense.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    lower: Joints,
    upper: Joints,
    motion: MotionLimits,
}

#[derive(Debug, thiserror::Error)]
pub enum LimitsError {
    #[error("`limits.{group}.{name}` is {found}, expected above 0 and at most {ceiling:.2}")]
    Rate { group: &'static str, name: &'static str, found: f64, ceiling: f64 },
    #[error("`limits.{group}.jerk` is {found}, expected at least {least:.1}; raise it or lower the acceleration")]
    Jerk { group: &'static str, found: f64, least: f64 },
    #[error("joint `{joint}` has the range {lower} to {upper}, expected finite limits with the lower one first")]
    Range { joint: &'static str, lower: f64, upper: f64 },
}

/// Why a whole chunk was refused.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("the policy's plan is empty")]
    Empty,
    #[error("the policy asked for {value} on joint `{}` at step {step}", JOINT_NAMES[*joint])]
    NotFinite { joint: usize, step: usize, value: f64 },
    #[error(
        "the policy asked for {value:.3} rad on joint `{}` at step {step}, over {WILD_EXCESS_RAD} rad past its limit",
        JOINT_NAMES[*joint]
    )]
    OutOfRange { joint: usize, step: usize, value: f64 },
    #[error(
        "the policy asked joint `{}` to jump {size:.3} rad at step {step}, limit {WILD_ARM_JUMP_RAD} rad",
        JOINT_NAMES[*joint]
    )]
    Jump { joint: usize, step: usize, size: f64 },
}

impl Limits {
    pub fn new(lower: Joints, upper: Joints, motion: MotionLimits) -> Result<Self, LimitsError> {
        for (joint, (&lower, &upper)) in JOINT_NAMES.into_iter().zip(lower.iter().zip(&upper)) {
            if !(lower < upper && (upper - lower).is_finite()) {
                return Err(LimitsError::Range { joint, lower, upper });
            }
        }
        for (group, rates, most) in [("arm", motion.arm, ARM_CEILING), ("hand", motion.hand, HAND_CEILING)] {
            for (name, found, ceiling) in [
                ("speed", rates.speed, most.speed),
                ("acceleration", rates.acceleration, most.acceleration),
                ("jerk", rates.jerk, most.jerk),
            ] {
                if !(found > 0.0 && found <= ceiling) {
                    return Err(LimitsError::Rate { group, name, found, ceiling });
                }
            }
            if smoothing_ticks(&rates) > MAX_SMOOTHING_TICKS {
                let least = 2.0 * rates.acceleration / (TICK.as_secs_f64() * MAX_SMOOTHING_TICKS as f64);
                return Err(LimitsError::Jerk { group, found: rates.jerk, least });
            }
        }
        Ok(Self { lower, upper, motion })
    }

    pub fn lower(&self) -> &Joints {
        &self.lower
    }

    pub fn upper(&self) -> &Joints {
        &self.upper
    }

    pub fn motion(&self) -> &MotionLimits {
        &self.motion
    }

    pub fn clamp(&self, joints: &Joints) -> Joints {
        std::array::from_fn(|j| joints[j].clamp(self.lower[j], self.upper[j]))
    }

    /// Looks at every row before any is used. `from` is where the robot was when the chunk's observation was made.
    pub fn check(&self, chunk: &Chunk, from: &Joints) -> Result<(), Rejection> {
        let mut previous = from;
        for (step, row) in chunk.rows().iter().enumerate() {
            for joint in 0..JOINTS {
                let (value, size) = (row[joint], (row[joint] - previous[joint]).abs());
                if !value.is_finite() {
                    return Err(Rejection::NotFinite { joint, step, value });
                }
                if value < self.lower[joint] - WILD_EXCESS_RAD || value > self.upper[joint] + WILD_EXCESS_RAD {
                    return Err(Rejection::OutOfRange { joint, step, value });
                }
                if joint < ARM && size > WILD_ARM_JUMP_RAD {
                    return Err(Rejection::Jump { joint, step, size });
                }
            }
            previous = row;
        }
        if chunk.rows().is_empty() { Err(Rejection::Empty) } else { Ok(()) }
    }

    /// One window serves arm and hand, so that they stay in step. An odd one lags by a whole number of ticks.
    pub(crate) fn smoothing_ticks(&self) -> usize {
        smoothing_ticks(&self.motion.arm).max(smoothing_ticks(&self.motion.hand)) | 1
    }
}

/// The ticks over which a full reversal of acceleration must be spread to keep the jerk limit.
fn smoothing_ticks(rates: &RateLimits) -> usize {
    (2.0 * rates.acceleration / (rates.jerk * TICK.as_secs_f64())).ceil() as usize
}
