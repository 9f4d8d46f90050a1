use rgbs_tactile::{Config, Preset, check_coverage};
use serde_json::json;

use crate::board;

#[test]
fn bad_settings_are_named() {
    let text = json!({"values": 4});
    for (settings, words) in [
        (json!({}), "has 0 of `preset`, `text` and `binary`"),
        (json!({"preset": "fsr", "text": text}), "has 2 of"),
        (json!({"preset": "twintac"}), "`nodes` is [4, 5, 6, 7], expected one for each of the frame's 8 channels"),
        (json!({"text": text, "nodes": [1, 2, 3, 44]}), "expected different numbers from 0 to 43"),
        (json!({"text": text, "nodes": [1, 2, 3, 3]}), "`nodes` is [1, 2, 3, 3]"),
        (json!({"text": text, "channels": [0, 1, 2, 4]}), "`channels` is [0, 1, 2, 4]"),
        (json!({"text": text, "scale": 0}), "`scale` is 0.0"),
        (json!({"text": text, "scale": [1, 2]}), "`scale` is [1.0, 2.0]"),
        (json!({"text": text, "range": [9, 1]}), "`range` is [9.0, 1.0]"),
        (json!({"text": text, "dead_band": -1}), "`dead_band` is -1.0"),
        (json!({"text": text, "tare_frames": 0}), "`tare_frames` is 0"),
        (json!({"text": text, "tare_frames": 1001}), "expected 1 to 1000"),
        (json!({"text": text, "baud": 12_000_001}), "12000000 at most"),
        (json!({"text": {"values": 256, "skip": 1}}), "at most 256, skipped columns included"),
        (json!({"text": {"values": 4, "separator": "-".repeat(65)}}), "at most 64 bytes"),
        (json!({"binary": {"values": 2049, "type": "u8", "header": [1]}}), "`values` is 2049"),
        (json!({"text": text, "port": ""}), "`port` is \"\""),
        (json!({"text": {"values": 4, "lines": u64::MAX}}), "expected 1 to 2048 in a whole frame"),
        (json!({"text": {"values": 4, "prefix": "a\nb"}}), "no line break"),
        (json!({"binary": {"values": 4, "type": "u8"}}), "frames cannot be found"),
        (json!({"binary": {"values": 4, "type": "u8", "header": [1], "skip": 999}}), "`binary.skip` is 999 bytes"),
    ] {
        let error = board(settings).check().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let misspelt = json!({"port": "board", "nodes": [0], "presets": "fsr"});
    assert!(serde_json::from_value::<Config>(misspelt).unwrap_err().to_string().contains("`presets`"));
}

#[test]
fn boards_must_feed_every_node_once() {
    let tips = (0..4).map(|tip| Config::new(format!("tip{tip}"), Preset::Twintac, 8 * tip));
    let with_fsr =
        |port, first| check_coverage(&Vec::from_iter(tips.clone().chain([Config::new(port, Preset::Fsr, first)])));
    with_fsr("fsr", 32).unwrap();
    for (result, words) in [
        (with_fsr("fsr", 31), r#"node 31 is fed by the boards at ["tip3", "fsr"]"#),
        (with_fsr("fsr", 33), "the board at fsr: a board's `nodes`"),
        (with_fsr("tip0", 32), "two boards have the `port` tip0"),
        (check_coverage(&vec![Config::new("fsr", Preset::Fsr, 0); 45]), "there are 45 boards, expected 44 at most"),
        (check_coverage(&Vec::from_iter(tips.clone())), "no board feeds the nodes [32, 33,"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
