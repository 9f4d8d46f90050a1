//! Arming teleoperation: the requests, the daemon's side, and the client that commands use.

mod client;
mod service;

use rgbs_core::Pilot;
use serde::{Deserialize, Serialize};

pub use client::Arming;
pub use rgbs_teleop::Button;
pub(super) use service::{Teleoperation, WATCH};

/// The reply to arming. Not `Debug`, so that the token cannot stray into a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    /// The page, for a headset.
    pub url: String,
    /// The WebSocket, for a lab's own device.
    pub socket_url: String,
    pub token: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeleopReport {
    pub connected: bool,
    pub pilot: Pilot,
    /// What the operator should do next.
    pub hint: String,
    /// Since the last poll. The daemon itself acts on `HandBack` and `Stop`.
    pub pressed: Vec<Button>,
}
