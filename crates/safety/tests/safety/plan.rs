use rgbs_core::{ARM, JOINTS, Joints, join, lerp, split};
use rgbs_safety::{Adjusted, Guard, Obstacle, Rejection, Settings, Workspace};

use crate::robot::{FINGER, MODEL, OPEN, SETTINGS, START, assert_near, at_height, guard, shifted, with};

fn open() -> Guard {
    guard(Settings { workspace: OPEN, ..SETTINGS }, &START)
}

#[track_caller]
fn collision<T: std::fmt::Debug>(result: Result<T, Rejection>) -> (Obstacle, usize, f64) {
    match result {
        Err(Rejection::Collision { obstacle, step, clearance }) => (obstacle, step, clearance),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_good_plan_is_left_as_it_is_however_far_it_goes() {
    let plan: Vec<Joints> = (1..=8).map(|step| with(&START, 0, 0.25 * f64::from(step))).collect();
    let mut rows = plan.clone();
    assert_eq!(open().admit(&mut rows, &START), Ok(Adjusted::default()));
    assert_eq!(rows, plan);
}

#[test]
fn an_empty_plan_is_refused() {
    assert_eq!(open().admit(&mut [], &START), Err(Rejection::Empty));
}

#[test]
fn a_value_that_is_no_number_is_found_wherever_it_is() {
    let guard = open();
    for (joint, value) in (0..JOINTS).zip([f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().cycle()) {
        let bad = with(&START, joint, value);
        for (result, step) in [
            (guard.admit(&mut [START, START, bad], &START).map(drop), 2),
            (guard.admit(&mut [START], &bad).map(drop), 0),
            (guard.check_line(&bad, &START), 0),
            (guard.check_line(&START, &bad), 128),
        ] {
            assert_eq!(result.unwrap_err().to_string(), Rejection::NotFinite { joint, step, value }.to_string());
        }
    }
}

#[test]
fn up_to_a_tenth_of_a_radian_out_of_range_is_clamped_and_more_is_refused() {
    for (end, outwards) in [(MODEL.lower()[FINGER], -1.0), (MODEL.upper()[FINGER], 1.0)] {
        let out = |by: f64| with(&START, FINGER, end + outwards * by);
        let mut rows = [out(0.0), out(0.099), out(0.01)];
        assert_eq!(open().admit(&mut rows, &START), Ok(Adjusted { clamped: 2, lifted: 0 }));
        assert_eq!(rows, [out(0.0); 3]);
        let refusal = Rejection::OutOfRange { joint: FINGER, step: 1, value: out(0.101)[FINGER] };
        assert_eq!(open().admit(&mut [START, out(0.101)], &START), Err(refusal));
    }
}

#[test]
fn exactly_a_tenth_of_a_radian_out_of_range_is_still_clamped() {
    let mut guard = open();
    assert!(guard.set_limits(rgbs_safety::testing::limits(-2.0, 0.0, guard.limits().motion())));
    let from = guard.limits().clamp(&START);
    assert_eq!(guard.admit(&mut [with(&from, FINGER, 0.1)], &from), Ok(Adjusted { clamped: 1, lifted: 0 }));
}

#[test]
fn the_arm_may_not_jump_but_a_finger_may() {
    let admit = |joint: usize, first: f64, second: f64| {
        open().admit(&mut [with(&START, joint, first), with(&START, joint, second)], &START).map(drop)
    };
    assert_eq!(admit(0, 0.3, 0.0), Ok(()));
    assert_eq!(admit(0, 0.301, 0.3), Err(Rejection::Jump { joint: 0, step: 0, size: 0.301 }));
    assert_eq!(admit(ARM - 1, 0.25, -0.25), Err(Rejection::Jump { joint: ARM - 1, step: 1, size: 0.5 }));
    assert_eq!(admit(ARM, 1.0, -1.0), Ok(()));
}

#[test]
fn rows_up_to_20_mm_under_the_table_are_lifted_straight_up_and_deeper_ones_refused() {
    let (guard, from) = (guard(SETTINGS, &START), at_height(0.01));
    let mut rows = [0.0031, 0.0029, -0.005, -0.0199].map(at_height);
    assert_eq!(guard.admit(&mut rows, &from), Ok(Adjusted { clamped: 0, lifted: 3 }));
    assert_eq!(rows[0], at_height(0.0031));
    for row in &rows[1..] {
        assert_near(guard.clearance(row).table, 0.003, 2e-5);
        row.iter().zip(at_height(0.003)).for_each(|(found, expected)| assert_near(*found, expected, 2e-4));
    }
    let (obstacle, step, clearance) = collision(guard.admit(&mut [from, at_height(-0.0201)], &from));
    assert_eq!((obstacle, step), (Obstacle::Table, 1));
    assert_near(clearance, -0.0201, 2e-5);
}

#[test]
fn a_plan_may_lead_out_of_a_wall_but_not_far_into_one() {
    let edge = 5.0 - open().clearance(&START).wall;
    let guard = guard(Settings { workspace: Workspace { max: [edge, 5.0, 5.0], ..OPEN }, ..SETTINGS }, &START);
    let beyond = |metres: f64| shifted(&START, [metres, 0.0, 0.0]);
    assert_eq!(guard.admit(&mut [beyond(0.019)], &START), Ok(Adjusted::default()));
    assert_eq!(collision(guard.admit(&mut [beyond(0.021)], &START)).0, Obstacle::Wall);
    assert_eq!(guard.admit(&mut [beyond(0.04), beyond(0.03)], &beyond(0.05)), Ok(Adjusted::default()));
    assert_eq!(collision(guard.admit(&mut [beyond(0.051)], &beyond(0.05))).0, Obstacle::Wall);
}

#[test]
fn a_plan_that_folds_the_hand_into_the_arm_is_refused() {
    let folded = join(&[0.0, -0.6, -0.5, 0.0, 2.6, 0.0], &split(&START).1);
    let mut rows: Vec<Joints> = (1..=16).map(|step| lerp(&START, &folded, f64::from(step) / 16.0)).collect();
    assert_eq!(collision(open().admit(&mut rows, &START)).0, Obstacle::Arm);
}

#[test]
fn a_line_is_checked_between_its_ends() {
    // Swinging about the base, the hand is furthest out in the middle.
    let edge = 5.0 - open().clearance(&START).wall - 0.01;
    let walled = guard(Settings { workspace: Workspace { max: [edge, 5.0, 5.0], ..OPEN }, ..SETTINGS }, &START);
    let [from, to] = [-1.0, 1.0].map(|angle| with(&START, 0, angle));
    assert_eq!(open().check_line(&from, &to), Ok(()));
    assert!(walled.clearance(&from).wall > 0.1 && walled.clearance(&to).wall > 0.1);
    let (obstacle, step, clearance) = collision(walled.check_line(&from, &to));
    let at = |step: usize| walled.clearance(&with(&START, 0, step as f64 / 64.0 - 1.0)).wall;
    assert!(obstacle == Obstacle::Wall && at(step - 1) >= 0.003 && at(step) < 0.003);
    assert_near(clearance, at(step), 1e-9);
}

#[test]
fn a_line_may_leave_the_table_but_not_end_within_its_margin() {
    let guard = guard(SETTINGS, &START);
    assert_eq!(guard.check_line(&at_height(-0.01), &START), Ok(()));
    assert_eq!(guard.check_line(&at_height(0.05), &at_height(0.0031)), Ok(()));
    let (obstacle, step, _) = collision(guard.check_line(&at_height(0.05), &at_height(0.0029)));
    assert_eq!((obstacle, step), (Obstacle::Table, 128));
}

/// Where four seconds of an operator's steering end.
fn steered(guard: &Guard, from: &Joints, target: &Joints) -> Joints {
    (0..1000).fold(*from, |here, _| guard.approach(&here, target, 0.05))
}

#[test]
fn an_operators_target_is_approached_by_the_share_that_is_asked() {
    let next = open().approach(&START, &with(&START, 0, 0.001), 0.25);
    next.iter().zip(with(&START, 0, 0.00025)).for_each(|(found, expected)| assert_near(*found, expected, 1e-12));
}

#[test]
fn steered_into_the_table_the_hand_slides_along_it() {
    let (guard, from) = (guard(SETTINGS, &START), at_height(0.01));
    let end = steered(&guard, &from, &shifted(&from, [0.0, 0.03, -0.05]));
    let across = |joints: &Joints| MODEL.forward(joints).base_from(&MODEL.palm).translation.y;
    assert_near(guard.clearance(&end).table, 0.003, 1e-4);
    assert_near(across(&end) - across(&from), 0.03, 1e-3);
}

#[test]
fn steered_into_a_wall_the_arm_waits_half_a_margin_from_it_while_the_fingers_go_on() {
    let guard = guard(SETTINGS, &START);
    let end = steered(&guard, &START, &with(&shifted(&START, [0.0, -0.4, 0.0]), FINGER, 0.9));
    // A tick moves the hand by a millimetre at most.
    assert_near(guard.clearance(&end).wall, 0.002, 0.0005);
    assert_near(end[FINGER], 0.9, 1e-6);
}
