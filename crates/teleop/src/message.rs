//! What a device and the daemon say to each other. docs/teleoperation.md is its reference.

use nalgebra::{Quaternion, UnitQuaternion, Vector3};
use rgbs_core::{HandJoints, Joints, Pilot};
use rgbs_kinematics::Pose;
use serde::{Deserialize, Serialize};

use crate::config::{HAND_LENGTH_M, TURN_RAD};
use crate::{Fingertips, TeleopError};

/// Larger figures are in another unit.
const ROOM_M: f64 = 100.0;
const FINGERTIP_M: f64 = 0.35;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub sequence: u64,
    pub tracked: bool,
    pub clutch: bool,
    /// In any frame that stands still and has z up.
    pub wrist: Option<Placement>,
    /// The way that the operator looks, as a turn about that frame's z axis from its x axis.
    #[serde(default)]
    pub facing: f64,
    /// That frame has moved since the last message.
    #[serde(default)]
    pub recentred: bool,
    pub fingertips: Option<Fingertips>,
    pub hand_length: Option<f64>,
    pub angles: Option<HandJoints>,
    /// Those that are held down.
    #[serde(default)]
    pub buttons: Vec<Button>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    pub position: [f64; 3],
    /// x, y, z, w.
    pub orientation: [f64; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Button {
    /// Begin a take, or end it and keep it.
    Keep,
    Redo,
    Home,
    HandBack,
    Stop,
}

#[derive(Clone, Debug, Serialize)]
pub struct Feedback {
    pub pilot: Pilot,
    /// What the operator should do next.
    pub hint: String,
    /// From the program that armed.
    pub text: String,
    /// The gloves steer the fingers, unless the device sends its own.
    pub gloves: bool,
    pub commanded: Joints,
    /// Where those joints put the palm, in the base's frame.
    pub palm: Placement,
}

impl Input {
    pub fn parse(bytes: &[u8]) -> Result<Self, TeleopError> {
        let input: Self = serde_json::from_slice(bytes)?;
        input.check().map(|()| input)
    }

    /// Each test fails for a value that is not a number.
    pub fn check(&self) -> Result<(), TeleopError> {
        fn require(
            holds: bool,
            key: &'static str,
            found: &dyn std::fmt::Debug,
            expected: &'static str,
        ) -> Result<(), TeleopError> {
            if holds { Ok(()) } else { Err(TeleopError::Field { key, found: format!("{found:?}"), expected }) }
        }
        if let Some(Placement { position, orientation }) = &self.wrist {
            require(position.iter().all(|x| x.abs() <= ROOM_M), "position", position, "metres, 100 at most")?;
            let is_unit = (Quaternion::from(*orientation).norm() - 1.0).abs() <= 0.02;
            require(is_unit, "orientation", orientation, "a unit quaternion")?;
        }
        if let Some(tips) = &self.fingertips {
            require(are_on_a_hand(tips), "fingertips", tips, "metres from the wrist, 0.35 at most")?;
            require(self.angles.is_none(), "angles", &format_args!("given with `fingertips`"), "one of the two")?;
        }
        if let Some(length) = &self.hand_length {
            require(HAND_LENGTH_M.contains(length), "hand_length", length, "metres, 0.1 to 0.26")?;
        }
        if let Some(angles) = &self.angles {
            require(angles.iter().all(|angle| angle.abs() <= 3.0), "angles", angles, "radians from flat, 3 at most")?;
        }
        require(TURN_RAD.contains(&self.facing), "facing", &self.facing, "radians, a full turn at most")
    }
}

pub(crate) fn are_on_a_hand(tips: &Fingertips) -> bool {
    tips.iter().all(|tip| Vector3::from(*tip).norm() <= FINGERTIP_M)
}

impl From<Placement> for Pose {
    fn from(placement: Placement) -> Self {
        Pose::from_parts(placement.position.into(), UnitQuaternion::from_quaternion(placement.orientation.into()))
    }
}

impl From<Pose> for Placement {
    fn from(pose: Pose) -> Self {
        Self { position: pose.translation.vector.into(), orientation: pose.rotation.coords.into() }
    }
}
