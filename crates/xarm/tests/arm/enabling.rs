use std::time::Duration;

use rgbs_core::Time;
use rgbs_core::device::{Phase, Request};
use rgbs_xarm::codec::{Identity, register};
use rgbs_xarm::{Config, Cue, Firmware};
use serde_json::json;

use crate::rig::{FIRMWARES, Rig, START, config, gap};

#[test]
fn connecting_only_reads() {
    let mut rig = Rig::observing(Firmware::Current);
    rig.guard_at([0.5; 6]);
    rig.run(1000);
    assert_eq!(rig.writes(), []);
    assert_eq!((rig.body.position, rig.arm.snapshot().motors_on), (START, false));
    assert!(gap(&rig.samples[0].value, &START) < 1e-6);
    assert_eq!(rig.report().identity, "xArm6 XI1305, firmware 2.5.0, joints streamed, factory calibration");
}

#[test]
fn factory_origins_are_there_by_the_time_it_observes() {
    let rig = Rig::observing(Firmware::Current);
    let third = rig.origins.get().unwrap()[2];
    assert!((third.xyz[0] - 0.0535).abs() < 1e-7 && (third.xyz[1] + 0.2845).abs() < 1e-7, "{third:?}");
}

#[test]
fn older_firmware_is_polled_and_left_without_a_warning() {
    let mut rig = Rig::observing(Firmware::Older);
    rig.samples.clear();
    rig.run(1000);
    assert_eq!((rig.samples.len(), rig.origins.get()), (100, None));
    assert_eq!(rig.writes(), [(register::CLEAR_WARNING, vec![])]);
    assert_eq!((rig.arm.snapshot().warning, rig.report().warnings), (0, vec![]));
}

#[test]
fn it_is_enabled_within_three_tenths_of_a_second_and_has_not_moved() {
    let rig = Rig::enabled(Firmware::Current);
    assert!(rig.now - Time(0) < Duration::from_millis(300), "{:?}", rig.now);
    let arm = rig.arm.snapshot();
    assert_eq!((arm.state, arm.mode, arm.targets, rig.body.position), (2, 1, 0, START));
    assert_eq!(rig.writes().last(), Some(&(register::SET_STATE, vec![0])));
}

#[test]
fn a_setting_that_does_not_read_back_refuses_to_enable() {
    let cases = [
        (register::SET_PAYLOAD, "payload (kg, mm) reads back as 0, 0, 0, 0, expected 0.75, 10, -20, 60"),
        (register::SET_SENSITIVITY, "collision sensitivity reads back as 0, expected 3"),
        (register::SET_TOOL_SPEED, "tool speed cap (mm/s) reads back as 1000, expected 500"),
        (register::SET_JOINT_SPEED, "joint speed cap"),
        (register::SET_RANGES, "joint ranges"),
        (register::SET_REDUCED, "reduced mode switch"),
        (register::SET_REBOUND, "rebound"),
        (register::SET_MODE, "mode reads back as 0 in state 2, expected 1"),
        (register::ENABLE, "mode reads back as 0 in state 5"),
        (register::REDUCED, "refused register 53"),
    ];
    for (firmware, (register, words)) in FIRMWARES.into_iter().flat_map(|f| cases.map(|case| (f, case))) {
        let mut rig = Rig::observing(firmware);
        rig.cue(Cue::Ignore { register });
        rig.guard_at(START);
        rig.request(Request::Enable);
        rig.until(Phase::Faulted, 3000);
        rig.assert_fault_says(words);
        assert_eq!((rig.arm.snapshot().state, rig.targets().len()), (4, 0));
    }
}

#[test]
fn an_arm_out_of_range_or_in_simulation_is_not_touched() {
    let mut outside = Rig::new(&config(), Firmware::Current);
    outside.body.position[3] = 2.2;
    let mut simulated = Rig::new(&config(), Firmware::Current);
    simulated.cue(Cue::Simulate);
    for (mut rig, words) in [(outside, "joint4 is at 2.200 rad, expected -2.050 to 2.050"), (simulated, "simulation")] {
        rig.until(Phase::Observing, 100);
        rig.request(Request::Enable);
        rig.until(Phase::Faulted, 100);
        rig.assert_fault_says(words);
        assert_eq!(rig.writes(), []);
    }
}

#[test]
fn disabling_stops_the_arm_even_halfway_through_enabling() {
    for milliseconds in [0, 10, 30, 100, 400] {
        let mut rig = Rig::observing(Firmware::Current);
        rig.request(Request::Enable);
        rig.run(milliseconds);
        rig.request(Request::Disable);
        rig.run(1000);
        assert_eq!((rig.phase(), rig.arm.snapshot().state), (Phase::Observing, 4));
        rig.enable();
    }
}

#[test]
fn an_abandoned_link_leaves_the_arm_stopped_with_its_motors_on() {
    let mut rig = Rig::moving(Firmware::Current);
    rig.device = None;
    rig.run(20);
    let (arm, at) = (rig.arm.snapshot(), rig.body.position);
    assert_eq!((arm.state, arm.motors_on), (4, true));
    rig.run(100);
    assert_eq!((rig.body.position, rig.body.velocity), (at, [0.0; 6]));
}

#[test]
fn version_texts_are_read_as_controllers_write_them() {
    let read = |text| Identity::parse(text).map(|arm| (arm.axes, arm.model, arm.firmware, arm.has_narrow_ranges()));
    assert_eq!(read("6,6,XI1202,AC1302,v1.12.10"), Some((6, 6, [1, 12, 10], false)));
    assert_eq!(read("xArm-6,6,XI130506D43A0A,AC130400000001,V2.6.107-beta"), Some((6, 6, [2, 6, 107], true)));
    assert_eq!(read("6,9,,,v2.3.0"), Some((6, 9, [2, 3, 0], false)));
    assert_eq!(read("v1.5.0"), None);
}

#[test]
fn a_table_needs_host_and_payload_and_no_other_key() {
    let payload = json!({"mass": 0.75, "centre": [0.01, -0.02, 0.06]});
    let read = serde_json::from_value::<Config>;
    assert_eq!(read(json!({"host": "127.0.0.1", "payload": payload})).unwrap(), config());
    assert!(read(json!({"payload": payload})).is_err());
    assert!(read(json!({"host": "127.0.0.1"})).is_err());
    assert!(read(json!({"host": "127.0.0.1", "payload": payload, "speed": 1})).is_err());
}

#[test]
fn a_bad_value_is_named_and_nothing_connects() {
    let changed = |change: fn(&mut Config)| {
        let mut config = config();
        change(&mut config);
        config
    };
    for (config, words) in [
        (changed(|c| c.port = 0), "`arm.port` is 0"),
        (changed(|c| c.payload.mass = 750.0), "`arm.payload.mass` is 750.0"),
        (changed(|c| c.payload.centre[2] = 60.0), "not millimetres"),
        (changed(|c| c.collision_sensitivity = 0), "`arm.collision_sensitivity` is 0, expected 1 to 5"),
        (changed(|c| c.tool_speed = 500.0), "in m/s"),
        (changed(|c| c.timeout = f64::NAN), "`arm.timeout` is NaN"),
    ] {
        let mut rig = Rig::new(&config, Firmware::Current);
        rig.run(1000);
        rig.assert_fault_says(words);
        assert_eq!((rig.phase(), rig.requests.len()), (Phase::Offline, 0));
    }
}
