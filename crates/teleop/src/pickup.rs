//! Hands the fingers to the operator without changing the grip.
//!
//! A finger keeps its goals until the operator's is as far from the thumb as the robot's. Nobody could match sixteen
//! angles by eye, so from then on it moves as the operator's does, from where it is, and the difference fades as the
//! operator moves on. If the hand holds something in a posture unlike the operator's, that could roll the fingers off
//! it. So until it is let go, they only squeeze and open.

use nalgebra::{Matrix3, Vector3, Vector4};
use rgbs_core::HandJoints;

use crate::Hand;
use crate::hand::{MOTORS, THUMB, motors};

const MATCH_M: f64 = 0.008;
/// Beyond these, two hands are both shut or both wide open. A person cannot open as far as the robot.
const SHUT_M: f64 = 0.025;
const WIDE_M: f64 = 0.15;
/// Fingers whose gaps differ by less than this may press on the same thing.
const OPPOSED_M: f64 = 0.02;
/// Postures that differ by less than this are alike, as when operators come back to their own grip.
const ALIKE_RAD: f64 = 0.2;
/// How far a fingertip squeezes or opens at most, which keeps it near a straight line.
const SQUEEZE_M: f64 = 0.03;
const SQUEEZE_DAMPING_M: f64 = 0.015;
/// The travel of the operator's finger over which a difference fades, and the tremor that does not count as travel.
const FADE_RAD: f64 = 0.5;
const TREMOR_RAD: f64 = 0.05;

type Angles = Vector4<f64>;

pub(crate) struct Pickup {
    /// The robot's, as they were found.
    goals: HandJoints,
    gaps: [f64; THUMB],
    /// For each finger, the angles that take its tip a metre into the grip.
    inward: [Angles; 4],
    /// By how much the operator's gaps were wider, at the last step.
    wider: Option<[f64; THUMB]>,
    fingers: [Finger; 4],
}

#[derive(Clone, Copy)]
enum Finger {
    Waiting,
    /// By the operator's gap of this number, which was `from` at the match.
    Squeezing {
        gap: usize,
        from: f64,
    },
    /// `left` is the part of the offset that has not faded. `trailing` is the operator's angles without their tremor.
    Following {
        offset: Angles,
        left: f64,
        trailing: Angles,
    },
}

impl Pickup {
    pub fn new(hand: &Hand, goals: HandJoints) -> Self {
        let (gaps, tips) = (hand.gaps(&goals), hand.linearise(&goals));
        let inward = std::array::from_fn(|finger| {
            let (tip, jacobian) = &tips[finger];
            let towards: Vector3<f64> =
                if finger == THUMB { opposed(gaps).map(|f| tips[f].0 - tip).sum() } else { tips[THUMB].0 - tip };
            let own = jacobian.fixed_columns::<MOTORS>(MOTORS * finger);
            let damped = own * own.transpose() + Matrix3::identity() * SQUEEZE_DAMPING_M.powi(2);
            own.transpose() * damped.try_inverse().unwrap_or_default() * towards.try_normalize(1e-6).unwrap_or_default()
        });
        Self { goals, gaps, inward, wider: None, fingers: [Finger::Waiting; 4] }
    }

    pub fn step(&mut self, hand: &Hand, operator: &HandJoints, holding: bool) -> HandJoints {
        let gaps = hand.gaps(operator);
        let wider = std::array::from_fn(|f| gaps[f].clamp(SHUT_M, WIDE_M) - self.gaps[f].clamp(SHUT_M, WIDE_M));
        let before = self.wider.replace(wider).unwrap_or(wider);
        // A quick finger passes the match between two messages.
        let matches = |gap: &usize| wider[*gap].abs() <= MATCH_M || wider[*gap] * before[*gap] < 0.0;

        let mut goals = self.goals;
        for (number, finger) in self.fingers.iter_mut().enumerate() {
            let [found, angles] = [&self.goals, operator].map(|hand| Angles::from_column_slice(&hand[motors(number)]));
            // The thumb goes with the first of the fingers that it grips against.
            let matched = if number == THUMB { opposed(self.gaps).find(matches) } else { Some(number).filter(matches) };
            if let (Finger::Waiting, Some(gap)) = (*finger, matched) {
                *finger = Finger::Squeezing { gap, from: gaps[gap] };
                if (found - angles).amax() < ALIKE_RAD {
                    *finger = Finger::following(found, angles);
                }
            }
            let goal = match finger {
                Finger::Waiting => found,
                Finger::Squeezing { gap, from } => {
                    let goal = found + self.inward[number] * ((*from - gaps[*gap]) / 2.0).clamp(-SQUEEZE_M, SQUEEZE_M);
                    if !holding {
                        *finger = Finger::following(goal, angles);
                    }
                    goal
                }
                Finger::Following { offset, left, trailing } => {
                    let travel = (angles - *trailing).map(|ahead| ahead - ahead.clamp(-TREMOR_RAD, TREMOR_RAD));
                    *trailing += travel;
                    if !holding {
                        *left = (*left - travel.amax() / FADE_RAD).max(0.0);
                    }
                    angles + *offset * *left
                }
            };
            goals[motors(number)].copy_from_slice(goal.as_slice());
        }
        goals
    }

    /// The fingers that have not been matched, and whether the operator's must close to do so.
    pub fn waiting(&self) -> impl Iterator<Item = (usize, bool)> {
        let wider = self.wider.iter().flatten().enumerate();
        let waiting = wider.filter(|(finger, _)| matches!(self.fingers[*finger], Finger::Waiting));
        waiting.map(|(finger, wider)| (finger, *wider > 0.0))
    }
}

impl Finger {
    fn following(robot: Angles, operator: Angles) -> Self {
        Self::Following { offset: robot - operator, left: 1.0, trailing: operator }
    }
}

/// The fingers that the thumb grips against.
fn opposed(gaps: [f64; THUMB]) -> impl Iterator<Item = usize> {
    let narrowest = gaps.into_iter().fold(WIDE_M, f64::min);
    (0..THUMB).filter(move |finger| gaps[*finger].min(WIDE_M) <= narrowest + OPPOSED_M)
}
