//! The guard does what is asked, as soon and as closely as its limits allow.

use rgbs_core::{ARM, JOINTS, Joints, RateLimits, TICK, join, lerp, split};
use rgbs_kinematics::FLANGE;
use rgbs_safety::{DT, Guard, Settings, Workspace, testing};

use crate::robot::{
    FINGER, MODEL, OPEN, SETTINGS, START, STILL, assert_near, at_height, extremes, guard, limits, shifted, with,
};

/// For a robot that takes up no room, with a range of ±2 rad.
fn bodiless(start: &Joints) -> Guard {
    testing::guard(testing::limits(-2.0, 2.0, limits(SETTINGS).motion()), start)
}

fn head_for(guard: &mut Guard, target: &Joints, ticks: usize) -> Vec<Joints> {
    (0..ticks).map(|_| *guard.follow(target, &STILL).joints()).collect()
}

fn ticks_to_rest(guard: &mut Guard) -> usize {
    (1..500).find(|_| (guard.brake(), guard.is_at_rest()).1).expect("it never came to rest")
}

/// Every joint is on its way, at full speed.
fn moving() -> Guard {
    let mut guard = bodiless(&STILL);
    head_for(&mut guard, &[2.0; JOINTS], 50);
    guard
}

/// The fastest that any point of the hand moves, and sinks, in one tick.
fn hand_speeds(from: &Joints, to: &Joints) -> (f64, f64) {
    let steps = extremes(from, FLANGE).into_iter().zip(extremes(to, FLANGE)).map(|(from, to)| (to.0 - from.0) / DT);
    steps.fold((0.0, 0.0), |(speed, sinking), step| (step.norm().max(speed), (-step.z).max(sinking)))
}

#[test]
fn a_robot_at_rest_gets_the_same_bits_every_tick() {
    let mut guard = guard(SETTINGS, &START);
    for _ in 0..30 {
        for command in [guard.brake(), guard.follow(&START, &STILL), guard.follow_with_hand(&START, &STILL)] {
            assert_eq!((*command.joints(), join(&command.arm(), &command.hand())), (START, START));
        }
        assert!(guard.is_at_rest());
    }
}

#[test]
fn while_only_the_arm_brakes_the_hand_keeps_its_speed_limit_and_stops_for_nonsense() {
    for (wanted, expected) in [(-0.5, -0.5), (-1e9, -SETTINGS.hand.speed), (1e9, SETTINGS.hand.speed), (f64::NAN, 0.0)]
    {
        let mut guard = bodiless(&STILL);
        let sent: Vec<_> = (0..70).map(|_| *guard.brake_arm(&[wanted; JOINTS]).joints()).collect();
        assert_near((sent[69][FINGER] - sent[68][FINGER]) / DT, expected, 1e-9);
        assert_eq!(sent[69][..ARM], STILL[..ARM]);
    }
}

#[test]
fn a_step_is_reached_in_about_the_least_time_and_without_overshoot() {
    for (joint, size) in [(0, 0.3), (0, -0.3), (FINGER, 1.5), (FINGER, -1.5)] {
        let mut guard = bodiless(&STILL);
        let rates = *guard.limits().motion().of(joint);
        let least = (f64::abs(size) / rates.speed + rates.speed / rates.acceleration) / DT;
        let commands = head_for(&mut guard, &with(&STILL, joint, size), 400);
        let arrived = commands.iter().position(|command| (command[joint] - size).abs() < 1e-3).unwrap();
        assert!((least..least + 30.0).contains(&(arrived as f64)), "{arrived} ticks, {least} at least");
        assert!(commands.iter().all(|command| command[joint] / size <= 1.0 + 1e-12));
        assert_near(commands[399][joint], size, 1e-12);
    }
}

#[test]
fn a_small_error_decays_at_40_per_second() {
    let mut guard = bodiless(&STILL);
    head_for(&mut guard, &[1e-4; JOINTS], 5);
    guard.position().iter().for_each(|at| assert_near(1e-4 - at, 1e-4 * (1.0 - 40.0 * DT).powi(5), 1e-12));
}

