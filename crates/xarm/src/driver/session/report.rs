//! What a connection says of the arm, for the operator.

use rgbs_core::device::Report;

use super::Session;
use crate::codec::Identity;
use crate::{XarmError, codes};

impl Session {
    /// Good, then bad.
    pub fn frames(&self) -> [u64; 2] {
        let (replies, reports) = (self.exchange.frames(), self.sensing.frames());
        [replies[0] + reports[0], replies[1] + reports[1]]
    }

    pub fn report(&self) -> Report {
        let Identity { serial, firmware: [major, minor, patch], .. } = &self.identity;
        let source = if self.sensing.needs_polling() { "polled at 100 Hz" } else { "streamed" };
        let calibration = if self.origins.is_some() { "factory" } else { "no factory" };
        let cause = self.fault.as_ref().map(|(cause, _)| cause);
        let withheld = self.stream.withheld;
        let notes = [
            self.check_error().err().filter(|error| Some(error) != cause).map(|error| error.to_string()),
            (self.warning != 0).then(|| codes::warning(self.warning)),
            self.sensing.status.filter(|status| status.is_simulated).map(|_| XarmError::Simulated.to_string()),
            self.has_odd_origins.then(|| "the factory calibration is far from an xArm6's, so it is not used".into()),
            self.sensing.clock_was_reset().then(|| "the controller's clock went back, and was fitted again".into()),
            (withheld > 0).then(|| format!("late replies held up {withheld} targets; use a direct cable")),
        ];
        let servos = self.sensing.status.iter().flat_map(|status| (1..).zip(status.servo_codes));
        let servos = servos.filter(|&(_, code)| code != 0).map(|(joint, code)| codes::servo(joint, code));
        Report {
            identity: format!(
                "xArm6 {serial}, firmware {major}.{minor}.{patch}, joints {source}, {calibration} calibration"
            ),
            fault: cause.map(XarmError::to_string),
            warnings: notes.into_iter().flatten().chain(servos).collect(),
            celsius: self.sensing.status.and_then(|status| status.celsius).map(i32::from),
            ..Report::default()
        }
    }
}
