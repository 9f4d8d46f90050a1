//! What a policy needs that LeRobot does not store. It travels from recording to dataset to policy folder.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ARM;

/// A manifest is about 1 kB.
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: u32,
    /// Observations, and rows of a plan, per second.
    pub rate_hz: u32,
    /// The order of the state and of the action.
    pub joints: Vec<String>,
    /// Always `"rad"`, with the flat hand at zero.
    pub units: String,
    /// Each is the NAME of an `observation.images.NAME`.
    pub cameras: Vec<String>,
    pub image: ImageSettings,
    pub saliency: SaliencySettings,
    /// In force during recording. A checkpoint that was trained elsewhere has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<MotionLimits>,
}

/// How a camera's frame becomes the network's image: a centre crop, then an antialiased resize.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageSettings {
    pub width: usize,
    pub height: usize,
    /// The side of the crop, as a fraction of the largest centred window with the image's aspect.
    /// `null` squeezes the whole frame in, whatever its aspect.
    pub crop: Option<f64>,
}

impl Default for ImageSettings {
    fn default() -> Self {
        Self { width: 224, height: 224, crop: Some(1.0) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SaliencySettings {
    /// Amplitude is `tanh(gamma * force / limit)`.
    pub gamma: f32,
    /// Sigma at no force and at a node's limit, in pixels of a 480-row camera frame. Equal values make it constant.
    pub sigma: [f32; 2],
}

impl Default for SaliencySettings {
    fn default() -> Self {
        Self { gamma: 2.0, sigma: [4.0, 12.0] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MotionLimits {
    pub arm: RateLimits,
    pub hand: RateLimits,
}

/// Per joint, in rad/s, rad/s² and rad/s³.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimits {
    pub speed: f64,
    pub acceleration: f64,
    pub jerk: f64,
}

impl MotionLimits {
    pub fn of(&self, joint: usize) -> &RateLimits {
        if joint < ARM { &self.arm } else { &self.hand }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("{0}")]
    Json(#[from] serde_json::Error),
    #[error("it has {0} bytes, expected a manifest of at most {MAX_BYTES}")]
    Length(usize),
    #[error("`{key}` is {found}, expected {expected}")]
    Value { key: &'static str, found: String, expected: &'static str },
}

impl Manifest {
    /// Its name in a policy folder and in a dataset's `meta/`.
    pub const FILE: &str = "rgbs.json";
    pub const FORMAT: u32 = 1;
    pub const MAX_CAMERAS: usize = 16;
    pub const MAX_IMAGE_SIDE: usize = 4096;

    pub fn from_json(text: &str) -> Result<Self, ManifestError> {
        if text.len() > MAX_BYTES {
            return Err(ManifestError::Length(text.len()));
        }
        let manifest: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        manifest.check()?;
        Ok(manifest)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a manifest has only string keys") + "\n"
    }

    pub fn period(&self) -> Duration {
        Duration::from_secs(1) / self.rate_hz
    }

    pub fn check(&self) -> Result<(), ManifestError> {
        fn require(
            good: bool,
            key: &'static str,
            found: impl std::fmt::Debug,
            expected: &'static str,
        ) -> Result<(), ManifestError> {
            if good { Ok(()) } else { Err(ManifestError::Value { key, found: format!("{found:?}"), expected }) }
        }
        let distinct = |names: &[String]| names.iter().collect::<std::collections::HashSet<_>>().len() == names.len();
        let ImageSettings { width, height, crop } = self.image;
        let SaliencySettings { gamma, sigma: [low, high] } = self.saliency;
        let side = 1..=Self::MAX_IMAGE_SIDE;
        require(self.format == Self::FORMAT, "format", self.format, "1; a later format needs a later rgbs")?;
        require((1..=250).contains(&self.rate_hz), "rate_hz", self.rate_hz, "1 to 250")?;
        require(self.units == "rad", "units", &self.units, "\"rad\"")?;
        require(distinct(&self.joints), "joints", &self.joints, "each name once")?;
        let cameras = self.cameras.len();
        require(cameras <= Self::MAX_CAMERAS, "cameras", format_args!("{cameras} names"), "at most 16")?;
        require(distinct(&self.cameras), "cameras", &self.cameras, "each name once")?;
        require(side.contains(&width) && side.contains(&height), "image", (width, height), "sides of 1 to 4096")?;
        require(crop.is_none_or(|c| c > 0.0 && c <= 1.0), "image.crop", crop, "above 0 and at most 1, or null")?;
        require(gamma > 0.0 && gamma.is_finite(), "saliency.gamma", gamma, "a positive number")?;
        require(0.0 < low && low <= high && high <= 480.0, "saliency.sigma", [low, high], "0 < first <= second <= 480")
    }
}