#[test]
fn a_moving_target_is_followed_exactly_with_the_stated_lag() {
    let (mut guard, velocity) = (bodiless(&STILL), join(&[-0.3; ARM], &[1.0; JOINTS - ARM]));
    let at = |tick: f64| lerp(&STILL, &velocity, tick * DT);
    for tick in 1..=200 {
        guard.follow(&at(f64::from(tick)), &velocity);
    }
    let lagged = at(200.0 - guard.lag().div_duration_f64(TICK));
    for (j, lagged) in lagged.into_iter().enumerate() {
        assert_near(guard.position()[j], at(200.0)[j], 1e-9);
        assert_near(guard.command().joints()[j], lagged, 1e-9);
    }
}

#[test]
fn a_joint_reaches_the_end_of_its_range_and_no_further() {
    for end in [-2.0, 2.0] {
        let mut guard = bodiless(&[0.9 * end; JOINTS]);
        for _ in 0..135 {
            assert!(guard.follow(&[end; JOINTS], &[end; JOINTS]).joints().iter().all(|at| at.abs() <= 2.0 + 1e-12));
        }
        guard.position().iter().for_each(|at| assert_near(*at, end, 1e-3));
    }
}

#[test]
fn braking_takes_the_stated_time_and_keeps_the_arm_on_its_line() {
    let (mut guard, velocity) = (bodiless(&STILL), join(&[0.5, -0.25, 0.1, 0.0, 0.0, 0.0], &[0.0; JOINTS - ARM]));
    for tick in 1..=300 {
        guard.follow(&lerp(&STILL, &velocity, f64::from(tick) * DT), &velocity);
    }
    let from = *guard.position();
    assert_near(ticks_to_rest(&mut guard) as f64 * DT, guard.limits().braking_time(), 2.0 * DT);
    // Half the speed for the time that it takes to lose it, less half a tick.
    (0..JOINTS).for_each(|j| assert_near(guard.position()[j] - from[j], velocity[j] * (0.5 / 8.0 - DT) / 2.0, 2e-5));
    assert_eq!(guard.command().joints(), guard.position());
}

#[test]
fn a_target_or_velocity_that_is_no_number_brakes_everything() {
    let target = [2.0; JOINTS];
    for (joint, value) in [(0, f64::NAN), (JOINTS - 1, f64::NAN), (2, f64::INFINITY), (FINGER, f64::NEG_INFINITY)] {
        let mut guards = [(); 4].map(|()| moving());
        for _ in 0..50 {
            let braked = guards[0].brake();
            assert_eq!(guards[1].follow(&with(&target, joint, value), &STILL), braked);
            assert_eq!(guards[2].follow(&target, &with(&STILL, joint, value)), braked);
            assert_eq!(guards[3].follow_with_hand(&with(&target, joint, value), &STILL), braked);
        }
    }
}

#[test]
fn the_hand_can_follow_while_the_arm_brakes() {
    let [mut braking, mut following, mut both] = [(); 3].map(|()| moving());
    for _ in 0..50 {
        let command = both.follow_with_hand(&[-1.0; JOINTS], &STILL);
        assert_eq!(command.arm(), braking.brake().arm());
        assert_eq!(command.hand(), following.follow(&[-1.0; JOINTS], &STILL).hand());
    }
}

#[test]
fn seating_stops_only_the_joints_that_it_names_and_refuses_what_is_no_number() {
    let (mut guard, mut untouched) = (moving(), moving());
    assert!(!guard.seat(0..ARM, &with(&START, ARM - 1, f64::NAN)));
    assert_eq!(guard.brake(), untouched.brake());
    assert!(guard.seat(0..ARM, &with(&START, ARM, f64::NAN)));
    for _ in 0..30 {
        assert_eq!(*guard.brake().joints(), join(&split(&START).0, &untouched.brake().hand()));
    }
}

