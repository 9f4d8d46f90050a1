//! A poor line and failing servos, with an object in the hand.

use std::time::Duration;

use rgbs_core::device::{Phase, Request};
use rgbs_core::{HAND, Time};
use rgbs_leap::table::*;
use rgbs_leap::{Cue, Emulator, Fault, Start};
use rgbs_serial::Emulator as _;

use crate::rig::{Fingers, ROUNDING_RAD, Rig, config, poke};

/// Moves limp fingers at a known rate, so that a sample's value tells when it was true.
fn sweep(rig: &mut Rig, ms: u32) {
    let angle = |time: Time| time.seconds() % 2.0;
    rig.samples.clear();
    for _ in 0..ms / 2 {
        rig.fingers.position = [angle(rig.now + crate::rig::STEP); HAND];
        rig.run(2);
    }
    for sample in &rig.samples {
        assert!(
            sample.value.position.iter().all(|read| (read - angle(sample.time)).abs() < ROUNDING_RAD),
            "{sample:?}"
        );
    }
}

#[test]
fn with_frames_lost_and_corrupt_every_sample_is_true_and_none_is_late() {
    let mut rig = Rig::new(Start::PoweredUp);
    rig.reach(Phase::Observing, 100);
    rig.cue(Cue::Lose { fraction: 0.01, seed: 1 });
    rig.cue(Cue::Corrupt { fraction: 0.01, seed: 1 });
    sweep(&mut rig, 120_000);
    let longest_gap = rig.samples.windows(2).map(|pair| pair[1].time - pair[0].time).max().unwrap();
    println!("{} samples of 12000, longest gap {longest_gap:?}", rig.samples.len());
    assert!(longest_gap <= Duration::from_millis(50) && rig.samples.len() > 11_400);
    assert!(rig.device.monitor.report().bad_frames > 300);
    assert!(rig.warnings().contains("lost or corrupt"));
}

#[test]
fn a_late_answer_keeps_the_time_of_its_own_read() {
    for ms in [4, 10, 16, 30, 80] {
        let mut rig = Rig::new(Start::PoweredUp);
        rig.cue(Cue::Lag { seconds: f64::from(ms) / 1000.0 });
        sweep(&mut rig, 2000);
        assert!(rig.samples.len() > 150, "{} samples with a lag of {ms} ms", rig.samples.len());
        rig.enable();
    }
}

#[test]
fn answers_later_than_the_timeout_never_pass_for_fresh() {
    for ms in [120, 160, 320, 1280] {
        let mut rig = Rig::new(Start::PoweredUp);
        rig.reach(Phase::Observing, 100);
        rig.cue(Cue::Lag { seconds: f64::from(ms) / 1000.0 });
        sweep(&mut rig, 4000);
        assert_eq!((rig.phase(), rig.samples.len()), (Phase::Offline, 0));
        rig.assert_fault("no read of all sixteen is complete within 0.1 s");
    }
}

#[test]
fn a_short_stall_is_ridden_out() {
    let mut rig = Rig::gripping();
    rig.cue(Cue::Stall { seconds: 0.08 });
    rig.run(300);
    assert_eq!(rig.phase(), Phase::Enabled);
}

#[test]
fn after_any_loss_of_the_line_the_grip_stays_and_the_hand_returns_observing() {
    for (cue, words) in [
        (Cue::Vanish, "unplugged"),
        (Cue::Stall { seconds: 10.0 }, "no motor answers at 4000000 baud"),
        (Cue::Fault(Fault::Silent { motor: 0 }), "motor 0 does not answer"),
        (Cue::Fault(Fault::Silent { motor: 11 }), "motor 11 does not answer"),
    ] {
        let mut rig = Rig::gripping();
        let grip = rig.fingers.drives;
        rig.cue(cue);
        rig.reach(Phase::Offline, 112);
        rig.assert_fault(words);
        rig.samples.clear();
        rig.command(0.0);
        rig.device.request(Request::Enable);
        rig.run(2000);
        rig.assert_fault(words);
        assert!(rig.samples.is_empty());
        rig.cue(Cue::Healthy);
        rig.reach(Phase::Observing, 200);
        rig.run(500);
        assert_eq!((rig.phase(), rig.fingers.drives), (Phase::Observing, grip));
    }
}

#[test]
fn an_overload_is_named_and_only_clearing_it_restarts_that_motor() {
    let mut rig = Rig::gripping();
    let grip = rig.fingers.drives;
    rig.cue(Cue::Fault(Fault::Overload { motor: 6 }));
    rig.reach(Phase::Faulted, 20);
    rig.assert_fault("motor 6 has shut down from overload");
    rig.take_writes();
    rig.device.request(Request::Enable);
    rig.run(1000);
    assert_eq!((rig.phase(), rig.take_writes()), (Phase::Faulted, vec![]));
    rig.device.request(Request::Clear);
    rig.reach(Phase::Observing, 400);
    assert_eq!(rig.take_writes(), [usize::MAX]);
    rig.enable();
    assert!((0..HAND).all(|motor| motor == 6 || rig.fingers.drives[motor] == grip[motor]));
    assert_eq!(rig.fingers.torque_limit(6), 0.4);
}

