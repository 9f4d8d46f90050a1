//! Whole plans are checked before any part of them is used.

use rgbs_core::{ARM, JOINT_NAMES, JOINTS, Joints, join, lerp, split};

use crate::guard::MARGIN_M;
use crate::{Guard, Obstacle};

/// A target this far out is a broken policy, not a rounding error.
const WILD_EXCESS_RAD: f64 = 0.1;
const WILD_ARM_JUMP_RAD: f64 = 0.3;
const WILD_DEPTH_M: f64 = 0.02;
/// About 5 mm at the hand for each radian of the path.
const PATH_STEPS: usize = 128;

/// Why a whole plan was refused.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("it is empty")]
    Empty,
    #[error("step {step} has {value} on joint `{}`", JOINT_NAMES[*joint])]
    NotFinite { joint: usize, step: usize, value: f64 },
    #[error("step {step} has {value:.3} rad on joint `{}`, over {WILD_EXCESS_RAD} rad past its range", JOINT_NAMES[*joint])]
    OutOfRange { joint: usize, step: usize, value: f64 },
    #[error("step {step} jumps {size:.3} rad on joint `{}`, limit {WILD_ARM_JUMP_RAD} rad", JOINT_NAMES[*joint])]
    Jump { joint: usize, step: usize, size: f64 },
    #[error("step {step} has a clearance of {:.0} mm from {obstacle}", clearance * 1e3)]
    Collision { obstacle: Obstacle, step: usize, clearance: f64 },
}

/// How many rows were a little out, and were moved back in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Adjusted {
    pub clamped: u64,
    pub lifted: u64,
}

impl Guard {
    /// Checks a policy's rows, which start from `from`, and moves those that are a little out of range or too low.
    pub fn admit(&self, rows: &mut [Joints], from: &Joints) -> Result<Adjusted, Rejection> {
        check_finite(from, 0)?;
        let (mut adjusted, mut previous, before) = (Adjusted::default(), *from, self.clearance(from));
        for (step, row) in rows.iter_mut().enumerate() {
            check_finite(row, step)?;
            let clamped = self.limits().clamp(row);
            for joint in 0..JOINTS {
                let (value, size) = (row[joint], (row[joint] - previous[joint]).abs());
                if (value - clamped[joint]).abs() > WILD_EXCESS_RAD {
                    return Err(Rejection::OutOfRange { joint, step, value });
                }
                if joint < ARM && size > WILD_ARM_JUMP_RAD {
                    return Err(Rejection::Jump { joint, step, size });
                }
            }
            let clearance = self.clearance(&clamped);
            if let Some((obstacle, clearance)) = clearance.closing_on(&before, -WILD_DEPTH_M) {
                return Err(Rejection::Collision { obstacle, step, clearance });
            }
            let too_low = clearance.table < MARGIN_M;
            adjusted.clamped += u64::from(clamped != *row);
            adjusted.lifted += u64::from(too_low);
            previous = *row;
            *row = if too_low { self.lifted(&clamped, MARGIN_M - clearance.table) } else { clamped };
        }
        if rows.is_empty() { Err(Rejection::Empty) } else { Ok(adjusted) }
    }

    /// Checks a straight line in joint space. It may start too near an obstacle, if it only moves away.
    pub fn check_line(&self, from: &Joints, to: &Joints) -> Result<(), Rejection> {
        check_finite(from, 0)?;
        check_finite(to, PATH_STEPS)?;
        let mut before = self.clearance(from);
        for step in 1..=PATH_STEPS {
            let here = self.clearance(&lerp(from, to, step as f64 / PATH_STEPS as f64));
            if let Some((obstacle, clearance)) = here.closing_on(&before, MARGIN_M) {
                return Err(Rejection::Collision { obstacle, step, clearance });
            }
            before = here;
        }
        Ok(())
    }

    /// One tick's step from `from` towards an operator's `target`: `share` of the way, as far as the limits allow.
    /// An operator overshoots all the time, so the hand slides along the table, and waits at any other obstacle.
    pub fn approach(&self, from: &Joints, target: &Joints, share: f64) -> Joints {
        let near = lerp(from, &self.above_table(&self.limits().clamp(target)), share);
        let ((arm, hand), (near_arm, near_hand)) = (split(from), split(&near));
        // Neither waits for the other: the operator sees both, and does the waiting.
        let next_arm = lerp(&arm, &near_arm, self.pace(from, &join(&near_arm, &hand)));
        let next_hand = lerp(&hand, &near_hand, self.pace(from, &join(&arm, &near_hand)));
        let next = self.above_table(&join(&next_arm, &next_hand));
        let is_blocked = self.clearance(&next).closing_on(&self.clearance(from), MARGIN_M / 2.0).is_some();
        if is_blocked { join(&arm, &next_hand) } else { next }
    }

    fn above_table(&self, joints: &Joints) -> Joints {
        let missing = MARGIN_M - self.clearance(joints).table;
        if missing > 0.0 { self.lifted(joints, missing) } else { *joints }
    }

    fn lifted(&self, joints: &Joints, height: f64) -> Joints {
        let model = &self.envelope.model;
        let mut palm = model.forward(joints).base_from(&model.palm);
        palm.translation.z += height;
        model.reach(&palm, joints)
    }
}

fn check_finite(joints: &Joints, step: usize) -> Result<(), Rejection> {
    match joints.iter().position(|value| !value.is_finite()) {
        Some(joint) => Err(Rejection::NotFinite { joint, step, value: joints[joint] }),
        None => Ok(()),
    }
}
