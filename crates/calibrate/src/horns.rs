//! The flat-hand check. Every motor of a flat hand reads zero, unless its horn was fitted wrongly.

use std::f64::consts::FRAC_PI_2;

use rgbs_core::HandJoints;
use rgbs_kinematics::Finger;
use serde::Serialize;

/// How well a limp hand can be held flat.
pub const FLAT_RAD: f64 = 0.25;
const FINGER_JOINTS: [&str; 4] = ["knuckle, sideways", "knuckle, bending", "middle joint", "last joint"];
const THUMB_JOINTS: [&str; 4] = ["base", "twist", "middle joint", "last joint"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Horn {
    Right,
    /// The motor reads this many quarter turns too much: -1, 1 or 2.
    QuarterTurns(i32),
    /// The horn is right, but the motor has counted whole turns since it got power.
    WholeTurns,
    /// No horn fits at this angle, so the joint was not flat or is loose.
    NotFlat,
}

pub fn check(flat: &HandJoints) -> [Horn; rgbs_core::HAND] {
    flat.map(|angle| {
        let quarters = (angle / FRAC_PI_2).round();
        match ((angle - quarters * FRAC_PI_2).abs() <= FLAT_RAD, quarters as i32) {
            (false, _) => Horn::NotFlat,
            (true, 0) => Horn::Right,
            (true, quarters) => match quarters.rem_euclid(4) {
                0 => Horn::WholeTurns,
                3 => Horn::QuarterTurns(-1),
                quarters => Horn::QuarterTurns(quarters),
            },
        }
    })
}

/// Where a motor is on the hand, in words.
pub fn place(motor: usize) -> String {
    let finger = Finger::ALL[motor / Finger::MOTORS];
    let joints = if finger == Finger::Thumb { THUMB_JOINTS } else { FINGER_JOINTS };
    format!("{}'s {}", finger.in_words(), joints[motor % Finger::MOTORS])
}
