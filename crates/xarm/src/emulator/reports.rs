//! The reports that the emulator pushes. Fields that it does not model are zero.

use std::time::Duration;

use super::Firmware;
use super::controller::Controller;
use crate::codec::{Channel, float_bytes, joint_bytes, motion_at, status_at};
use crate::geometry::{MAX_SPEED_RAD_S, flange_pose};

/// The controller's clock is not the rig's, and a driver must not count on that.
const UPTIME_AT_START: Duration = Duration::from_secs(3600);
/// Jerk, least and most acceleration, least and most speed: for the tool, then the joints. Then two for rotation.
const RATE_LIMITS: [f32; 12] = [1e4, 1.0, 5e4, 0.1, 1000.0, 500.0, 0.01, 20.0, 0.001, MAX_SPEED_RAD_S as f32, 2.3, 2.7];

pub(super) fn period(channel: Channel) -> Option<Duration> {
    match channel {
        Channel::Control => None,
        Channel::Motion => Some(Duration::from_millis(4)),
        Channel::Commanded => Some(Duration::from_millis(10)),
        Channel::BriefStatus | Channel::Status => Some(Duration::from_millis(200)),
    }
}

/// Leaves out the fields that lie past its end.
fn frame(length: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut frame = vec![0; length];
    frame[..4].copy_from_slice(&(length as u32).to_be_bytes());
    for &(at, bytes) in fields.iter().filter(|(at, _)| *at < length) {
        frame[at..at + bytes.len()].copy_from_slice(bytes);
    }
    frame
}

impl Controller {
    pub fn report(&self, channel: Channel) -> Vec<u8> {
        match (channel, self.firmware) {
            (Channel::Motion, _) => self.motion_report(),
            (Channel::Commanded, _) => self.status_report(status_at::BRAKES),
            (Channel::BriefStatus, _) => self.status_report(status_at::MODEL),
            (_, Firmware::Older) => self.status_report(status_at::REDUCED),
            (_, Firmware::Current) => self.status_report(status_at::END),
        }
    }

    fn motion_report(&self) -> Vec<u8> {
        let uptime = self.booted.map_or(UPTIME_AT_START + Duration::from_nanos(self.now.0), |booted| self.now - booted);
        let [position, velocity, torque] = self.measured().map(|joints| joint_bytes(&joints));
        frame(
            motion_at::END,
            &[
                (motion_at::TIME, &(uptime.as_micros() as u64).to_be_bytes()),
                (motion_at::CONDITION, &[self.condition().to_byte()]),
                (motion_at::COMMANDED, &joint_bytes(&self.commanded())),
                (motion_at::MEASURED, &position),
                (motion_at::VELOCITY, &velocity),
                (motion_at::TORQUE, &torque),
            ],
        )
    }

    fn status_report(&self, length: usize) -> Vec<u8> {
        let ([_, _, torque], commanded) = (self.measured(), self.commanded());
        let joints_on = if self.motors_on { 0b11_1111 } else { 0 };
        frame(
            length,
            &[
                (status_at::CONDITION, &[self.condition().to_byte()]),
                (status_at::COMMANDED, &joint_bytes(&commanded)),
                (status_at::POSE, &float_bytes(flange_pose(&commanded).map(|value| value as f32))),
                (status_at::TORQUE, &joint_bytes(&torque)),
                (status_at::BRAKES, &[joints_on, joints_on]),
                (status_at::CODES, &[self.error, self.warning]),
                (status_at::PAYLOAD, &float_bytes(self.payload)),
                // Hand guiding's sensitivity follows.
                (status_at::SENSITIVITY, &[self.sensitivity, 3]),
                (status_at::GRAVITY, &float_bytes([0.0, 0.0, -1.0])),
                (status_at::MODEL, &[6, 6, 0xaa, 0x55]),
                (status_at::VERSION, self.firmware.version().as_bytes()),
                (status_at::RATE_LIMITS, &float_bytes(RATE_LIMITS)),
                (status_at::SERVO_CODES, &self.servo_codes()),
                (status_at::TEMPERATURES, &[35; 6]),
                (status_at::SIMULATED, &[self.quirks.is_simulated.into()]),
                (status_at::REDUCED, &[vec![self.reduced.is_on.into()], self.reduced.to_bytes()].concat()),
            ],
        )
    }
}
