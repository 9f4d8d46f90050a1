//! The controller's own protections: what enabling sets, and the check of what it reads back.

use rgbs_core::{ARM, ArmJoints};
use rgbs_safety::Limits;

use crate::codec::{Command, Identity, Reduced, StatusReport};
use crate::geometry::{EARLY_RANGES_RAD, MAX_SPEED_RAD_S, RANGES_RAD};
use crate::{Config, Payload, XarmError};

/// The controller's limits lie outside the guard's, so that they act only if the guard has failed.
const RANGE_MARGIN_RAD: f64 = 0.05;
const SPEED_MARGIN: f64 = 1.5;

pub(super) struct Settings {
    payload: [f32; 4],
    sensitivity: u8,
    reduced: Reduced,
}

impl Settings {
    pub fn new(config: &Config, limits: &Limits, arm: &Identity) -> Self {
        let Payload { mass, centre: [x, y, z] } = config.payload;
        let hardware = if arm.has_narrow_ranges() { RANGES_RAD } else { EARLY_RANGES_RAD };
        let range = |j: usize| {
            let wanted = [limits.lower()[j] - RANGE_MARGIN_RAD, limits.upper()[j] + RANGE_MARGIN_RAD];
            wanted.map(|end| end.clamp(hardware[j][0], hardware[j][1]) as f32)
        };
        Self {
            payload: [mass, x * 1000.0, y * 1000.0, z * 1000.0].map(|value| value as f32),
            sensitivity: config.collision_sensitivity,
            reduced: Reduced {
                is_on: true,
                tool_speed: (config.tool_speed * 1000.0) as f32,
                joint_speed: (limits.motion().arm.speed * SPEED_MARGIN).min(MAX_SPEED_RAD_S) as f32,
                ranges: std::array::from_fn(range),
                rebounds: false,
            },
        }
    }

    pub fn protections(&self) -> [Command; 6] {
        [
            Command::SetSensitivity(self.sensitivity),
            Command::ReboundOff,
            Command::SetToolSpeed(self.reduced.tool_speed),
            Command::SetJointSpeed(self.reduced.joint_speed),
            Command::SetRanges(self.reduced.ranges),
            Command::ReducedOn,
        ]
    }

    pub fn payload(&self) -> Command {
        Command::SetPayload(self.payload)
    }

    /// Outside these ranges the controller would raise an error that only Studio can get out of.
    pub fn check_position(&self, joints: &ArmJoints) -> Result<(), XarmError> {
        (0..ARM).try_for_each(|j| {
            let ([lower, upper], found) = (self.reduced.ranges[j], joints[j]);
            let is_inside = (lower..=upper).contains(&(found as f32));
            if is_inside { Ok(()) } else { Err(XarmError::OutOfRange { joint: j + 1, found, lower, upper }) }
        })
    }

    pub fn check_reduced(&self, found: &Reduced) -> Result<(), XarmError> {
        let wanted = &self.reduced;
        compare("reduced mode switch", &[found.is_on.into()], &[wanted.is_on.into()])?;
        compare("collision rebound switch", &[found.rebounds.into()], &[wanted.rebounds.into()])?;
        compare("tool speed cap (mm/s)", &[found.tool_speed], &[wanted.tool_speed])?;
        compare("joint speed cap (rad/s)", &[found.joint_speed], &[wanted.joint_speed])?;
        compare("list of joint ranges (rad)", found.ranges.as_flattened(), wanted.ranges.as_flattened())
    }

    pub fn check_status(&self, found: &StatusReport) -> Result<(), XarmError> {
        compare("collision sensitivity", &[found.sensitivity.into()], &[self.sensitivity.into()])?;
        compare("payload (kg, mm)", &found.payload, &self.payload)
    }
}

/// Leaves room for a controller that rounds.
fn compare(setting: &'static str, found: &[f32], expected: &[f32]) -> Result<(), XarmError> {
    if found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 0.002 * b.abs().max(1.0)) {
        return Ok(());
    }
    let list = |values: &[f32]| values.iter().map(f32::to_string).collect::<Vec<_>>().join(", ");
    Err(XarmError::ReadBack { setting, found: list(found), expected: list(expected) })
}
