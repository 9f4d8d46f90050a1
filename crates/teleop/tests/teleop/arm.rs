//! The palm follows the wrist, and stores nothing up where it cannot.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{UnitQuaternion, Vector3};
use rgbs_core::Joints;
use rgbs_kinematics::pose_from;
use rgbs_teleop::{Action, Config};

use crate::bench::{Bench, MODEL, OPEN_ROOM, SETTINGS, START, clearance, furthest};

#[track_caller]
fn assert_near(found: Vector3<f64>, expected: [f64; 3]) {
    assert!((found - Vector3::from(expected)).norm() < 0.001, "{found:?}, expected {expected:?}");
}

fn determinant(joints: &Joints) -> f64 {
    MODEL.arm_jacobian(&MODEL.forward(joints)).determinant()
}

#[test]
fn closing_the_clutch_moves_nothing_wherever_the_wrist_is() {
    let mut bench = Bench::new(&Config::default(), SETTINGS);
    bench.wrist = pose_from([3.0, -2.0, 1.0], [1.0, 2.0, 3.0]);
    bench.reclutch();
    assert!(bench.sweep([0.0; 3], [0.0; 3], 1.0).iter().all(|target| *target == START));
}

#[test]
fn the_palm_moves_and_turns_as_the_wrist_does() {
    let mut bench = Bench::new(&Config::default(), SETTINGS);
    bench.wrist = pose_from([0.2, 0.1, 1.0], [0.5, -0.3, 2.0]);
    bench.reclutch();
    let (before, turn) = (bench.palm(), [0.1, -0.2, 0.4]);
    bench.sweep([0.08, -0.1, 0.05], turn, 1.0);
    assert_near(bench.palm().translation.vector - before.translation.vector, [0.08, -0.1, 0.05]);
    assert!(bench.palm().rotation.angle_to(&(UnitQuaternion::new(Vector3::from(turn)) * before.rotation)) < 0.001);
}

#[test]
fn forward_is_where_the_operator_faces_at_clutching_and_the_scale_applies() {
    // The operator looks along the room's y axis, and at the robot from its front.
    let mut bench = Bench::new(&Config { scale: 0.5, facing: 2.0 * FRAC_PI_2, ..Config::default() }, SETTINGS);
    bench.input.facing = FRAC_PI_2;
    bench.reclutch();
    bench.input.facing = 0.0;
    assert_near(bench.response([0.0, 0.1, 0.04], 1.0), [-0.05, 0.0, 0.02]);
}

#[test]
fn the_hand_slides_along_the_table_and_leaves_it_at_once() {
    let mut bench = Bench::steering();
    let (before, path) = (bench.palm(), bench.sweep([0.0, 0.0, -0.6], [0.0; 3], 3.0));
    assert!(path.iter().all(|target| clearance(target).table > 0.003));
    assert!(clearance(&bench.robot.commanded).table < 0.008);
    assert_near(bench.response([0.05, 0.1, -0.1], 1.0), [0.05, 0.1, 0.0]);
    assert_near(bench.response([0.0, 0.0, 0.01], 0.1), [0.0, 0.0, 0.01]);
    assert!(bench.palm().rotation.angle_to(&before.rotation) < 0.005);
}

#[test]
fn the_hand_slides_along_a_wall_and_leaves_it_at_once() {
    let mut bench = Bench::steering();
    let path = bench.sweep([0.0, -0.8, 0.0], [0.0; 3], 4.0);
    assert!(path.iter().all(|target| clearance(target).wall > 0.003));
    bench.sweep([0.0, -0.01, 0.0], [0.0; 3], 0.5);
    assert!(clearance(&bench.robot.commanded).wall < 0.008);
    assert_near(bench.response([0.03, -0.1, 0.05], 1.0), [0.03, 0.0, 0.05]);
    assert_near(bench.response([0.0, 0.01, 0.0], 0.1), [0.0, 0.01, 0.0]);
}

#[test]
fn at_full_stretch_the_elbow_does_not_flip_and_the_palm_comes_straight_back() {
    let mut bench = Bench::new(&Config::default(), OPEN_ROOM);
    bench.reclutch();
    let path = bench.sweep([1.5, 0.0, 0.0], [0.0; 3], 15.0);
    assert!(path.iter().all(|target| determinant(target) * determinant(&START) > 0.0));
    assert!(bench.palm().translation.x > 0.66, "{}", bench.palm().translation.x);
    assert_near(bench.response([-0.02, 0.0, 0.0], 0.5), [-0.02, 0.0, 0.0]);
}

#[test]
fn turning_through_the_wrist_singularity_does_not_spin_the_forearm() {
    let mut bench = Bench::new(&Config::default(), OPEN_ROOM);
    bench.reclutch();
    let path = bench.sweep([0.0; 3], [0.0, -2.5, 0.01], 5.0);
    assert!(path.iter().all(|target| determinant(target) * determinant(&START) > 0.0));
    assert!(path.iter().all(|target| target[3].abs() < 0.5 && target[5].abs() < 0.5));
    assert!(furthest(&bench.robot.commanded, &START) > 0.5);
    let before = bench.palm();
    bench.sweep([0.0; 3], [0.0, 0.1, 0.0], 0.5);
    assert!((bench.palm().rotation.angle_to(&before.rotation) - 0.1).abs() < 0.005);
}

#[test]
fn a_joint_limit_stores_nothing_up() {
    let mut bench = Bench::steering();
    bench.sweep([0.0; 3], [0.0, 0.0, 9.0], 12.0);
    assert!(bench.robot.commanded[5].abs() > 6.2, "{:?}", bench.robot.commanded);
    let before = bench.palm();
    bench.sweep([0.0; 3], [0.0, 0.0, -0.1], 0.2);
    assert!((bench.palm().rotation.angle_to(&before.rotation) - 0.1).abs() < 0.005);
}

#[test]
fn the_target_stays_near_a_robot_that_does_not_follow() {
    let mut bench = Bench::steering();
    bench.is_stuck = true;
    bench.sweep([0.0, 0.4, 0.0], [0.0; 3], 2.0);
    let Some(Action::Steer { target, .. }) = bench.send() else { panic!("the clutch opened") };
    let ahead = MODEL.forward(&target).base_from(&MODEL.palm).translation.vector - bench.palm().translation.vector;
    assert_near(ahead, [0.0, 0.06, 0.0]);
}
