//! From a file's transform, in its own direction, axes and unit, to `camera_from_mount`.

use nalgebra::{Isometry3, Matrix3, Point3, Rotation3, Translation3, Vector3};
use serde::Deserialize;

use super::{Options, Result, refuse};
use crate::Mount;
use crate::calibration::rigid;

/// A D435's colour imager lies this far to the left of its depth imager (realsense-ros, `_d435.urdf.xacro`).
const COLOUR_OFFSET_M: f64 = 0.015;
/// No camera fits this close to the base's or the flange's origin.
const NEAREST_M: f64 = 0.01;
/// A wrist camera is no further from the flange than this, and a fixed one no further from the base than that.
const FURTHEST_ON_WRIST_M: f64 = 0.4;
const FURTHEST_M: f64 = 5.0;
/// The middle of the table in front of an xArm6, in its base's frame.
const WORKSPACE_M: Point3<f64> = Point3::new(0.4, 0.0, 0.15);
/// Half of a D435's widest colour view.
const HALF_VIEW_DEG: f64 = 35.0;
/// By this much the inverse must aim better for a transform to look inverted.
const BETTER_DEG: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    /// Takes points from the mount's frame to the camera's: the extrinsic matrix.
    CameraFromMount,
    /// The camera's pose in the mount's frame.
    MountFromCamera,
}

/// Which of the camera's frames a transform is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Axes {
    /// x right, y down, z forward.
    Optical,
    /// x forward, y left, z up.
    Body,
    /// Optical axes at a D435's depth imager.
    DepthOptical,
    /// Body axes at a D435's depth imager.
    CameraLink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    M,
    Cm,
    Mm,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pose {
    pub camera_from_mount: Isometry3<f64>,
    /// `None` where neither the file nor the distance tells.
    pub mount: Option<Mount>,
    /// It is where a solver starts, not what it found.
    pub guess: bool,
}

impl Pose {
    pub fn rows(&self) -> [[f64; 4]; 4] {
        // Twelve decimals drop the dust of the conversions, and adding zero drops the sign of a zero.
        self.camera_from_mount.to_matrix().transpose().map(|x| (x * 1e12).round() / 1e12 + 0.0).into()
    }

    /// Of the camera, in the mount's frame.
    pub fn position(&self) -> [f64; 3] {
        self.camera_from_mount.inverse().translation.vector.into()
    }
}

/// A transform as a file gives it.
pub struct Written {
    pub rows: [[f64; 4]; 4],
    pub direction: Option<Direction>,
    pub axes: Option<Axes>,
    pub mount: Option<Mount>,
}

impl Written {
    pub fn resolve(&self, options: &Options, notes: &mut Vec<String>) -> Result<Pose> {
        if self.rows[3][..3].iter().any(|x| x.abs() > 1e-3) && self.rows.map(|row| row[3]) == [0.0, 0.0, 0.0, 1.0] {
            return refuse!(
                "the transform has its translation in the last row, expected the last column; transpose it"
            );
        }
        let mut written = rigid("transform", &self.rows)?;
        written.translation.vector *= match options.unit {
            None | Some(Unit::M) => 1.0,
            Some(Unit::Cm) => 0.01,
            Some(Unit::Mm) => 0.001,
        };
        let distance = written.translation.vector.norm();
        let mount = stated("--mount", options.mount, self.mount, notes);
        check_distance(distance, mount)?;
        let mount = mount.or((distance > FURTHEST_ON_WRIST_M).then_some(Mount::Base));

        let direction = stated("--direction", options.direction, self.direction, notes);
        let (Some(direction), Some(axes)) = (direction, stated("--axes", options.axes, self.axes, notes)) else {
            return ambiguous(&written, direction, options.axes.or(self.axes), mount);
        };
        if matches!(axes, Axes::DepthOptical | Axes::CameraLink) {
            notes.push(
                "the pose was the depth imager's, so it was moved a nominal 15 mm to a D435's colour imager".into(),
            );
        }
        let camera_from_mount = convert(&written, direction, axes);
        match mount {
            Some(Mount::Base) => check_aim(&written, direction, axes, options, notes)?,
            Some(Mount::Flange) => {}
            None => {
                notes.push("the file does not say whether the camera is fixed or on the wrist; `--mount` does".into())
            }
        }
        Ok(Pose { camera_from_mount, mount, guess: false })
    }
}

