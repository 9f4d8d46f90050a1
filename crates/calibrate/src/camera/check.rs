//! Whether a camera's calibration still holds.

use serde::Serialize;

use super::of_camera;
use crate::{Geometry, Sighting};

pub const WARN_PX: f64 = 10.0;
/// In the paper, an offset of this size costs a fifth to a half of the occluded successes.
pub const FAIL_PX: f64 = 25.0;
pub const FEWEST_CHECKS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Good,
    Warning,
    Failed,
    /// There were too few clicks to tell.
    Unseen,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub clicks: usize,
    /// The mean, without the worst click, which may be a slip.
    pub error_px: Option<f64>,
    pub worst_px: Option<f64>,
    pub verdict: Verdict,
}

/// How well `geometry` predicts clicks that it was not made from.
pub fn verify(geometry: &Geometry, camera: usize, sightings: &[Sighting]) -> Check {
    let errors: Vec<f64> = of_camera(sightings, camera).iter().map(|sighting| geometry.error(sighting)).collect();
    let (clicks, worst_px) = (errors.len(), errors.iter().copied().reduce(f64::max));
    let mean_without = |worst: f64| (errors.iter().sum::<f64>() - worst) / (clicks - 1) as f64;
    let error_px = worst_px.filter(|_| clicks >= FEWEST_CHECKS).map(mean_without);
    let verdict = match error_px {
        None => Verdict::Unseen,
        Some(..=WARN_PX) => Verdict::Good,
        Some(..=FAIL_PX) => Verdict::Warning,
        Some(_) => Verdict::Failed,
    };
    Check { clicks, error_px, worst_px, verdict }
}
