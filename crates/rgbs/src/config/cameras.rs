//! The rig file's cameras, joined with their calibration.

use std::collections::HashSet;

use miette::{Result, bail};
use rgbs_camera::{Calibration, CalibrationEntry, Example, Intrinsics};
use serde::Deserialize;
use toml::Spanned;

use super::File;

/// A factory calibration and a good one of one's own differ by less than this, as a part of the focal length.
const INTRINSICS_TOLERANCE: f64 = 0.04;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CameraEntry {
    name: String,
    serial: Option<String>,
    width: usize,
    height: usize,
    rate_hz: u32,
    exposure: Option<f64>,
    gain: Option<u32>,
    white_balance: Option<u32>,
    mains_hz: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CamerasFile {
    #[serde(rename = "format")]
    _format: i64,
    camera: Vec<Spanned<CalibrationEntry>>,
}

#[derive(Clone)]
pub struct Camera {
    /// For the size at which the camera runs.
    pub calibration: Calibration,
    pub example: Example,
    /// Its serial is empty if the rig file gives none.
    pub capture: rgbs_realsense::Config,
}

impl Camera {
    /// Takes the device's own intrinsics where the calibration has none, and refuses a calibration that cannot be
    /// this camera's. Returns whether anything changed.
    pub fn adopt(&mut self, device: &Intrinsics) -> Result<bool> {
        let (name, ours) = (&self.calibration.name, &mut self.calibration.intrinsics);
        let gaps = [ours.fx - device.fx, ours.fy - device.fy, ours.cx - device.cx, ours.cy - device.cy];
        if self.example.intrinsics() {
            return Ok(std::mem::replace(ours, *device) != *device);
        }
        if gaps.iter().any(|gap| gap.abs() > INTRINSICS_TOLERANCE * device.fx) {
            bail!(
                "camera `{name}` is calibrated as {ours:?}, but reports {device:?}; the calibration is for another \
                 camera or another size, so import the right one with `rgbs calibrate import`"
            );
        }
        Ok(false)
    }
}

pub(super) fn load(entries: &[Spanned<CameraEntry>], rig: &File, file: &File) -> Result<Vec<Camera>> {
    let CamerasFile { camera: calibrations, .. } = file.parse()?;
    listed_once(rig, entries, |camera| Some(&camera.name))?;
    listed_once(rig, entries, |camera| camera.serial.as_ref())?;
    listed_once(file, &calibrations, |camera| Some(&camera.name))?;
    entries.iter().map(|entry| join(entry, rig, &calibrations, file)).collect()
}

fn listed_once<T>(file: &File, entries: &[Spanned<T>], key: impl Fn(&T) -> Option<&String>) -> Result<()> {
    let mut seen = HashSet::new();
    for entry in entries {
        if let Some(twice) = key(entry.get_ref()).filter(|key| !seen.insert(*key)) {
            return Err(file.error(entry.span(), format!("`{twice}` is listed twice")));
        }
    }
    Ok(())
}

fn join(
    entry: &Spanned<CameraEntry>,
    rig: &File,
    calibrations: &[Spanned<CalibrationEntry>],
    file: &File,
) -> Result<Camera> {
    let CameraEntry { ref name, ref serial, width, height, rate_hz, exposure, gain, white_balance, mains_hz } =
        *entry.get_ref();
    let blame = |problem: String| rig.error(entry.span(), format!("camera `{name}` {problem}"));
    if !(10..=300).contains(&rate_hz) {
        return Err(blame(format!("has `rate_hz` {rate_hz}, expected 10 to 300")));
    }
    let found = calibrations.iter().find(|calibration| calibration.get_ref().name == *name);
    let found = found.ok_or_else(|| {
        let names: Vec<_> = calibrations.iter().map(|calibration| &calibration.get_ref().name).collect();
        let fix = "correct the name, or add it with `rgbs calibrate import`";
        blame(format!("has no calibration in {}, which has {names:?}; {fix}", file.path.display()))
    })?;
    let mut calibration = Calibration::new(found.get_ref()).map_err(|error| file.error(found.span(), error))?;
    if let Some((ours, theirs)) =
        serial.as_ref().zip(calibration.serial.as_ref()).filter(|(ours, theirs)| ours != theirs)
    {
        return Err(blame(format!(
            "has the serial {ours}, but its calibration is for {theirs}; swap them back or calibrate again"
        )));
    }
    calibration.intrinsics = calibration.intrinsics.in_mode(width, height);
    calibration.intrinsics.check().map_err(|error| blame(format!("cannot run at {width}x{height}: {error}")))?;
    let capture = rgbs_realsense::Config {
        serial: serial.clone().unwrap_or_default(),
        width,
        height,
        rate_hz,
        exposure,
        gain,
        white_balance,
        mains_hz,
    };
    if serial.is_some() {
        capture.check().map_err(|error| blame(format!("has a bad setting: {error}")))?;
    }
    Ok(Camera { calibration, example: found.get_ref().example, capture })
}
