//! The arm as its controller knows it. The figures are UFACTORY's, from xarm_ros and the Python SDK.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use rgbs_core::{ARM, ArmJoints};

pub(crate) const MAX_SPEED_RAD_S: f64 = PI;

pub(crate) type Ranges = [[f64; 2]; ARM];
pub(crate) const EARLY_RANGES_RAD: Ranges =
    [[-TAU, TAU], [-2.059488, 2.094395], [-3.92699, 0.191986], [-TAU, TAU], [-1.692969, PI], [-TAU, TAU]];
/// From serial number 1305 on.
pub(crate) const RANGES_RAD: Ranges =
    [[-TAU, TAU], [-2.042035, 2.024581], [-3.822271, 0.174532], [-TAU, TAU], [-1.692969, PI], [-TAU, TAU]];

/// A joint's frame in its parent link, as in a URDF. A factory origin replaces the URDF's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin {
    pub xyz: [f64; 3],
    pub rpy: [f64; 3],
}

pub type Origins = [Origin; ARM];

const fn rolled(xyz: [f64; 3], roll: f64) -> Origin {
    Origin { xyz, rpy: [roll, 0.0, 0.0] }
}

pub(crate) const NOMINAL_ORIGINS: Origins = [
    rolled([0.0, 0.0, 0.267], 0.0),
    rolled([0.0, 0.0, 0.0], -FRAC_PI_2),
    rolled([0.0535, -0.2845, 0.0], 0.0),
    rolled([0.0775, 0.3425, 0.0], -FRAC_PI_2),
    rolled([0.0, 0.0, 0.0], FRAC_PI_2),
    rolled([0.076, 0.097, 0.0], -FRAC_PI_2),
];

/// Calibration moves a joint by millimetres. Anything far beyond that is another arm's data, or other units.
pub(crate) fn is_near_nominal(origins: &Origins) -> bool {
    const MOST_M: f64 = 0.02;
    const MOST_RAD: f64 = 0.1;
    let near = |a: &[f64; 3], b: &[f64; 3], most: f64| a.iter().zip(b).all(|(a, b)| (a - b).abs() <= most);
    origins.iter().zip(&NOMINAL_ORIGINS).all(|(a, b)| near(&a.xyz, &b.xyz, MOST_M) && near(&a.rpy, &b.rpy, MOST_RAD))
}

/// The nominal flange pose as the controller reports it: x, y, z in mm, then roll, pitch, yaw.
pub(crate) fn flange_pose(joints: &ArmJoints) -> [f64; 6] {
    fn turn(a: [f64; 3], b: [f64; 3], angle: f64) -> ([f64; 3], [f64; 3]) {
        let (sin, cos) = angle.sin_cos();
        (std::array::from_fn(|i| cos * a[i] + sin * b[i]), std::array::from_fn(|i| cos * b[i] - sin * a[i]))
    }
    let (mut at, mut x, mut y, mut z) = ([0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]);
    for (Origin { xyz, rpy }, &angle) in NOMINAL_ORIGINS.iter().zip(joints) {
        at = std::array::from_fn(|i| at[i] + 1000.0 * (xyz[0] * x[i] + xyz[1] * y[i] + xyz[2] * z[i]));
        (y, z) = turn(y, z, rpy[0]);
        (x, y) = turn(x, y, angle);
    }
    [at[0], at[1], at[2], y[2].atan2(z[2]), (-x[2]).atan2(x[0].hypot(x[1])), x[1].atan2(x[0])]
}

/// The joint on which two poses differ most, counted from 1, and by how much.
pub(crate) fn widest_gap(a: &ArmJoints, b: &ArmJoints) -> (usize, f64) {
    (0..ARM)
        .map(|j| (j + 1, (a[j] - b[j]).abs()))
        .fold((1, 0.0), |most, next| if next.1 > most.1 { next } else { most })
}

/// Along the straight line to `goal`, with no joint moving further than `most`.
pub(crate) fn step_towards(from: &ArmJoints, goal: &ArmJoints, most: f64) -> ArmJoints {
    let (_, gap) = widest_gap(from, goal);
    if gap <= most { *goal } else { rgbs_core::lerp(from, goal, most / gap) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flange_is_where_the_makers_urdf_puts_it() {
        let cases = [([0.0; ARM], [207.0, 0.0, 112.0]), ([0.3, -0.4, -0.9, 0.5, 0.8, -0.2], [382.6, 126.7, 486.2])];
        for (joints, expected) in cases {
            let pose = flange_pose(&joints);
            assert!(pose.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.06), "{pose:?}");
        }
        assert!((flange_pose(&[0.0; ARM])[3].abs() - PI).abs() < 1e-9, "at zero the flange points down");
    }
}