#[test]
fn a_motor_that_restarts_stops_the_hand_and_stays_limp() {
    let mut rig = Rig::gripping();
    rig.cue(Cue::Fault(Fault::Restart { motor: 9 }));
    rig.reach(Phase::Offline, 112);
    rig.assert_fault("motor 9 does not answer");
    rig.run(1000);
    assert_eq!((rig.phase(), rig.fingers.drives[9]), (Phase::Observing, None));
}

#[test]
fn a_motor_that_restarts_unseen_is_found_limp() {
    let config = rgbs_leap::Config { timeout: 1.0, ..config() };
    let mut rig = Rig::with(&config, Emulator::new(&config, Start::Holding), Fingers::new());
    rig.enable();
    rig.cue(Cue::Fault(Fault::Restart { motor: 9 }));
    rig.reach(Phase::Faulted, 250);
    rig.assert_fault("motor 9 has lost its torque");
}

#[test]
fn a_hot_motor_warns_then_stops_the_hand_and_is_eased_to_the_holding_current() {
    let mut rig = Rig::gripping();
    rig.cue(Cue::Fault(Fault::Heat { motor: 2, celsius: 56 }));
    rig.run(200);
    assert!(rig.warnings().contains("motor 2 is at 56 °C") && rig.phase() == Phase::Enabled);
    rig.cue(Cue::Fault(Fault::Heat { motor: 2, celsius: 63 }));
    rig.reach(Phase::Faulted, 20);
    rig.assert_fault("motor 2 is at 63 °C");
    rig.run(1100);
    assert!((rig.fingers.torque_limit(2) - 0.3).abs() < 0.02);
    rig.device.request(Request::Clear);
    rig.run(2000);
    assert_eq!((rig.phase(), rig.fingers.torque_limit(2), rig.fingers.torque_limit(3)), (Phase::Faulted, 0.2, 0.4));
    rig.cue(Cue::Healthy);
    rig.run(20);
    rig.device.request(Request::Clear);
    rig.enable();
    for angle in [0.9, 0.89] {
        rig.command(angle);
        rig.run(250);
    }
    assert_eq!(rig.fingers.torque_limit(2), 0.4);
}

#[test]
fn a_long_stall_is_eased_before_the_servos_let_go_even_while_observing() {
    let mut rig = Rig::gripping();
    rig.device.request(Request::Disable);
    rig.reach(Phase::Faulted, 300_000);
    rig.run(100_000);
    assert!((0..HAND).all(|motor| rig.fingers.torque_limit(motor) == 0.2));
}

#[test]
fn a_sagging_supply_warns() {
    let mut rig = Rig::gripping();
    rig.cue(Cue::Fault(Fault::Supply { volts: 3.3 }));
    rig.run(200);
    assert!(rig.warnings().contains("motor 0 gets 3.3 V"));
    rig.cue(Cue::Healthy);
    rig.run(200);
    assert!(rig.warnings().contains("has had a voltage out of range") && rig.phase() == Phase::Enabled);
}

#[test]
fn an_uncapped_servo_overloads_and_a_tripped_watchdog_locks_the_goal() {
    let (mut emulator, mut fingers) =
        (Emulator::new(&config(), Start::Holding), Fingers { stop: 0.8, ..Fingers::new() });
    for (motor, register, value) in [(0, GOAL_CURRENT, 2000), (0, GOAL_POSITION, ticks(1.5)), (1, WATCHDOG, 5)] {
        poke(&mut emulator, &mut fingers, motor, register, value);
    }
    (0..300).for_each(|step| emulator.step(Time(step * 10_000_000), &[], &mut fingers, &mut |_| {}));
    poke(&mut emulator, &mut fingers, 1, GOAL_POSITION, ticks(0.5));
    assert_eq!(fingers.drives[0], None);
    assert!((fingers.drives[1].unwrap().goal - 0.05).abs() < ROUNDING_RAD);
}

#[test]
fn senseless_cues_do_no_harm() {
    let mut rig = Rig::gripping();
    for cue in [
        r#"{"fault": {"overload": {"motor": 16}}}"#,
        r#"{"lose": {"fraction": -1}}"#,
        r#"{"stall": {"seconds": -1e300}}"#,
        r#""healthy""#,
    ] {
        rig.cue(serde_json::from_str(cue).unwrap());
        rig.run(200);
    }
    assert_eq!(rig.phase(), Phase::Enabled);
    assert!(serde_json::from_str::<Cue>(r#"{"lag": {"seconds": 1, "ms": 1}}"#).is_err());
}
