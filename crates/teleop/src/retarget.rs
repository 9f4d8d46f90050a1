//! From a person's fingertips to the LEAP Hand's angles.
//!
//! Each tip goes to the person's, scaled to the larger hand. That alone leaves a gap when the person pinches, so, as
//! in DexPilot, the vector from the thumb to a finger takes over as the two draw near. Here it does so gradually:
//! a latch would make the fingers jump.

use nalgebra::{RowSVector, SMatrix, SVector, Vector3};
use rgbs_core::{HAND, HandJoints};

use crate::config::USUAL_HAND_M;
use crate::hand::{MOTORS, THUMB};
use crate::{Fingertips, Hand};

/// A LEAP finger is 137 mm long and a usual one 90. The knuckles are further apart still.
const SCALE: Vector3<f64> = Vector3::new(1.5, 1.7, 1.5);
/// The wrist's place in the palm's frame that lays the scaled middle knuckle on the robot's.
const WRIST_M: Vector3<f64> = Vector3::new(-0.145, -0.038, -0.02);
/// Trackers put a tip inside the finger, so those of two that touch are this far apart.
const TOUCHING_M: f64 = 0.018;
/// Where DexPilot lets go of a pinch.
const APART_M: f64 = 0.05;
const PINCH_WEIGHT: f64 = 6.0;
/// Fingers that pinch together lie side by side.
const FINGER_WIDTH_M: f64 = 0.028;
/// Posture weights, in metres of fingertip error for a radian.
const FIRM: f64 = 0.015;
const SLIGHT: f64 = 0.004;
const DAMPING: f64 = 0.03;
const MAX_STEP_RAD: f64 = 0.3;
const SETTLED_RAD: f64 = 2e-4;
const MAX_STEPS: usize = 40;
/// Half closed, with the thumb opposed.
const REST: HandJoints = [0.0, 0.5, 0.5, 0.3, 0.0, 0.5, 0.5, 0.3, 0.0, 0.5, 0.5, 0.3, 1.0, 0.3, 0.3, 0.3];

type Angles = SVector<f64, HAND>;

pub struct Retargeter {
    hand: Hand,
    /// The last answer, from which the next is sought.
    angles: Angles,
}

/// What the robot's fingers should do, in the palm's frame.
struct Aim {
    tips: [Vector3<f64>; 4],
    /// From the thumb to each finger, and how far that counts.
    pinches: [(Vector3<f64>, f64); THUMB],
}

/// The normal equations of a weighted least-squares step.
#[derive(Default)]
struct Equations {
    curvature: SMatrix<f64, HAND, HAND>,
    descent: Angles,
}

impl Retargeter {
    pub fn new(hand: &Hand) -> Self {
        Self { hand: hand.clone(), angles: REST.into() }
    }

    /// `hand_length` is the person's, from the wrist to the end of the middle finger.
    pub fn solve(&mut self, tips: &Fingertips, hand_length: f64) -> HandJoints {
        let aim = Aim::new(tips.map(|tip| Vector3::from(tip) * USUAL_HAND_M / hand_length));
        for _ in 0..MAX_STEPS {
            let Some(step) = self.step(&aim) else { break };
            let before = self.angles;
            self.angles += step * (MAX_STEP_RAD / step.amax()).min(1.0);
            for motor in 0..HAND {
                let (lower, upper) = self.range(motor);
                self.angles[motor] = self.angles[motor].clamp(lower, upper);
            }
            if (self.angles - before).amax() < SETTLED_RAD {
                break;
            }
        }
        self.angles.into()
    }

    /// The tactile fingertips cannot bend backwards, and a finger that did could reach a point in two ways.
    fn range(&self, motor: usize) -> (f64, f64) {
        let (lower, upper) = self.hand.range(motor);
        let only_curls = if motor / MOTORS == THUMB { motor % MOTORS == 3 } else { !motor.is_multiple_of(MOTORS) };
        (if only_curls { lower.max(0.0).min(upper) } else { lower }, upper)
    }

    fn step(&self, aim: &Aim) -> Option<Angles> {
        let (now, mut equations) = (self.hand.linearise(&self.angles.into()), Equations::default());
        for ((tip, jacobian), wanted) in now.iter().zip(&aim.tips) {
            equations.add(jacobian, &(wanted - tip), 1.0);
        }
        let (thumb, thumb_jacobian) = &now[THUMB];
        for ((tip, jacobian), (wanted, weight)) in now.iter().zip(&aim.pinches) {
            equations.add(&(jacobian - thumb_jacobian), &(wanted - (tip - thumb)), *weight);
        }
        self.add_posture(&mut equations);

        let Equations { mut curvature, descent } = equations;
        for motor in 0..HAND {
            let ((lower, upper), angle) = (self.range(motor), self.angles[motor]);
            // A motor that presses on its limit is left out, so that the others do not count on it.
            let is_held = angle <= lower && descent[motor] < 0.0 || angle >= upper && descent[motor] > 0.0;
            curvature[(motor, motor)] += if is_held { 1e6 } else { DAMPING.powi(2) };
        }
        Some(curvature.cholesky()?.solve(&descent)).filter(|step| step.sum().is_finite())
    }

    /// A tip fixes three of a finger's four angles. These settle the fourth as a person's finger does.
    fn add_posture(&self, equations: &mut Equations) {
        let mut prefer = |terms: &[(usize, f64)], weight| {
            let mut row = RowSVector::<f64, HAND>::zeros();
            terms.iter().for_each(|&(motor, factor)| row[motor] = factor);
            equations.add(&row, &(row * (Angles::from(REST) - self.angles)), weight);
        };
        for finger in 0..=THUMB {
            let first = MOTORS * finger;
            let sideways = if finger == THUMB { first + 1 } else { first };
            prefer(&[(sideways, 1.0)], FIRM);
            prefer(&[(first + 3, 1.0), (first + 2, -0.6)], FIRM);
            prefer(&[(first + 2, 1.0)], SLIGHT);
        }
    }
}

impl Aim {
    fn new(person: [Vector3<f64>; 4]) -> Self {
        let tips = person.map(|tip| WRIST_M + tip.component_mul(&SCALE));
        let nearness: [f64; THUMB] = std::array::from_fn(|finger| {
            ((APART_M - (person[finger] - person[THUMB]).norm()) / (APART_M - TOUCHING_M)).clamp(0.0, 1.0)
        });
        // The thumb meets the middle of the fingers that pinch.
        let shares = nearness.map(|near| near.powi(3));
        let middle = (shares[1] + 2.0 * shares[2]) / shares.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let pinches = std::array::from_fn(|finger| {
            let beside = Vector3::y() * FINGER_WIDTH_M * (middle - finger as f64);
            ((tips[finger] - tips[THUMB]).lerp(&beside, nearness[finger]), PINCH_WEIGHT * nearness[finger].powi(2))
        });
        Self { tips, pinches }
    }
}

impl Equations {
    fn add<const ROWS: usize>(&mut self, rows: &SMatrix<f64, ROWS, HAND>, error: &SVector<f64, ROWS>, weight: f64) {
        self.curvature.gemm_tr(weight * weight, rows, rows, 1.0);
        self.descent.gemv_tr(weight * weight, rows, error, 1.0);
    }
}
