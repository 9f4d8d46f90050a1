//! Where a camera is.

use nalgebra::{Isometry3, Matrix3, Translation3, UnitQuaternion};
use serde::{Deserialize, Serialize};

use crate::{CameraError, Intrinsics};

/// No camera of a table-top rig is this far from its mount, so a larger distance is in another unit.
const MAX_DISTANCE_M: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mount {
    Base,
    Flange,
}

/// A camera as the calibration file gives it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationEntry {
    pub name: String,
    pub mount: Mount,
    pub intrinsics: Intrinsics,
    pub camera_from_mount: [[f64; 4]; 4],
}

#[derive(Clone, Debug)]
pub struct Calibration {
    pub name: String,
    pub mount: Mount,
    pub intrinsics: Intrinsics,
    pub camera_from_mount: Isometry3<f64>,
}

impl Calibration {
    pub fn new(entry: &CalibrationEntry) -> Result<Self, CameraError> {
        entry.intrinsics.check()?;
        let camera_from_mount = rigid(&entry.camera_from_mount)?;
        Ok(Self { name: entry.name.clone(), mount: entry.mount, intrinsics: entry.intrinsics, camera_from_mount })
    }

    pub fn camera_from_base(&self, base_from_flange: &Isometry3<f64>) -> Isometry3<f64> {
        match self.mount {
            Mount::Base => self.camera_from_mount,
            Mount::Flange => self.camera_from_mount * base_from_flange.inverse(),
        }
    }
}

/// Accepts a rotation that was rounded to three decimals.
fn rigid(rows: &[[f64; 4]; 4]) -> Result<Isometry3<f64>, CameraError> {
    let bad = |expected| CameraError::Value { key: "camera_from_mount", found: format!("{rows:?}"), expected };
    let rotation = Matrix3::from_fn(|row, column| rows[row][column]);
    let translation = Translation3::new(rows[0][3], rows[1][3], rows[2][3]);
    let orthonormal = (rotation * rotation.transpose() - Matrix3::identity()).norm() < 0.01;
    if !(orthonormal && rotation.determinant() > 0.0 && rows[3] == [0.0, 0.0, 0.0, 1.0]) {
        return Err(bad("a rotation and a translation, row by row, with [0, 0, 0, 1] last"));
    }
    if !(0.0..=MAX_DISTANCE_M).contains(&translation.vector.norm()) {
        return Err(bad("a translation in metres, 10 at most"));
    }
    let guess = UnitQuaternion::from_rotation_matrix(&nalgebra::Rotation3::from_matrix_unchecked(rotation));
    let guess = UnitQuaternion::new_normalize(guess.into_inner());
    Ok(Isometry3::from_parts(translation, UnitQuaternion::from_matrix_eps(&rotation, 1e-12, 32, guess)))
}
