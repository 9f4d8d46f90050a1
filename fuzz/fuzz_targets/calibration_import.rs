//! Any file is either refused, or gives values that a cameras file takes.

#![no_main]

use rgbs_camera::import::{Options, import};

const CAMERAS: &str = include_str!("../../calibration/cameras.toml");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = Options { size: Some([640, 480]), ..Options::default() };
    let Ok(imported) = import("Tc_c2b", bytes, &options) else { return };
    assert!(imported.lens.is_none_or(|lens| lens.intrinsics().is_ok()));
    assert!(imported.pose.is_none_or(|pose| pose.rows().as_flattened().iter().all(|x| x.abs() <= 5.0)));
    let writable = imported.pose.is_none_or(|pose| pose.mount.is_some() && !pose.guess);
    assert_eq!(rgbs_camera::update(CAMERAS, "left", None, &imported).is_ok(), writable);
});
