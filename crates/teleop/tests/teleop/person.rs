//! A right hand of 185 mm, as chains of bones.

use nalgebra::Vector3;
use rgbs_teleop::Fingertips;

pub const LENGTH_M: f64 = 0.185;
/// The knuckles of the index, middle and ring fingers, and the bones beyond them.
const KNUCKLES: [[f64; 3]; 3] = [[0.09, 0.022, 0.0], [0.092, 0.0, 0.0], [0.086, -0.019, 0.0]];
const BONES: [[f64; 3]; 3] = [[0.039, 0.024, 0.022], [0.043, 0.027, 0.023], [0.04, 0.026, 0.023]];
const SPREAD_THUMB: [f64; 3] = [0.09, 0.085, -0.04];

/// Each finger curled from 0, which is flat, to 1, which is a fist.
pub fn curled(curls: [f64; 3]) -> Fingertips {
    let tip = |finger: usize| {
        let angles = [1.3, 2.8, 3.8].map(|angle| angle * curls[finger]);
        let bones = BONES[finger].iter().zip(angles).map(|(bone, at)| Vector3::new(at.cos(), 0.0, -at.sin()) * *bone);
        (Vector3::from(KNUCKLES[finger]) + bones.sum::<Vector3<f64>>()).into()
    };
    [tip(0), tip(1), tip(2), SPREAD_THUMB]
}

/// From an open hand at 0 to one whose thumb touches that finger at 1.
pub fn pinching(finger: usize, closure: f64) -> Fingertips {
    let curls = |closure: f64| std::array::from_fn(|other| if other == finger { 0.1 + 0.4 * closure } else { 0.1 });
    let touch = Vector3::from(curled(curls(1.0))[finger]) + Vector3::new(-0.012, 0.006, -0.004);
    let mut tips = curled(curls(closure));
    tips[3] = Vector3::from(SPREAD_THUMB).lerp(&touch, closure).into();
    tips
}
