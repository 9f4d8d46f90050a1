//! Connecting, enabling and leaving.

use std::time::Duration;

use rgbs_core::HAND;
use rgbs_core::device::{Phase, Request};
use rgbs_leap::table::*;
use rgbs_leap::{Config, Cue, Emulator, Fault, Model, Start};
use serde_json::json;

use crate::rig::{Fingers, ROUNDING_RAD, Rig, config, poke};

/// A hand that another program has written to.
fn left_with(start: Start, stop: f64, writes: &[(u8, Register, i32)]) -> Rig {
    let (mut emulator, mut fingers) = (Emulator::new(&config(), start), Fingers { stop, ..Fingers::new() });
    writes.iter().for_each(|&(motor, register, value)| poke(&mut emulator, &mut fingers, motor, register, value));
    Rig::with(&config(), emulator, fingers)
}

#[test]
fn connecting_only_reads_and_samples_at_the_rate() {
    let mut rig = Rig::new(Start::PoweredUp);
    rig.reach(Phase::Observing, 50);
    rig.command(1.0);
    rig.run(1000);
    assert_eq!((rig.take_writes(), rig.fingers.drives), (vec![], [None; HAND]));
    assert!(rig.samples.windows(2).all(|pair| pair[1].time - pair[0].time == Duration::from_millis(10)));
    let sample = rig.samples.last().unwrap().value;
    assert_eq!(sample.goal, sample.position);
    assert!(sample.position.iter().zip(rig.fingers.position).all(|(read, truth)| (read - truth).abs() < ROUNDING_RAD));
    let report = rig.device.monitor.report();
    assert_eq!(report.identity, "LEAP Hand, 16 x XC330-M288, firmware 52, fast sync read");
    assert_eq!((report.fault, report.warnings, report.bad_frames), (None, vec![], 0));
}

#[test]
fn a_limp_hand_is_enabled_without_a_jump_and_never_uncapped_even_on_a_poor_line() {
    for seed in 0..40 {
        let mut rig = Rig::new(Start::PoweredUp);
        rig.cue(Cue::Lose { fraction: 0.03, seed });
        rig.cue(Cue::Corrupt { fraction: 0.03, seed });
        rig.reach(Phase::Observing, 2000);
        // The fingers have drooped since power-up, so the goals in the servos are wrong.
        let drooped = rig.fingers.position.map(|angle| angle + 0.5);
        rig.fingers.position = drooped;
        rig.command(-0.5);
        rig.device.request(Request::Enable);
        for _ in 0..500 {
            rig.run(2);
            for (motor, drooped) in drooped.iter().enumerate() {
                assert!((rig.fingers.position[motor] - drooped).abs() < ROUNDING_RAD, "seed {seed}");
                assert!([0.0, 0.4].contains(&rig.fingers.torque_limit(motor)), "seed {seed}");
            }
        }
        assert_eq!(rig.phase(), Phase::Enabled, "seed {seed}");
        assert!(rig.fingers.drives.iter().all(Option::is_some));
    }
}

#[test]
fn a_holding_hand_is_ready_within_a_tenth_of_a_second_and_follows() {
    let mut rig = Rig::new(Start::Holding);
    rig.enable();
    assert!(rig.now.seconds() <= 0.1, "{:?}", rig.now);
    rig.command(0.9);
    rig.run(10);
    let sample = rig.samples.last().unwrap().value;
    assert!(sample.goal.iter().chain(&rig.fingers.position).all(|angle| (angle - 0.9).abs() < ROUNDING_RAD));
}

#[test]
fn a_grip_that_is_found_is_adopted_and_keeps_its_higher_gains() {
    let mut rig = left_with(Start::Holding, 0.8, &[(3, P_GAIN, 800), (3, GOAL_POSITION, ticks(1.2))]);
    rig.enable();
    rig.run(200);
    let sample = rig.samples.last().unwrap().value;
    assert!((sample.goal[3] - 1.2).abs() < ROUNDING_RAD && (sample.position[3] - 0.8).abs() < ROUNDING_RAD);
    assert_eq!(rig.take_writes(), [GOAL_CURRENT.address]);
    assert!(rig.warnings().contains("motor 3 keeps its higher gains"));
    // It would squeeze if it got its full current back before it is told to move.
    assert_eq!(rig.fingers.torque_limit(3), 0.2);
    for angle in [1.2, 1.19] {
        rig.command(angle);
        rig.run(120);
    }
    assert_eq!(rig.fingers.torque_limit(3), 0.4);
}

#[test]
fn a_tripped_watchdog_is_cleared_at_enable() {
    let mut rig = left_with(Start::Holding, 9.0, &[(5, WATCHDOG, 1)]);
    rig.cue(Cue::Vanish);
    rig.run(100);
    rig.cue(Cue::Healthy);
    rig.enable();
    rig.command(1.0);
    rig.run(20);
    assert!((rig.fingers.position[5] - 1.0).abs() < ROUNDING_RAD);
}

