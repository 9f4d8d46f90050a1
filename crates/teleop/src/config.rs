//! The rig file's `[teleop]`.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::TeleopError;

/// From a child's hand to the largest adult's.
pub(crate) const HAND_LENGTH_M: RangeInclusive<f64> = 0.1..=0.26;
pub(crate) const USUAL_HAND_M: f64 = 0.185;
pub(crate) const TURN_RAD: RangeInclusive<f64> = -6.3..=6.3;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    /// Further names by which a headset reaches this machine.
    pub hosts: Vec<String>,
    /// Metres that the palm moves for each that the wrist does.
    pub scale: f64,
    /// The way that the operator looks at the robot, as a turn about the base's z axis from its x axis.
    pub facing: f64,
    /// From the wrist to the end of the middle finger, for devices that do not measure it.
    pub hand_length: f64,
    pub manus: Option<Manus>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manus {
    pub address: String,
    /// The right glove's id, in hexadecimal. Nothing else in the stream tells left from right.
    pub glove: Option<String>,
    pub nodes: NodeOrder,
}

/// The Manus SDK orders a skeleton's nodes by how it is run.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeOrder {
    /// Against Manus Core on Windows.
    Core,
    /// By itself on Linux.
    Integrated,
}

impl Default for Config {
    fn default() -> Self {
        let listen = (Ipv4Addr::LOCALHOST, 8012).into();
        Self { listen, hosts: Vec::new(), scale: 1.0, facing: 0.0, hand_length: USUAL_HAND_M, manus: None }
    }
}

impl Config {
    pub fn check(&self) -> Result<(), TeleopError> {
        for (key, found, range, expected) in [
            ("scale", self.scale, 0.1..=2.0, "0.1 to 2"),
            ("facing", self.facing, TURN_RAD, "radians, a full turn at most"),
            ("hand_length", self.hand_length, HAND_LENGTH_M, "metres, 0.1 to 0.26"),
        ] {
            if !range.contains(&found) {
                return Err(TeleopError::Setting { key, found: found.to_string(), expected });
            }
        }
        let Some(Manus { address, glove, .. }) = &self.manus else { return Ok(()) };
        let bad = |key, found: &str, expected| Err(TeleopError::Setting { key, found: format!("{found:?}"), expected });
        if crate::zmtp::endpoint(address).is_none() {
            return bad("manus.address", address, "\"tcp://HOST:PORT\"");
        }
        match glove {
            Some(id) if glove_id(id).is_none() => bad("manus.glove", id, "the right glove's id in hexadecimal"),
            _ => Ok(()),
        }
    }
}

/// Manus Core shows an id as `0x0A1B2C3D`, and the stream gives the same one as `a1b2c3d`.
pub(crate) fn glove_id(text: &str) -> Option<u32> {
    u32::from_str_radix(text.trim().to_lowercase().trim_start_matches("0x"), 16).ok()
}
