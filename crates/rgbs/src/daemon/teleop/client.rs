//! A command's hold on teleoperation.

use miette::Result;

use super::{Invitation, TeleopReport};
use crate::daemon::protocol::{Request, call};

const CERTIFICATE: &str = "The browser will warn about the certificate, which the daemon has just made.";

/// Teleoperation is armed until this is dropped, this process dies, or the robot is stopped or faults.
pub struct Arming {
    pub invitation: Invitation,
}

impl Arming {
    pub fn begin() -> Result<Self> {
        Ok(Self { invitation: call(&Request::TeleopArm)? })
    }

    /// `text` replaces the line that the headset shows. Fails with the reason once the arming has ended.
    pub fn poll(&self, text: Option<&str>) -> Result<TeleopReport> {
        call(&Request::TeleopPoll { text: text.map(Into::into) })
    }

    pub fn instructions(&self) -> String {
        let Invitation { url, socket_url, token } = &self.invitation;
        let route = match url.strip_prefix("http://").and_then(|rest| rest.trim_end_matches('/').rsplit_once(':')) {
            Some((_, port)) => format!("With the headset on USB, run `adb reverse tcp:{port} tcp:{port}`."),
            None if url.starts_with("https://127.0.0.1:") => {
                format!("{CERTIFICATE} In the headset, put this machine's address for 127.0.0.1.")
            }
            None => CERTIFICATE.into(),
        };
        format!(
            "Armed: the robot follows whoever holds the clutch.\n{route}\n  page    {url}\n  token   {token}\n  \
             device  {socket_url}\n"
        )
    }
}

impl Drop for Arming {
    fn drop(&mut self) {
        // If this fails, the arming has ended already, or ends with this process.
        let _ = call::<serde_json::Value>(&Request::TeleopDisarm);
    }
}
