use nalgebra::Point3;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rgbs_core::{JOINTS, Joints};
use rgbs_kinematics::{BODIES, FLANGE, Model, Node};
use rgbs_safety::{Clearance, Envelope, Obstacle, Workspace};

use crate::robot::{MODEL, SETTINGS, START, STILL, assert_near, extremes, with};

type Ball = (Point3<f64>, f64);

fn poses() -> impl Iterator<Item = Joints> {
    let (mut rng, lower, upper) = (Pcg64::seed_from_u64(1), MODEL.lower(), MODEL.upper());
    (0..100).map(move |_| std::array::from_fn(|j| rng.random_range(lower[j]..upper[j])))
}

/// From the triangle's three sides alone, by Heron's formula, where the envelope projects.
fn to_segment(point: Point3<f64>, from: Point3<f64>, to: Point3<f64>) -> f64 {
    let (a, b, base) = ((point - from).norm(), (point - to).norm(), (to - from).norm());
    if (a * a - b * b).abs() >= base * base {
        return a.min(b);
    }
    let s = (a + b + base) / 2.0;
    2.0 * (s * (s - a) * (s - b) * (s - base)).max(0.0).sqrt() / base
}

/// Compares the envelope with the distances of the balls that `balls` gives from a body on.
fn compare(envelope: &Envelope, balls: impl Fn(&Joints, usize) -> Vec<Ball>) {
    let Workspace { min, max } = Workspace { min: [-0.6, -0.7, -0.1], max: [0.8, 0.65, 0.9] };
    for joints in poses() {
        let least = |first: usize, distance: &dyn Fn(Point3<f64>) -> f64| {
            balls(&joints, first).into_iter().map(|(at, radius)| distance(at) - radius).fold(f64::MAX, f64::min)
        };
        let origins = MODEL.forward(&joints).0.map(|pose| pose * Point3::origin());
        let to_arm = |at| {
            let column = to_segment(at, origins[0], origins[2]) - 0.07;
            let upper_arm = to_segment(at, origins[2], origins[3]) - 0.09;
            column.min(upper_arm).min(to_segment(at, origins[3], origins[4]) - 0.055)
        };
        let to_wall = |at: Point3<f64>| {
            (at.x - min[0]).min(max[0] - at.x).min(at.y - min[1]).min(max[1] - at.y).min(max[2] - at.z)
        };
        let found = envelope.clearance(&joints, &Workspace { min, max });
        assert_near(found.table, least(3, &|at| at.z - min[2]), 1e-9);
        assert_near(found.wall, least(FLANGE, &to_wall), 1e-9);
        assert_near(found.arm, least(FLANGE, &to_arm), 1e-7);
    }
}

/// As from a URDF that gives every shape as a mesh.
fn bare() -> Model {
    let mut model = MODEL.clone();
    model.solids.clear();
    model
}

#[test]
fn distances_are_those_of_the_urdfs_shapes() {
    compare(&Envelope::new(&MODEL, &[]), extremes);
}

#[test]
fn a_body_without_a_shape_is_a_ball_and_a_node_has_skin() {
    let node = Node { name: "far out".into(), body: BODIES - 1, point: Point3::new(0.0, -0.1, 0.02), limit: 1.0 };
    compare(&Envelope::new(&bare(), std::slice::from_ref(&node)), |joints, first| {
        let poses = MODEL.forward(joints).0;
        let ball = |body: usize| (poses[body] * Point3::origin(), if body > FLANGE { 0.02 } else { 0.06 });
        (first..BODIES).map(ball).chain([(poses[node.body] * node.point, 0.003)]).collect()
    });
}

#[test]
fn at_zero_the_flange_is_where_the_arms_drawing_puts_it() {
    // 207 mm out and 112 mm up. The flat hand points away from the base, so the flange's ball is nearest to this wall.
    let workspace = Workspace { min: [0.1, -5.0, 0.0], max: [5.0; 3] };
    let clearance = Envelope::new(&bare(), &[]).clearance(&STILL, &workspace);
    assert_near(clearance.wall, 0.207 - 0.06 - 0.1, 1e-6);
    assert_near(clearance.table, 0.112 - 0.06, 1e-6);
}

#[test]
fn a_pose_that_is_no_number_is_never_clear() {
    let envelope = Envelope::new(&MODEL, &[]);
    for (joint, value) in [(0, f64::NAN), (JOINTS - 1, f64::NAN), (3, f64::INFINITY)] {
        let Clearance { table, wall, arm } = envelope.clearance(&with(&START, joint, value), &SETTINGS.workspace);
        assert!(table < 0.0 && wall < 0.0 && arm < 0.0);
    }
}

#[test]
fn closing_means_within_the_margin_and_nearer_than_before() {
    let far = Clearance { table: 1.0, wall: 1.0, arm: 1.0 };
    for obstacle in [Obstacle::Table, Obstacle::Wall, Obstacle::Arm] {
        let at = |metres: f64| match obstacle {
            Obstacle::Table => Clearance { table: metres, ..far },
            Obstacle::Wall => Clearance { wall: metres, ..far },
            Obstacle::Arm => Clearance { arm: metres, ..far },
        };
        assert_eq!(at(-0.5).nearest(), (obstacle, -0.5));
        assert_eq!(at(0.09).closing_on(&far, 0.1), Some((obstacle, 0.09)));
        assert_eq!(at(0.04).closing_on(&at(0.05), 0.1), Some((obstacle, 0.04)));
        for (now, before) in [(0.1, 1.0), (0.05, 0.05), (-0.1, -0.2)] {
            assert_eq!(at(now).closing_on(&at(before), 0.1), None);
        }
    }
}