fn stated<T: PartialEq>(option: &str, stated: Option<T>, written: Option<T>, notes: &mut Vec<String>) -> Option<T> {
    if stated.is_some() && written.is_some() && stated != written {
        notes.push(format!("`{option}` overrides what the file says"));
    }
    stated.or(written)
}

fn convert(written: &Isometry3<f64>, direction: Direction, axes: Axes) -> Isometry3<f64> {
    let optical_from_body = Rotation3::from_matrix_unchecked(Matrix3::new(0., -1., 0., 0., 0., -1., 1., 0., 0.));
    let rotation =
        if matches!(axes, Axes::Body | Axes::CameraLink) { optical_from_body } else { Rotation3::identity() };
    let offset = if matches!(axes, Axes::DepthOptical | Axes::CameraLink) { COLOUR_OFFSET_M } else { 0.0 };
    let camera_from_frame = Isometry3::from_parts(Translation3::new(offset, 0.0, 0.0), rotation.into());
    camera_from_frame * if direction == Direction::CameraFromMount { *written } else { written.inverse() }
}

fn check_distance(distance: f64, mount: Option<Mount>) -> Result<()> {
    let (furthest, origin, or) = match mount {
        Some(Mount::Flange) => (FURTHEST_ON_WRIST_M, "the flange", ", or `--mount base` for a fixed camera"),
        _ => (FURTHEST_M, "its mount", ""),
    };
    if distance > furthest {
        return refuse!(
            "the camera would be {distance:.2} metres from {origin}, expected {furthest} at most; \
             if the file is in millimetres, state `--unit mm` (or `--unit cm`){or}"
        );
    }
    if distance < NEAREST_M {
        return refuse!(
            "the camera would be {distance:.4} metres from {origin}, expected {NEAREST_M} at least; \
             check the translation and any `--unit`"
        );
    }
    Ok(())
}

/// How far the workspace lies from the optical axis, in degrees.
fn miss(camera_from_base: &Isometry3<f64>) -> f64 {
    (camera_from_base * WORKSPACE_M).coords.angle(&Vector3::z()).to_degrees()
}

fn check_aim(
    written: &Isometry3<f64>,
    direction: Direction,
    axes: Axes,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<()> {
    let [ours, inverse] = [written, &written.inverse()].map(|written| miss(&convert(written, direction, axes)));
    let aim = format!("the camera would look {ours:.0}° away from the table in front of the robot");
    if inverse < HALF_VIEW_DEG && inverse + BETTER_DEG < ours {
        let doubt = format!("the transform looks inverted: {aim}, and with its inverse {inverse:.0}°");
        if ours > HALF_VIEW_DEG && options.direction.is_none() {
            let [kept, turned] = match direction {
                Direction::CameraFromMount => ["camera-from-mount", "mount-from-camera"],
                Direction::MountFromCamera => ["mount-from-camera", "camera-from-mount"],
            };
            return refuse!("{doubt}; state `--direction {turned}` to invert it, or `--direction {kept}` to keep it");
        }
        notes.push(doubt);
    } else if ours > HALF_VIEW_DEG {
        notes.push(format!("{aim}: check the direction and the axes"));
    }
    Ok(())
}

fn ambiguous<T>(
    written: &Isometry3<f64>,
    direction: Option<Direction>,
    axes: Option<Axes>,
    mount: Option<Mount>,
) -> Result<T> {
    let mut message = String::from("the file does not say what its transform means");
    if direction.is_none() {
        message += ". State `--direction camera-from-mount` if it takes points from the robot to the camera, as \
                    EasyHEC's does, or `--direction mount-from-camera` if it is the camera's pose";
    }
    if axes.is_none() {
        message +=
            ". State `--axes optical` for x right, y down, z forward, or `--axes body` for x forward, y left, z up";
    }
    let directions =
        [(Direction::CameraFromMount, "camera-from-mount"), (Direction::MountFromCamera, "mount-from-camera")];
    let readings =
        directions.into_iter().flat_map(|way| [(way, (Axes::Optical, "optical")), (way, (Axes::Body, "body"))]);
    let fitting: Vec<String> = readings
        .filter(|((direction, _), (axes, _))| miss(&convert(written, *direction, *axes)) < HALF_VIEW_DEG)
        .map(|((_, direction), (_, axes))| format!("`--direction {direction} --axes {axes}`"))
        .collect();
    if mount == Some(Mount::Base) && !fitting.is_empty() {
        message += &format!(". The camera faces the table in front of the robot with {}", fitting.join(" or "));
    }
    refuse!("{message}")
}
