//! Against what scripts/fixtures/xarm_sdk.py recorded from the maker's Python SDK.

use rgbs_core::device::{Phase, Request};
use rgbs_xarm::codec::{Command, Decoder, Frame, Message, MotionReport, Reply, StatusReport, register, status};
use rgbs_xarm::{Cue, codes};
use serde_json::{Value, from_value, json};

use crate::rig::{FIRMWARES, Rig};

fn fixture() -> Value {
    serde_json::from_str(include_str!("sdk.json")).unwrap()
}

fn bytes(hex: &Value) -> Vec<u8> {
    hex.as_str()
        .unwrap()
        .as_bytes()
        .chunks(2)
        .map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap())
        .collect()
}

/// A frame from the controller, and what the SDK made of it.
pub fn recorded(name: &str) -> (Vec<u8>, Value) {
    let entry = &fixture()["frames"][name];
    (bytes(&entry["bytes"]), entry["read"].clone())
}

fn decoded<F: Frame>(name: &str) -> (F, Value) {
    let ((bytes, read), mut decoder) = (recorded(name), Decoder::default());
    decoder.push(&bytes);
    (decoder.pop().unwrap(), read)
}

fn reply(name: &str) -> (Reply, Value) {
    let (message, read) = decoded::<Message>(name);
    (Reply::from_body(&message.body).unwrap(), read)
}

/// Reads and targets are left out after their first, and ids count up as the SDK's do.
#[test]
fn a_whole_session_sends_the_bytes_that_the_sdk_sends() {
    for (firmware, name) in FIRMWARES.into_iter().zip(["current", "older"]) {
        let mut rig = Rig::enabled(firmware);
        rig.run(20);
        rig.cue(Cue::Fault { code: 31 });
        rig.until(Phase::Faulted, 10);
        rig.request(Request::Clear);
        rig.until(Phase::Observing, 50);

        assert!((1..).zip(&rig.requests).all(|(id, request)| request.value.id == id));
        let mut seen = vec![register::ORIGINS];
        let requests = rig.requests.iter().map(|request| &request.value).filter(|request| {
            let is_repeat = seen.contains(&request.register);
            seen.extend(
                [register::CODES, register::JOINTS, register::SERVO].into_iter().find(|&r| r == request.register),
            );
            !is_repeat
        });
        let ours: Vec<_> =
            (1..).zip(requests).map(|(id, request)| Message { id, ..request.clone() }.to_bytes()).collect();
        let theirs: Vec<_> =
            fixture()["sessions"][name].as_array().unwrap().iter().map(|call| bytes(&call[1])).collect();
        assert_eq!(ours, theirs);
    }
}

/// The SDK lacks this request. These bytes are the ones that the maker's ROS package sends.
#[test]
fn the_request_for_origins_is_the_makers() {
    assert_eq!(Command::Origins.message(1).to_bytes(), [0, 1, 0, 2, 0, 1, 8]);
}

#[test]
fn replies_mean_what_they_mean_to_the_sdk() {
    let (version, read) = reply("version");
    assert_eq!(json!(version.text()), read);
    let (codes, read) = reply("codes");
    assert_eq!(json!(codes.codes()), read);
    let (joints, read) = reply("joints");
    assert_eq!(json!(joints.joints()), read);
    let (reduced, read) = reply("reduced");
    let found = reduced.reduced().unwrap();
    assert_eq!(
        json!([found.is_on, found.tool_speed, found.joint_speed, found.ranges.as_flattened(), found.rebounds]),
        read
    );
    for name in ["accepted", "error", "warning", "not_ready", "invalid"] {
        let (servo, read) = reply(name);
        let bits = [status::ERROR, status::WARNING, status::NOT_READY, status::INVALID];
        assert_eq!(json!(bits.map(|bit| servo.has(bit))), read, "{name}");
    }
}

#[test]
fn reports_mean_what_they_mean_to_the_sdk() {
    for name in ["motion", "longer_motion"] {
        let (MotionReport { microseconds, condition, measured }, read) = decoded(name);
        assert_eq!(json!([microseconds, condition.state, condition.mode, measured]), read);
    }
    for name in ["status", "shortest_status"] {
        let (StatusReport { condition, payload, sensitivity, servo_codes, is_simulated, .. }, read) = decoded(name);
        assert_eq!(json!([condition.state, condition.mode, payload, sensitivity, servo_codes, is_simulated]), read);
    }
}

#[test]
fn every_code_that_the_sdk_knows_has_words() {
    let servo = |code| codes::servo(1, code);
    for (kind, words) in [("errors", codes::error as fn(u8) -> String), ("warnings", codes::warning), ("servos", servo)]
    {
        let known: Vec<u8> = from_value(fixture()["codes"][kind].clone()).unwrap();
        assert!(!known.is_empty() && words(200).contains("does not know"));
        assert_eq!(known.into_iter().find(|&code| words(code).contains("does not know")), None, "{kind}");
    }
}