#[test]
fn a_joint_seated_out_of_range_only_moves_back_and_does_not_jump() {
    for out in [-2.1, 2.1] {
        let mut guard = bodiless(&[out; JOINTS]);
        assert_eq!(*guard.brake().joints(), [out; JOINTS]);
        let commands = head_for(&mut guard, &[2.0 * out; JOINTS], 200);
        assert_near(commands[0][0], out, 1e-5);
        assert!(commands.as_flattened().iter().all(|at| at.abs() <= 2.1));
        commands[199].iter().for_each(|at| assert_near(at.abs(), 2.0, 1e-6));
    }
}

#[test]
fn limits_change_only_at_rest() {
    let smoother = limits(Settings { arm: RateLimits { jerk: 100.0, ..SETTINGS.arm }, ..SETTINGS });
    let mut guard = moving();
    let before = *guard.limits();
    for _ in 0..ticks_to_rest(&mut guard.clone()) {
        assert!(!guard.set_limits(smoother) && *guard.limits() == before);
        guard.brake();
    }
    let rest = guard.command();
    assert!(guard.set_limits(smoother));
    assert_eq!((*guard.limits(), guard.lag(), guard.brake()), (smoother, TICK * 20, rest));
}

#[test]
fn a_step_is_paced_by_whichever_speed_limit_binds() {
    let guard = guard(Settings { workspace: OPEN, tool_speed: 0.1, ..SETTINGS }, &START);
    let pace = |joint: usize, speed: f64| guard.pace(&START, &with(&START, joint, START[joint] + speed * DT));
    assert_eq!((pace(0, 0.0), pace(5, 0.4), pace(FINGER, 3.9)), (1.0, 1.0, 1.0));
    assert_near(pace(5, -1.0), 0.5, 1e-9);
    assert_near(pace(FINGER, 16.0), 0.25, 1e-9);
    assert_near(pace(0, 0.5), 0.1 / hand_speeds(&START, &with(&START, 0, 0.5 * DT)).0, 1e-9);
    assert_eq!((pace(0, f64::NAN), guard.pace(&with(&START, FINGER, f64::NAN), &START)), (0.0, 0.0));
}

#[test]
fn a_descent_is_paced_to_reach_the_landing_speed_70_mm_up() {
    let quick = RateLimits { speed: 3.0, acceleration: 20.0, jerk: 500.0 };
    let mut settings = Settings { arm: quick, tool_speed: 0.9, ..SETTINGS };
    settings.workspace.min[2] = 0.03;
    let allowed = |settings: Settings, height: f64, speed: f64| {
        let from = at_height(0.03 + height);
        speed * guard(settings, &from).pace(&from, &shifted(&from, [0.0, 0.0, -speed * DT]))
    };
    assert_near(allowed(settings, 0.01, 0.5), 0.1, 1e-3);
    assert_near(allowed(settings, 0.07, 0.5), 0.1, 1e-3);
    assert_near(allowed(settings, 0.12, 0.5), 0.3, 3e-3);
    assert_eq!(allowed(settings, 0.01, -0.5), -0.5);

    // At 1 rad/s², the hand slows down at as many m/s² as the fastest joint's radian lowers it by metres.
    settings.arm.acceleration = 1.0;
    let (from, to) = (at_height(0.15), at_height(0.148));
    let lever = 0.002 / (0..ARM).map(|j| (to[j] - from[j]).abs()).fold(0.0, f64::max);
    assert_near(allowed(settings, 0.12, 0.5), (0.01 + 2.0 * lever * 0.05).sqrt(), 3e-3);
}

#[test]
fn a_low_tool_speed_slows_the_arm_evenly_and_does_not_stall_it() {
    for tool_speed in [0.005, 0.1] {
        let mut guard = guard(Settings { tool_speed, ..SETTINGS }, &START);
        let commands = head_for(&mut guard, &shifted(&START, [0.1, 0.0, 0.0]), 80);
        commands[50..].windows(2).for_each(|q| assert_near(hand_speeds(&q[0], &q[1]).0 / tool_speed, 1.0, 0.01));
    }
}

