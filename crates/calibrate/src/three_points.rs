//! The poses from which a camera sees three known points along three rays.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{Point3, Vector3};
use rgbs_kinematics::Pose;

/// The poses are only starting points, so a coarse search does.
const STEPS: u32 = 48;
/// Twice the area of a triangle that is too thin to give a direction.
const THINNEST_M2: f64 = 1e-5;

/// Up to four. `rays` are unit vectors in the camera's frame.
///
/// The first point's distance fixes the second's and the third's, in two ways each. A pose lies wherever those two
/// are then the right distance apart.
pub(crate) fn poses(points: [Point3<f64>; 3], rays: [Vector3<f64>; 3]) -> Vec<Pose> {
    let Some(mount_from_triangle) = frame(points) else { return Vec::new() };
    let side = |to: usize| (points[to] - points[0]).norm();
    let sine = |to: usize| rays[0].cross(&rays[to]).norm();
    let furthest = (side(1) / sine(1)).min(side(2) / sine(2));
    let mut poses = Vec::new();
    for signs in [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]] {
        let placed = |step: f64| {
            // The steps get finer towards the far end, where the other two points move fastest.
            let depth = furthest * (step / f64::from(STEPS) * FRAC_PI_2).sin();
            let other = |to: usize| {
                let along = (side(to).powi(2) - (depth * sine(to)).powi(2)).max(0.0).sqrt();
                Point3::from(rays[to] * (depth * rays[0].dot(&rays[to]) + signs[to - 1] * along))
            };
            [Point3::from(rays[0] * depth), other(1), other(2)]
        };
        let excess = |[_, second, third]: [Point3<f64>; 3]| (third - second).norm() - (points[2] - points[1]).norm();
        let mut before = excess(placed(0.0));
        for step in (1..=STEPS).map(f64::from) {
            let here = excess(placed(step));
            if before * here < 0.0 {
                let seen = frame(placed(step - here / (here - before)));
                poses.extend(seen.map(|camera_from_triangle| camera_from_triangle * mount_from_triangle.inverse()));
            }
            before = here;
        }
    }
    poses
}

fn frame([first, second, third]: [Point3<f64>; 3]) -> Option<Pose> {
    let normal = (second - first).cross(&(third - first));
    (normal.norm() > THINNEST_M2).then(|| Pose::face_towards(&first, &second, &normal))
}
