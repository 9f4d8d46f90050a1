//! Where a camera is.

use nalgebra::{Isometry3, Matrix3, Rotation3, Translation3};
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

/// Which of a camera's values are examples, not measurements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "expected true, false, \"pose\" or \"intrinsics\"")]
pub enum Example {
    Pose,
    Intrinsics,
    #[serde(untagged)]
    Both(bool),
}

impl Default for Example {
    fn default() -> Self {
        Self::Both(false)
    }
}

impl Example {
    pub fn pose(self) -> bool {
        matches!(self, Self::Pose | Self::Both(true))
    }

    pub fn intrinsics(self) -> bool {
        matches!(self, Self::Intrinsics | Self::Both(true))
    }
}

/// A camera as the calibration file gives it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationEntry {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    #[serde(default)]
    pub example: Example,
    pub mount: Mount,
    pub intrinsics: Intrinsics,
    pub camera_from_mount: [[f64; 4]; 4],
}

#[derive(Clone, Debug)]
pub struct Calibration {
    pub name: String,
    /// Of the camera that was calibrated.
    pub serial: Option<String>,
    /// The pose or the intrinsics were not measured, so real hardware must not run on them.
    pub example: bool,
    pub mount: Mount,
    pub intrinsics: Intrinsics,
    pub camera_from_mount: Isometry3<f64>,
}

impl Calibration {
    pub fn new(entry: &CalibrationEntry) -> Result<Self, CameraError> {
        entry.intrinsics.check()?;
        let camera_from_mount = rigid("camera_from_mount", &entry.camera_from_mount)?;
        let distance = camera_from_mount.translation.vector.norm();
        if distance > MAX_DISTANCE_M {
            let (found, expected) =
                (format!("{distance:.1} long"), "a translation in metres, 10 at most, not millimetres");
            return Err(CameraError::Value { key: "camera_from_mount", found, expected });
        }
        Ok(Self {
            name: entry.name.clone(),
            serial: entry.serial.clone(),
            example: entry.example != Example::Both(false),
            mount: entry.mount,
            intrinsics: entry.intrinsics,
            camera_from_mount,
        })
    }

    pub fn camera_from_base(&self, base_from_flange: &Isometry3<f64>) -> Isometry3<f64> {
        match self.mount {
            Mount::Base => self.camera_from_mount,
            Mount::Flange => self.camera_from_mount * base_from_flange.inverse(),
        }
    }
}

/// Accepts a rotation that was rounded to three decimals.
pub(crate) fn rigid(key: &'static str, rows: &[[f64; 4]; 4]) -> Result<Isometry3<f64>, CameraError> {
    let bad = |expected| CameraError::Value { key, found: format!("{rows:?}"), expected };
    let rotation = Matrix3::from_fn(|row, column| rows[row][column]);
    let translation = Translation3::new(rows[0][3], rows[1][3], rows[2][3]);
    let orthonormal = (rotation * rotation.transpose() - Matrix3::identity()).norm() < 0.01;
    // Inverting a matrix in single precision leaves dust in its last row.
    let affine = rows[3].iter().zip([0.0, 0.0, 0.0, 1.0]).all(|(found, expected)| (found - expected).abs() < 1e-5);
    if !(orthonormal && affine && rotation.determinant() > 0.0 && translation.vector.norm().is_finite()) {
        return Err(bad("a rotation and a translation, row by row, with [0, 0, 0, 1] last"));
    }
    if (rotation - Matrix3::identity()).norm() + translation.vector.norm() < 1e-4 {
        let expected = "a measured pose: tools write the identity as a placeholder before they have a result";
        return Err(CameraError::Value { key, found: "the identity".into(), expected });
    }
    // Newton's iteration for the nearest rotation squares the error each time.
    let nearest = (0..4).fold(rotation, |r, _| r * (3.0 * Matrix3::identity() - r.transpose() * r) / 2.0);
    Ok(Isometry3::from_parts(translation, Rotation3::from_matrix_unchecked(nearest).into()))
}
