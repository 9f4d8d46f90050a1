//! How far a policy's plans lie from the recorded ones.

use std::time::Duration;

use rgbs_core::{ARM, JOINT_NAMES, JOINTS, Joints};
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Difference {
    pub plans: usize,
    /// Bit for bit.
    pub identical_plans: usize,
    /// From the recording's first observation.
    pub first_difference_s: Option<f64>,
    pub arm: Gap,
    pub hand: Gap,
}

/// Over every row of every plan, for the joints of the arm or of the hand.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Gap {
    pub mean_rad: f64,
    pub max_rad: f64,
    /// Where the largest is: the joint, and the time of the plan's observation.
    pub max_joint: Option<&'static str>,
    pub max_at_s: Option<f64>,
    #[serde(skip)]
    values: f64,
}

impl Difference {
    /// Compares the rows that both have.
    pub fn add(&mut self, at: Duration, plan: &[Joints], recorded: &[Joints]) {
        let mut identical = true;
        for (ours, theirs) in plan.iter().zip(recorded) {
            for joint in 0..JOINTS {
                identical &= ours[joint].to_bits() == theirs[joint].to_bits();
                let gap = if joint < ARM { &mut self.arm } else { &mut self.hand };
                let radians = (ours[joint] - theirs[joint]).abs();
                gap.values += 1.0;
                gap.mean_rad += (radians - gap.mean_rad) / gap.values;
                if radians > gap.max_rad {
                    (gap.max_rad, gap.max_joint, gap.max_at_s) =
                        (radians, Some(JOINT_NAMES[joint]), Some(at.as_secs_f64()));
                }
            }
        }
        self.plans += 1;
        self.identical_plans += usize::from(identical);
        self.first_difference_s = self.first_difference_s.or((!identical).then_some(at.as_secs_f64()));
    }
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.max_joint.zip(self.max_at_s) {
            Some((joint, at)) => {
                let (mean, max) = (self.mean_rad * 1e3, self.max_rad * 1e3);
                write!(f, "{mean:.3} mrad on average, and {max:.3} at most (joint `{joint}` at {at:.2} s)")
            }
            None => f.write_str("nothing"),
        }
    }
}
