use std::f64::consts::PI;

use rgbs_core::{JOINTS, MotionLimits, RateLimits};
use rgbs_safety::{Limits, Settings, Tighter, Workspace};

use crate::robot::{MODEL, OPEN, SETTINGS, START, assert_near, guard, limits, with};

/// Why the shipped settings are refused after `change`, if they are.
fn refusal(change: impl FnOnce(&mut Settings)) -> Option<String> {
    let mut settings = SETTINGS;
    change(&mut settings);
    Limits::new(MODEL.lower(), MODEL.upper(), settings).err().map(|error| error.to_string())
}

fn task_refusal(task: Tighter) -> String {
    limits(SETTINGS).tightened(&task).unwrap_err().to_string()
}

#[test]
fn each_value_may_reach_the_hardwares_limit_and_must_be_a_positive_number() {
    type Field = fn(&mut Settings) -> &mut f64;
    let table: [(&str, Field, f64); 9] = [
        ("arm.speed", |s| &mut s.arm.speed, PI),
        ("arm.acceleration", |s| &mut s.arm.acceleration, 20.0),
        ("arm.jerk", |s| &mut s.arm.jerk, 500.0),
        ("hand.speed", |s| &mut s.hand.speed, 8.48),
        ("hand.acceleration", |s| &mut s.hand.acceleration, 200.0),
        ("hand.jerk", |s| &mut s.hand.jerk, 10_000.0),
        ("tool_speed", |s| &mut s.tool_speed, 0.9),
        ("grip", |s| &mut s.grip, 1e9),
        ("arm_lag", |s| &mut s.arm_lag, 0.5),
    ];
    for (key, field, ceiling) in table {
        assert_eq!(refusal(|s| *field(s) = ceiling), None);
        for bad in [ceiling.next_up(), 0.0, -1.0, 1e-320, f64::NAN, f64::INFINITY] {
            let message = format!("`limits.{key}` is {bad}, expected 0.001 to {ceiling:.2}");
            assert_eq!(refusal(|s| *field(s) = bad), Some(message));
        }
    }
}

#[test]
fn a_jerk_that_would_take_over_half_a_second_to_reverse_the_acceleration_is_refused() {
    assert_eq!(refusal(|s| s.arm.jerk = 31.5), None);
    let message = "`limits.arm.jerk` is 31.4, too low for that acceleration; raise it or lower the acceleration";
    assert_eq!(refusal(|s| s.arm.jerk = 31.4).unwrap(), message);
    assert!(refusal(|s| s.hand.jerk = 0.001).unwrap().starts_with("`limits.hand.jerk` is 0.001, too low"));
}

#[test]
fn a_workspace_must_be_a_box_in_metres() {
    assert_eq!(refusal(|s| s.workspace = OPEN), None);
    assert_eq!(
        refusal(|s| s.workspace.max[0] = 750.0).unwrap(),
        "`limits.workspace` runs from [0.15, -0.4, 0.0] to [750.0, 0.5, 0.6], expected metres, `min` below `max`, and \
         within 5 m of the base"
    );
    for axis in 0..3 {
        for (min, max) in [(-5.01, 0.0), (0.0, 5.01), (0.3, 0.3), (0.4, 0.3), (f64::NAN, 1.0), (0.0, f64::NAN)] {
            assert!(refusal(|s| (s.workspace.min[axis], s.workspace.max[axis]) = (min, max)).is_some(), "{min} {max}");
        }
    }
}

#[test]
fn a_joint_needs_a_finite_range() {
    for (lower, upper) in [(1.0, 1.0), (1.0, 0.5), (f64::NAN, 1.0), (f64::NEG_INFINITY, 1.0), (0.0, f64::INFINITY)] {
        let error = Limits::new(with(&MODEL.lower(), 2, lower), with(&MODEL.upper(), 2, upper), SETTINGS).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("joint `joint3` has the range {lower} to {upper}, expected finite limits with the lower one first")
        );
    }
}

#[test]
fn a_task_changes_only_what_it_names() {
    let rig = limits(SETTINGS);
    assert_eq!(rig.tightened(&Tighter::default()).unwrap(), rig);
    let workspace = Workspace { min: [0.2, -0.4, 0.01], max: [0.75, 0.3, 0.6] };
    let (arm_speed, hand_speed, tool_speed, grip) = (Some(0.4), Some(3.0), Some(0.2), Some(1.0));
    let task = rig.tightened(&Tighter { arm_speed, hand_speed, tool_speed, grip, workspace: Some(workspace) }).unwrap();
    let (arm, hand) = (RateLimits { speed: 0.4, ..SETTINGS.arm }, RateLimits { speed: 3.0, ..SETTINGS.hand });
    assert_eq!(*task.settings(), Settings { arm, hand, tool_speed: 0.2, grip: 1.0, workspace, ..SETTINGS });
    assert_eq!(task.motion(), MotionLimits { arm, hand });
    assert_eq!((*task.lower(), *task.upper()), (MODEL.lower(), MODEL.upper()));
}

#[test]
fn a_task_may_not_loosen_a_limit_and_is_told_its_own_key() {
    type Field = fn(&mut Tighter) -> &mut Option<f64>;
    let table: [(&str, Field, f64); 4] = [
        ("arm_speed", |task| &mut task.arm_speed, 0.5),
        ("hand_speed", |task| &mut task.hand_speed, 4.0),
        ("tool_speed", |task| &mut task.tool_speed, 0.25),
        ("grip", |task| &mut task.grip, 4.0),
    ];
    for (key, field, rig) in table {
        let refused = |value: f64| {
            let mut task = Tighter::default();
            *field(&mut task) = Some(value);
            task_refusal(task)
        };
        assert_eq!(refused(4.5), format!("`limits.{key}` is 4.5, but a task may only tighten the rig's {rig}"));
        for bad in [0.0, f64::NAN] {
            assert_eq!(refused(bad), format!("`limits.{key}` is {bad}, expected 0.001 to {rig:.2}"));
        }
    }
    let lower_table = Workspace { min: [0.15, -0.4, -0.001], ..SETTINGS.workspace };
    assert!(task_refusal(Tighter { workspace: Some(lower_table), ..Tighter::default() }).ends_with("within the rig's"));
}

#[test]
fn clamping_moves_only_what_is_out_of_range() {
    let limits = limits(SETTINGS);
    assert_eq!(limits.clamp(&START), START);
    assert_eq!(limits.clamp(&[-9.0; JOINTS]), MODEL.lower());
    assert_eq!(limits.clamp(&[9.0; JOINTS]), MODEL.upper());
}

#[test]
fn the_group_that_needs_more_smoothing_sets_the_lag_and_the_braking_time() {
    // Reversing 8 rad/s² at 200 rad/s³ takes 20 ticks, and the window is the next odd number.
    let table = [(200.0, 1000.0, 21), (195.0, 1000.0, 21), (100.0, 1000.0, 41), (200.0, 400.0, 51)];
    for (arm_jerk, hand_jerk, ticks) in table {
        let mut settings = SETTINGS;
        (settings.arm.jerk, settings.hand.jerk) = (arm_jerk, hand_jerk);
        assert_near(limits(settings).braking_time(), 0.5 / 8.0 + ticks as f64 * 0.004, 1e-12);
        assert_eq!(guard(settings, &START).lag().as_millis(), (ticks - 1) * 2);
    }
}