#[test]
fn disabling_keeps_the_grip_and_leaving_keeps_it_with_the_holding_current() {
    let mut rig = Rig::gripping();
    let grip = rig.fingers.drives;
    rig.device.request(Request::Disable);
    rig.reach(Phase::Observing, 2);
    rig.command(0.0);
    rig.run(100);
    rig.enable();
    rig.run(100);
    assert_eq!(rig.fingers.drives, grip);
    rig.abandon();
    rig.run(10);
    for (motor, grip) in grip.iter().enumerate() {
        assert_eq!(
            (rig.fingers.drives[motor].unwrap().goal, rig.fingers.torque_limit(motor)),
            (grip.unwrap().goal, 0.2)
        );
    }
}

#[test]
fn leaving_at_any_moment_of_enabling_leaves_no_more_than_the_holding_current() {
    for start in [Start::PoweredUp, Start::Holding] {
        for ms in (2..200).step_by(2) {
            let mut rig = Rig::new(start);
            rig.reach(Phase::Observing, 100);
            rig.device.request(Request::Enable);
            rig.run(ms);
            rig.abandon();
            rig.run(10);
            assert!((0..HAND).all(|motor| rig.fingers.torque_limit(motor) <= 0.2), "{start:?} after {ms} ms");
        }
    }
}

#[test]
fn motors_that_would_give_wrong_angles_keep_the_hand_offline() {
    for (mut rig, words) in [
        (left_with(Start::PoweredUp, 9.0, &[(2, DRIVE_MODE, 1)]), "motor 2 has the Drive Mode 1, expected 0"),
        (left_with(Start::PoweredUp, 9.0, &[(9, HOMING_OFFSET, -1024)]), "motor 9 has the Homing Offset -1024"),
        (left_with(Start::PoweredUp, 9.0, &[(4, SECONDARY_ID, 5)]), "motor 4 has the Secondary ID 5"),
        (left_with(Start::PoweredUp, 9.0, &[(1, CURRENT_LIMIT, 100)]), "motor 1 has the Current Limit 100"),
        (left_with(Start::PoweredUp, 9.0, &[(7, ID, 20), (12, ID, 21)]), "motors [7, 12] do not answer"),
        (
            Rig::with(&config(), Emulator::new(&Config::new("hand", Model::Lite), Start::PoweredUp), Fingers::new()),
            "motor 0 is of model 1200, expected 1240 (XC330-M288); correct the hand's `model`",
        ),
    ] {
        rig.device.request(Request::Enable);
        rig.run(2500);
        rig.assert_fault(words);
        assert_eq!((rig.phase(), rig.samples.len(), rig.take_writes()), (Phase::Offline, 0, vec![]));
    }
}

#[test]
fn enabling_is_refused_for_a_wrong_horn_or_an_uncapped_grip() {
    let mut wrong_horn = Rig::new(Start::PoweredUp);
    wrong_horn.fingers.position[13] = -1.57;
    let uncapped = left_with(Start::PoweredUp, 9.0, &[(6, TORQUE, 1)]);
    for (mut rig, words) in [
        (wrong_horn, "motor 13 is at or aims for -1.57 rad"),
        (uncapped, "motor 6 has its torque on in operating mode 3"),
    ] {
        rig.reach(Phase::Observing, 100);
        rig.device.request(Request::Enable);
        rig.reach(Phase::Faulted, 100);
        rig.assert_fault(words);
        assert!(rig.take_writes().is_empty());
    }
}

#[test]
fn a_finger_that_keeps_moving_never_gets_torque() {
    let mut rig = Rig::new(Start::PoweredUp);
    rig.reach(Phase::Observing, 100);
    rig.device.request(Request::Enable);
    for step in 0..1600 {
        rig.fingers.position[2] = 0.003 * f64::from(step % 500);
        rig.run(2);
    }
    rig.assert_fault("motor 2 reads");
    assert_eq!((rig.phase(), rig.fingers.drives), (Phase::Faulted, [None; HAND]));
}

#[test]
fn old_firmware_and_the_lite_hand_work() {
    let lite = Config::new("hand", Model::Lite);
    let mut rig = Rig::with(&lite, Emulator::new(&lite, Start::PoweredUp), Fingers::new());
    rig.cue(Cue::Fault(Fault::Firmware { version: 45 }));
    rig.enable();
    assert_eq!(rig.device.monitor.report().identity, "LEAP Hand, 16 x XL330-M288, firmware 45, plain sync read");
    assert_eq!(rig.fingers.torque_limit(0), 0.24);
}

#[test]
fn settings_have_defaults_and_bad_ones_are_named() {
    let read = |value| serde_json::from_value::<Config>(value).map_err(|error| error.to_string());
    assert_eq!(read(json!({"port": "hand", "model": "full"})), Ok(config()));
    assert!(read(json!({"port": "hand"})).unwrap_err().contains("`model`"));
    assert!(read(json!({"port": "hand", "model": "full", "current": 1})).unwrap_err().contains("`current`"));
    for (key, value, words) in [
        ("current_ma", json!(500), "`current_ma` is 500, expected 1 to 350"),
        ("holding_current_ma", json!(301), "`holding_current_ma` is 301, expected 1 to 300"),
        ("gains", json!({"p": 0}), "`gains.p` is 0"),
        ("rate_hz", json!(0), "`rate_hz` is 0"),
        ("baud", json!(57600), "`baud` is 57600"),
        ("port", json!(""), "`port` is empty"),
    ] {
        let mut table = json!({"port": "hand", "model": "lite"});
        table[key] = value;
        let error = read(table).unwrap().check().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
