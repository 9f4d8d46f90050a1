//! The rig file's `[mount]`: the palm's pose on the flange.

use miette::Result;
use rgbs_kinematics::{Pose, pose_from};
use rgbs_safety::Workspace;
use serde::Deserialize;
use toml::Spanned;

use super::File;

/// Anything larger is in another unit.
const MAX_MOUNT_M: f64 = 0.5;
const MAX_MOUNT_RAD: f64 = 6.3;
const MAX_MOUNT_ERROR_M: f64 = 0.1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MountEntry {
    #[serde(default)]
    pub example: bool,
    xyz: [f64; 3],
    rpy: [f64; 3],
    #[serde(default)]
    pub error: f64,
}

/// The guard is as wrong about the hand's height as the mount is, which can be more than its own margin.
pub(super) fn raise_floor(workspace: &mut Workspace, mount_error_m: f64) {
    workspace.min[2] += mount_error_m;
}

pub(super) fn mount_pose(mount: &Spanned<MountEntry>, file: &File) -> Result<Pose> {
    let MountEntry { xyz, rpy, error, .. } = *mount.get_ref();
    if !xyz.iter().all(|length| length.abs() <= MAX_MOUNT_M) {
        return Err(file.error(mount.span(), format!("`mount.xyz` is {xyz:?}, expected metres, {MAX_MOUNT_M} at most")));
    }
    if !rpy.iter().all(|angle| angle.abs() <= MAX_MOUNT_RAD) {
        return Err(file.error(mount.span(), format!("`mount.rpy` is {rpy:?}, expected radians, a full turn at most")));
    }
    if !(0.0..=MAX_MOUNT_ERROR_M).contains(&error) {
        let problem = format!("`mount.error` is {error}, expected 0 to {MAX_MOUNT_ERROR_M} metres");
        return Err(file.error(mount.span(), problem));
    }
    Ok(pose_from(xyz, rpy))
}
