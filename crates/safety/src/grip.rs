//! Eases a finger that presses too hard.

use std::time::Duration;

use rgbs_core::{ARM, Forces, JOINTS, Joints, NODES, Time};
use rgbs_kinematics::{Finger, Nodes};

use crate::{DT, Fault};

/// Three samples at 50 Hz: one spike is an impact, not a grip.
const NOTICE: Duration = Duration::from_millis(40);
const GIVE_UP: Duration = Duration::from_secs(1);
/// Of the gap between goal and angle, per second.
const EASING_RATE: f64 = 2.0;
const RECOVERY_RATE: f64 = 0.5;
/// A node that is stuck would otherwise ease the grip away altogether.
const MOST_EASE: f64 = 0.8;
/// Of the limit. Easing goes on down to the first, and is taken back below the second.
const EASED: f64 = 0.8;
const SLACK: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default)]
struct Press {
    over_since: Option<Time>,
    easing: bool,
    /// How much of the gap between goal and angle is given up.
    ease: f64,
    /// What that was a tick ago.
    ease_before: f64,
}

#[derive(Clone, Debug)]
pub struct Grip {
    /// The finger that each node is on. The palm's are on none.
    owners: [Option<usize>; NODES],
    fingers: [Press; Finger::ALL.len()],
}

fn finger_of(joint: usize) -> Option<usize> {
    Some(joint.checked_sub(ARM)? / Finger::MOTORS)
}

impl Grip {
    pub fn new(nodes: &Nodes) -> Self {
        let owners = nodes.0.each_ref().map(|node| finger_of(node.body.checked_sub(1)?));
        Self { owners, fingers: Default::default() }
    }

    pub fn reset(&mut self) {
        self.fingers = Default::default();
    }

    /// Call it once a tick. It fails when easing has not helped.
    pub fn watch(&mut self, now: Time, forces: &Forces, limit: f64) -> Result<(), Fault> {
        for (index, finger) in self.fingers.iter_mut().enumerate() {
            let own = forces.iter().zip(self.owners).filter(|(_, owner)| *owner == Some(index));
            // `max` would take NaN for no force at all, and tighten the grip again.
            let read = |force: f32| if force.is_nan() { f64::INFINITY } else { force.into() };
            let force = own.map(|(force, _)| read(*force)).fold(0.0, f64::max);
            finger.over_since = (force > limit).then(|| finger.over_since.unwrap_or(now));
            let over_for = finger.over_since.map_or(Duration::ZERO, |since| now - since);
            if over_for >= GIVE_UP {
                return Err(Fault::GripTooHard { finger: index, force, limit });
            }
            finger.easing = over_for >= NOTICE || (finger.easing && force >= EASED * limit);
            finger.ease_before = finger.ease;
            if finger.easing {
                finger.ease = (finger.ease + EASING_RATE * DT).min(MOST_EASE);
            } else if force < SLACK * limit {
                finger.ease = (finger.ease - RECOVERY_RATE * DT).max(0.0);
            }
        }
        Ok(())
    }

    /// A grip's force comes from the gap between goal and measured angle, so narrowing the gap lowers it.
    pub fn eased(&self, target: &Joints, measured: &Joints) -> Joints {
        let ease = |j: usize| finger_of(j).map_or(0.0, |finger| self.fingers[finger].ease);
        std::array::from_fn::<_, JOINTS, _>(|j| target[j] + (measured[j] - target[j]) * ease(j))
    }

    /// In place of [`Self::eased`] while nobody gives targets: the velocity at which the `goals`, which are eased as of
    /// the last tick, give way further. They never tighten again, so what has been given up stays given up.
    pub fn giving_way(&mut self, goals: &Joints, measured: &Joints) -> Joints {
        let shares = self.fingers.each_mut().map(|finger| {
            finger.ease = finger.ease.max(finger.ease_before);
            (finger.ease - finger.ease_before) / (1.0 - finger.ease_before)
        });
        std::array::from_fn(|j| finger_of(j).map_or(0.0, |finger| (measured[j] - goals[j]) * shares[finger] / DT))
    }
}
