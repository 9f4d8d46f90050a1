//! A task's `[observation]` table: what is recorded, and so what a policy trained on it sees.

use rgbs_core::{ImageSettings, Manifest, ManifestError, SaliencySettings};
use serde::Deserialize;

use super::Rig;

/// The paper's.
const RATE_HZ: u32 = 20;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ObservationEntry {
    rate_hz: u32,
    width: usize,
    height: usize,
    crop: Option<f64>,
    gamma: f32,
    sigma: [f32; 2],
}

impl Default for ObservationEntry {
    fn default() -> Self {
        let (ImageSettings { width, height, crop }, SaliencySettings { gamma, sigma }) = Default::default();
        Self { rate_hz: RATE_HZ, width, height, crop, gamma, sigma }
    }
}

impl ObservationEntry {
    pub fn manifest(&self, rig: &Rig) -> Result<Manifest, ManifestError> {
        let Self { rate_hz, width, height, crop, gamma, sigma } = *self;
        let manifest = rig.manifest(rate_hz, ImageSettings { width, height, crop }, SaliencySettings { gamma, sigma });
        manifest.check().map(|()| manifest)
    }
}
