//! Bad settings and messages are refused by name.

use rgbs_teleop::{Config, Input};
use serde_json::{Value, json};

#[test]
fn it_listens_on_loopback_and_reads_no_gloves_unless_told_to() {
    let config: Config = serde_json::from_value(json!({})).unwrap();
    assert!(config.check().is_ok() && config.listen.ip().is_loopback() && config.manus.is_none());
}

#[test]
fn a_bad_setting_is_named() {
    let manus = |address, glove| json!({ "manus": { "address": address, "glove": glove, "nodes": "core" } });
    for (table, expected) in [
        (json!({ "scale": 50 }), "`teleop.scale` is 50, expected 0.1 to 2"),
        (json!({ "facing": 180 }), "`teleop.facing` is 180, expected radians"),
        (json!({ "hand_length": 18.5 }), "`teleop.hand_length` is 18.5, expected metres"),
        (manus("127.0.0.1:8000", "ab"), "`teleop.manus.address` is \"127.0.0.1:8000\", expected \"tcp://HOST:PORT\""),
        (manus("tcp://127.0.0.1:8000", "right"), "`teleop.manus.glove` is \"right\""),
    ] {
        let error = serde_json::from_value::<Config>(table).unwrap().check().unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_bad_field_is_named() {
    let wrist = |position: [f64; 3], orientation: [f64; 4]| json!({ "position": position, "orientation": orientation });
    let (tips, angles) = ([[120.0; 3]; 4], [45.0; 16]);
    let cases: [(&str, Value, &str); 6] = [
        ("wrist", wrist([300.0, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0]), "`position` is [300.0, 0.0, 0.0], expected metres"),
        ("wrist", wrist([0.0; 3], [0.0; 4]), "expected a unit quaternion"),
        ("fingertips", json!(tips), "expected metres from the wrist"),
        ("angles", json!(angles), "expected radians from flat"),
        ("buttons", json!(["start"]), "unknown variant `start`"),
        ("clutched", json!(true), "unknown field `clutched`"),
    ];
    for (key, value, expected) in cases {
        let message = json!({ "sequence": 1, "tracked": true, "clutch": true, key: value });
        let error = Input::parse(message.to_string().as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_message_nests_no_deeper_than_its_fields() {
    let error = Input::parse(format!(r#"{{"fingertips": {}"#, "[".repeat(4000)).as_bytes()).unwrap_err().to_string();
    assert!(error.contains("invalid type: sequence, expected f64"), "{error}");
}
