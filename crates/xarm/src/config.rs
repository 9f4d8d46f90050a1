//! The arm's table in the rig file.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::XarmError;

const CONTROL_PORT: u16 = 502;
pub(crate) const DEFAULT_TIMEOUT_S: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// An address and not a name, because a look-up can hang.
    pub host: Ipv4Addr,
    #[serde(default = "port")]
    pub port: u16,
    pub payload: Payload,
    /// 1 to 5, where 5 stops at the lightest contact.
    #[serde(default = "collision_sensitivity")]
    pub collision_sensitivity: u8,
    /// Reduced mode's cap on the flange's speed, in m/s.
    #[serde(default = "tool_speed")]
    pub tool_speed: f64,
    /// Seconds of silence that end the connection. How far targets may fall behind grows with it.
    #[serde(default = "timeout")]
    pub timeout: f64,
}

/// Everything on the flange. Collision detection compares the motors' currents with what this needs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    /// In kg.
    pub mass: f64,
    /// The centre of mass in the flange's frame, in metres.
    pub centre: [f64; 3],
}

fn port() -> u16 {
    CONTROL_PORT
}

fn collision_sensitivity() -> u8 {
    3
}

fn tool_speed() -> f64 {
    0.5
}

fn timeout() -> f64 {
    DEFAULT_TIMEOUT_S
}

impl Config {
    /// With the defaults for everything else.
    pub fn new(host: Ipv4Addr, payload: Payload) -> Self {
        let (port, collision_sensitivity) = (port(), collision_sensitivity());
        Self { host, port, payload, collision_sensitivity, tool_speed: tool_speed(), timeout: timeout() }
    }

    pub fn check(&self) -> Result<(), XarmError> {
        let Self { host, port, payload: Payload { mass, centre }, collision_sensitivity, tool_speed, timeout } = *self;
        let is_one_machine = !(host.is_unspecified() || host.is_broadcast() || host.is_multicast());
        let is_near = centre.iter().all(|x| x.abs() <= 0.5);
        let rules: [(bool, &str, &dyn std::fmt::Debug, &str); _] = [
            (is_one_machine, "host", &host, "the address on the control box's label"),
            (port != 0, "port", &port, "the control port, which is 502 on a real arm"),
            (mass > 0.0 && mass <= 5.0, "payload.mass", &mass, "above 0 and at most 5, in kg: weigh hand and adapter"),
            (is_near, "payload.centre", &centre, "-0.5 to 0.5 on each axis, in metres and not millimetres"),
            ((1..=5).contains(&collision_sensitivity), "collision_sensitivity", &collision_sensitivity, "1 to 5"),
            ((0.001..=1.0).contains(&tool_speed), "tool_speed", &tool_speed, "0.001 to 1, in m/s"),
            ((0.05..=10.0).contains(&timeout), "timeout", &timeout, "0.05 to 10, in seconds"),
        ];
        match rules.into_iter().find(|(good, ..)| !good) {
            Some((_, key, found, expected)) => Err(XarmError::Config { key, found: format!("{found:?}"), expected }),
            None => Ok(()),
        }
    }
}
