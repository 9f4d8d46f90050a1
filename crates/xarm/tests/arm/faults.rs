use rgbs_core::device::{Phase, Request};
use rgbs_xarm::codec::register;
use rgbs_xarm::{Cue, Firmware};
use serde_json::json;

use crate::rig::{FIRMWARES, Rig, START, config, gap};

#[test]
fn a_collision_latches_in_words_until_it_is_cleared() {
    for firmware in FIRMWARES {
        let mut rig = Rig::moving(firmware);
        rig.cue(Cue::Fault { code: 31 });
        rig.until(Phase::Faulted, 10);
        rig.assert_fault_says("C31, collision");
        rig.requests.clear();
        rig.request(Request::Enable);
        rig.run(1000);
        assert_eq!((rig.phase(), rig.writes(), rig.arm.snapshot().error), (Phase::Faulted, vec![], 31));

        rig.guard = None;
        rig.request(Request::Clear);
        rig.until(Phase::Observing, 50);
        assert_eq!((rig.report().fault, rig.arm.snapshot().state), (None, 4));
        let stopped_at = rig.body.position;
        rig.enable();
        rig.run(100);
        assert!(rig.phase() == Phase::Enabled && gap(&rig.body.position, &stopped_at) < 1e-6);
    }
}

#[test]
fn an_emergency_stop_gives_no_samples_and_releasing_it_starts_nothing() {
    for firmware in FIRMWARES {
        let mut rig = Rig::moving(firmware);
        rig.cue(Cue::Fault { code: 1 });
        rig.samples.clear();
        rig.until(Phase::Faulted, 10);
        rig.request(Request::Clear);
        rig.run(2000);
        rig.assert_fault_says("emergency stop is pressed; release it");
        rig.cue(Cue::Healthy);
        rig.run(1000);
        assert_eq!((rig.phase(), rig.samples.len()), (Phase::Faulted, 0));

        rig.request(Request::Clear);
        rig.until(Phase::Observing, 50);
        assert!(gap(&rig.samples[0].value, &rig.body.position) < 1e-6 && !rig.arm.snapshot().motors_on);
    }
}

#[test]
fn an_error_from_before_connecting_is_shown_and_left_latched() {
    let mut rig = Rig::new(&config(), Firmware::Current);
    rig.cue(Cue::Fault { code: 12 });
    rig.until(Phase::Faulted, 100);
    rig.assert_fault_says("C12, the servo of joint2 has a fault");
    assert!(rig.warns_of("joint2 reports S23, it is too far from its target"));
    assert_eq!((rig.writes(), rig.samples.len()), (vec![], 0));
}

/// Making the controller ready also clears an error that came after its last reply. Enabling does that twice.
#[test]
fn an_error_at_any_point_of_enabling_is_found_unless_it_crosses_a_request_to_be_ready() {
    for (code, milliseconds) in [1, 31].into_iter().flat_map(|code| (0..220).step_by(2).map(move |ms| (code, ms))) {
        let mut rig = Rig::observing(Firmware::Current);
        rig.request(Request::Enable);
        rig.run(milliseconds);
        rig.cue(Cue::Fault { code });
        rig.requests.clear();
        rig.step();
        if code == 1 || rig.writes() != [(register::SET_STATE, vec![0])] {
            rig.run(100);
            assert_eq!((rig.phase(), rig.arm.snapshot().error), (Phase::Faulted, code), "after {milliseconds} ms");
        }
    }
}

#[test]
fn another_client_changing_the_mode_halts_the_arm() {
    for firmware in FIRMWARES {
        let mut rig = Rig::moving(firmware);
        rig.cue(Cue::TakeOver);
        rig.until(Phase::Faulted, 12);
        rig.assert_fault_says("other clients");
        assert_eq!(rig.arm.snapshot().state, 4);
    }
}

#[test]
fn a_warning_is_shown_and_the_stream_goes_on() {
    let mut rig = Rig::moving(Firmware::Current);
    rig.cue(Cue::Warn { code: 11 });
    rig.run(120);
    assert!(rig.phase() == Phase::Enabled && rig.warns_of("queue is full"));
}

#[test]
fn a_lost_arm_comes_back_observing_and_stopped() {
    let cases = [(Cue::Vanish, 2), (Cue::Stall { seconds: 5.0 }, 254), (Cue::Lose { fraction: 1.0, seed: 0 }, 254)];
    for (firmware, (cue, deadline)) in FIRMWARES.into_iter().flat_map(|f| cases.map(|case| (f, case))) {
        let mut rig = Rig::enabled(firmware);
        rig.run(100);
        rig.cue(cue);
        rig.until(Phase::Offline, deadline + if firmware == Firmware::Older { 4 } else { 0 });
        rig.assert_fault_says("the cable");
        rig.requests.clear();
        rig.request(Request::Enable);
        rig.run(1000);
        rig.cue(Cue::Healthy);
        rig.until(Phase::Observing, 3000);
        rig.run(1000);
        assert_eq!((rig.phase(), rig.arm.snapshot().state), (Phase::Observing, 4));
        assert!(rig.writes().iter().all(|(register, body)| *register == register::CLEAR_WARNING || body == &[4]));
        assert!(rig.warns_of("connection was lost") && gap(&rig.body.position, &START) < 1e-6);
    }
}

#[test]
fn cues_are_read_from_json_and_bad_values_are_harmless() {
    let read = serde_json::from_value::<Cue>;
    assert_eq!(read(json!("vanish")).unwrap(), Cue::Vanish);
    assert_eq!(read(json!({"lose": {"fraction": 0.5}})).unwrap(), Cue::Lose { fraction: 0.5, seed: 0 });
    assert!(read(json!({"stall": {"seconds": 1, "minutes": 1}})).is_err());

    let mut rig = Rig::enabled(Firmware::Current);
    for value in [f64::INFINITY, 1e300, -1.0, f64::NAN] {
        rig.cue(Cue::Stall { seconds: value });
        rig.cue(Cue::Lag { seconds: value });
        rig.cue(Cue::Corrupt { fraction: value, seed: 0 });
        rig.cue(Cue::Fault { code: 0 });
    }
    rig.run(500);
    assert_eq!((rig.phase(), rig.report().bad_frames), (Phase::Enabled, 0));
}
