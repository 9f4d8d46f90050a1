mod config;
mod decoder;
mod driver;
mod guess;

use rgbs_tactile::Config;
use serde_json::{Value, json};

/// A board with these settings, on a port called `board` and feeding nodes 4 to 7 unless they say otherwise.
fn board(settings: Value) -> Config {
    let mut table = json!({"port": "board", "nodes": [4, 5, 6, 7]});
    table.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    serde_json::from_value(table).unwrap()
}

/// The presets, the other boards of docs/devices/tactile.md, and one with every binary setting.
fn known_boards() -> Vec<Config> {
    let channels = [0, 3, 7, 14];
    [
        json!({"preset": "twintac", "nodes": Vec::from_iter(8..16)}),
        json!({"preset": "fsr", "nodes": Vec::from_iter(32..44)}),
        json!({"text": {"values": 16, "lines": 16, "separator": "", "integers": true}, "channels": channels}),
        json!({"text": {"values": 4, "skip": 1}}),
        json!({"text": {"values": 2, "lines": 2, "separator": "END", "prefix": "F:"}, "range": [0, 1023]}),
        json!({"binary": {"header": [0xAA, 0x55], "values": 512, "type": "u8"}, "channels": channels}),
        json!({"binary": {"values": 20, "type": "f32", "trailer": [13, 10]}, "channels": channels}),
        json!({"binary": {"header": [0xA5], "skip": 2, "values": 4, "type": "i16", "big_endian": true, "trailer": [0x5A]}}),
    ]
    .map(board)
    .into()
}