#[test]
fn the_arm_comes_right_up_to_the_margin_and_can_leave_it() {
    for acceleration in [1.0, 8.0] {
        let mut settings = SETTINGS;
        settings.arm.acceleration = acceleration;
        let mut guard = guard(settings, &at_height(0.03));
        let commands = head_for(&mut guard, &at_height(-0.1), 200);
        assert!(commands.iter().all(|command| guard.clearance(command).table > 0.00299));
        assert_near(guard.clearance(&commands[199]).table, 0.003, 5e-4);
        let commands = head_for(&mut guard, &START, 100);
        assert!(guard.clearance(&commands[99]).table > 0.01);
    }
}

#[test]
fn the_margin_is_kept_wherever_in_a_tick_braking_falls_due() {
    for step in 0..10 {
        let mut guard = guard(SETTINGS, &at_height(0.01 + 4e-5 * f64::from(step)));
        let target = at_height(-0.1);
        for _ in 0..120 {
            guard.follow(&target, &STILL);
            assert!(guard.clearance(guard.position()).table > 0.003 - 1e-9);
        }
        assert_near(guard.clearance(guard.position()).table, 0.003, 5e-4);
    }
}

#[test]
fn an_arm_seated_in_the_table_goes_up_but_not_down_and_its_fingers_are_free() {
    let sunk = at_height(-0.01);
    let mut guard = guard(SETTINGS, &sunk);
    let last = head_for(&mut guard, &with(&at_height(-0.05), FINGER + 8, 0.0), 100)[99];
    assert_eq!(split(&last).0, split(&sunk).0);
    assert_near(last[FINGER + 8], 0.0, 1e-3);
    let last = head_for(&mut guard, &START, 100)[99];
    assert!(guard.clearance(&last).table > 0.01);
}

#[test]
fn the_arm_stops_for_where_moving_fingers_will_stop() {
    // The flat hand curls until its fingertips are in the table.
    let sluggish = RateLimits { speed: 4.0, acceleration: 10.0, jerk: 500.0 };
    let target = at_height(-0.005);
    let start = join(&split(&target).0, &split(&STILL).1);
    let mut guard = guard(Settings { hand: sluggish, ..SETTINGS }, &start);
    for tick in 0..200 {
        // The arm is asked to sink a little on every tick, and goes exactly when a stop from there would be clear.
        let down = join(&split(&shifted(guard.position(), [0.0, 0.0, -1e-4])).0, &split(&target).1);
        let mut braking = guard.clone();
        let went = guard.follow(&down, &STILL) != braking.follow_with_hand(&down, &STILL);
        let mut stopped = guard.clone();
        ticks_to_rest(&mut stopped);
        let height = guard.clearance(stopped.position()).table;
        assert!(if went { height > 0.003 - 1e-9 } else { height < 0.0031 }, "tick {tick}: {height}");
    }
    assert!(guard.clearance(guard.position()).table < 0.003);
}

#[test]
fn a_long_braking_path_does_not_cut_through_a_wall_to_end_beyond_it() {
    // Swinging about the base, the hand would graze the wall on the way. Stopping from full speed takes 0.56 rad.
    let reach =
        |angle: f64| extremes(&with(&START, 0, angle), FLANGE).iter().map(|(at, r)| at.x + r).fold(0.0, f64::max);
    let furthest = (-30..30).map(|step| reach(0.01 * f64::from(step))).fold(0.0, f64::max);
    let workspace = Workspace { max: [furthest - 0.001, 5.0, 5.0], ..OPEN };
    let arm = RateLimits { speed: 1.5, acceleration: 2.0, jerk: 200.0 };
    let mut guard = guard(Settings { arm, tool_speed: 0.9, workspace, ..SETTINGS }, &with(&START, 0, -1.5));
    let commands = head_for(&mut guard, &with(&START, 0, MODEL.upper()[0]), 500);
    assert!(commands.iter().all(|command| guard.clearance(command).wall > 0.0029));
    assert_near(guard.clearance(&commands[499]).wall, 0.003, 1e-4);
}
