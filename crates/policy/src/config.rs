//! LeRobot's `config.json`. Defaults changed between its releases, so every value comes from the file.

use std::fmt::Debug;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::folder::{Folder, parse};
use crate::sampler::Schedule;
use crate::{PolicyError, Result};

pub const FILE: &str = "config.json";
pub const STATE: &str = "observation.state";
pub const ACTION: &str = "action";

/// No width may pass this, so that no product of sizes overflows.
const MAX_WIDTH: usize = 65_536;
/// No tensor's size shows these two, so nothing else bounds the memory that they take.
const MAX_HORIZON: usize = 1024;
const MAX_IMAGE_SIDE: usize = 4096;

/// What a policy takes and gives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Shape {
    /// The NAME of each `observation.images.NAME`, in the order in which the network is conditioned on them.
    pub cameras: Vec<String>,
    /// Before the policy's own resize and crop. Zero without cameras.
    pub image_width: usize,
    pub image_height: usize,
    /// Whether each frame comes with a saliency map.
    pub saliency: bool,
    pub history: usize,
    pub horizon: usize,
    pub action_steps: usize,
    pub state_dim: usize,
    /// Zero unless the policy takes an environment state.
    pub environment_dim: usize,
    pub action_dim: usize,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Feature {
    #[serde(rename = "type")]
    pub kind: String,
    pub shape: Vec<usize>,
}

/// The keys that shape the network. The others matter only to training.
#[derive(Clone, Debug, Deserialize)]
pub struct Settings {
    input_features: Map<String, Value>,
    output_features: Map<String, Value>,
    n_obs_steps: usize,
    horizon: usize,
    n_action_steps: usize,
    vision_backbone: String,
    resize_shape: Option<[usize; 2]>,
    crop_ratio: Option<f64>,
    crop_shape: Option<[usize; 2]>,
    fusion: Option<String>,
    backbone_stages: Option<usize>,
    pub use_group_norm: bool,
    pub spatial_softmax_num_keypoints: usize,
    pub use_separate_rgb_encoder_per_camera: bool,
    pub down_dims: Vec<usize>,
    pub kernel_size: usize,
    pub n_groups: usize,
    pub diffusion_step_embed_dim: usize,
    pub use_film_scale_modulation: bool,
}

pub struct Config {
    pub settings: Settings,
    pub schedule: Schedule,
    pub shape: Shape,
    /// The full keys, in the order of `shape.cameras`.
    pub camera_keys: Vec<String>,
    pub environment_key: Option<String>,
    /// Blocks in each stage of the ResNet.
    pub stages: &'static [usize],
    /// Height and width after the resize, then after the crop.
    pub resized: [usize; 2],
    pub cropped: [usize; 2],
}

pub fn require(good: bool, key: &str, found: impl Debug, expected: impl ToString) -> Result<()> {
    if good { Ok(()) } else { Err(PolicyError::setting(FILE, key, found, expected)) }
}

pub fn within(key: &str, found: usize, most: usize) -> Result<usize> {
    require((1..=most).contains(&found), key, found, format!("1 to {most}"))?;
    Ok(found)
}

/// `front` for `observation.images.front`, and `image` for the older `observation.image`.
pub fn camera_name(key: &str) -> &str {
    key.strip_prefix("observation.images.").or(key.strip_prefix("observation.")).unwrap_or(key)
}

impl Config {
    pub fn read(folder: &Folder) -> Result<Self> {
        #[derive(Deserialize)]
        struct Kind {
            r#type: String,
        }
        let text = folder.text(FILE, "name a policy folder, such as LeRobot's checkpoints/last/pretrained_model")?;
        let kind = parse::<Kind>(FILE, &text)?.r#type;
        let plugin = kind == "rgbs_diffusion";
        require(plugin || kind == "diffusion", "type", &kind, "\"diffusion\" or \"rgbs_diffusion\"")?;
        let (settings, schedule): (Settings, Schedule) = (parse(FILE, &text)?, parse(FILE, &text)?);
        settings.check()?;
        schedule.check()?;

        let (inputs, outputs) = (features(&settings.input_features)?, features(&settings.output_features)?);
        let cameras: Vec<_> = inputs.iter().filter(|(_, feature)| feature.kind == "VISUAL").collect();
        let environment_key = inputs.iter().find(|(_, feature)| feature.kind == "ENV").map(|(key, _)| key.clone());
        let sees = !cameras.is_empty() || environment_key.is_some();
        require(sees, "input_features", keys(&inputs), "a camera or an environment state among them")?;
        let image = image_size(&cameras)?;
        let (resized, cropped) = if cameras.is_empty() { (image, image) } else { settings.resize_and_crop(image)? };

        let fusion = if plugin { settings.fusion.as_deref().unwrap_or_default() } else { "vision_only" };
        require(["rgbs", "vision_only"].contains(&fusion), "fusion", fusion, "\"rgbs\" or \"vision_only\"")?;
        let stages: &[usize] = match settings.vision_backbone.as_str() {
            "resnet34" => &[3, 4, 6, 3],
            name if name == "resnet18" || cameras.is_empty() => &[2, 2, 2, 2],
            name => return Err(PolicyError::setting(FILE, "vision_backbone", name, "\"resnet18\" or \"resnet34\"")),
        };
        let kept = if plugin { within("backbone_stages", settings.backbone_stages.unwrap_or(0), 4)? } else { 4 };

        let shape = Shape {
            cameras: cameras.iter().map(|(key, _)| camera_name(key).into()).collect(),
            image_width: image[1],
            image_height: image[0],
            saliency: fusion == "rgbs",
            history: settings.n_obs_steps,
            horizon: settings.horizon,
            action_steps: settings.n_action_steps,
            state_dim: vector_length("input_features", &inputs, STATE)?,
            environment_dim: environment_key
                .as_ref()
                .map_or(Ok(0), |key| vector_length("input_features", &inputs, key))?,
            action_dim: vector_length("output_features", &outputs, ACTION)?,
        };
        let camera_keys = cameras.iter().map(|(key, _)| key.clone()).collect();
        Ok(Self { settings, schedule, shape, camera_keys, environment_key, stages: &stages[..kept], resized, cropped })
    }

    /// The values that one observation adds to the conditioning.
    pub fn observation_width(&self) -> usize {
        let features = self.shape.cameras.len() * 2 * self.settings.spatial_softmax_num_keypoints;
        self.shape.state_dim + features + self.shape.environment_dim
    }
}

impl Settings {
    fn check(&self) -> Result<()> {
        let Self { horizon, down_dims, kernel_size, n_groups, diffusion_step_embed_dim: embedding, .. } = self;
        within("horizon", *horizon, MAX_HORIZON)?;
        within("n_obs_steps", self.n_obs_steps, *horizon)?;
        within("n_action_steps", self.n_action_steps, horizon - self.n_obs_steps + 1)?;
        within("spatial_softmax_num_keypoints", self.spatial_softmax_num_keypoints, MAX_WIDTH)?;
        within("kernel_size", *kernel_size, MAX_HORIZON)?;
        within("n_groups", *n_groups, MAX_WIDTH)?;
        within("diffusion_step_embed_dim", *embedding, MAX_WIDTH)?;
        require(kernel_size % 2 == 1, "kernel_size", kernel_size, "an odd number")?;
        require(*embedding >= 4 && embedding % 2 == 0, "diffusion_step_embed_dim", embedding, "an even number from 4")?;
        let levels = down_dims.len();
        require(levels > 0, "down_dims", down_dims, "at least one width")?;
        let halves = horizon.trailing_zeros() as usize >= levels;
        require(halves, "horizon", horizon, format!("a multiple of 2^{levels}, as `down_dims` has {levels} levels"))?;
        for &width in down_dims {
            within("down_dims", width, MAX_WIDTH)?;
            require(width % n_groups == 0, "down_dims", down_dims, format!("multiples of `n_groups`, {n_groups}"))?;
        }
        let groups = crate::unet::FINAL_GROUPS;
        require(down_dims[0] % groups == 0, "down_dims", down_dims, format!("a multiple of {groups} first"))
    }

    fn resize_and_crop(&self, image: [usize; 2]) -> Result<([usize; 2], [usize; 2])> {
        let Some(resized) = self.resize_shape else {
            let cropped = self.crop_shape.unwrap_or(image);
            let fits = (0..2).all(|axis| (1..=image[axis]).contains(&cropped[axis]));
            require(fits, "crop_shape", cropped, format!("a size within the image's {image:?}"))?;
            return Ok((image, cropped));
        };
        for side in resized {
            within("resize_shape", side, MAX_IMAGE_SIDE)?;
        }
        // With a resize, LeRobot derives the crop from the ratio whatever `crop_shape` says.
        let ratio = self.crop_ratio.unwrap_or(1.0);
        let cropped = resized.map(|side| (side as f64 * ratio) as usize);
        require(ratio <= 1.0 && !cropped.contains(&0), "crop_ratio", ratio, "at most 1, and enough for a pixel")?;
        Ok((resized, cropped))
    }
}

/// In the file's order, which is the order of the cameras in the conditioning.
fn features(map: &Map<String, Value>) -> Result<Vec<(String, Feature)>> {
    let parse = |(key, value): (&String, &Value)| match Feature::deserialize(value) {
        Ok(feature) => Ok((key.clone(), feature)),
        Err(cause) => Err(PolicyError::malformed(FILE, format!("feature `{key}`: {cause}"))),
    };
    map.iter().map(parse).collect()
}

fn keys(features: &[(String, Feature)]) -> Vec<&String> {
    features.iter().map(|(key, _)| key).collect()
}

fn vector_length(section: &str, features: &[(String, Feature)], key: &str) -> Result<usize> {
    let Some((_, Feature { shape, .. })) = features.iter().find(|(name, _)| name == key) else {
        return Err(PolicyError::setting(FILE, section, keys(features), format!("`{key}` among them")));
    };
    require(shape.len() == 1, key, shape, "a shape of one dimension")?;
    within(key, shape[0], MAX_WIDTH)
}

fn image_size(cameras: &[&(String, Feature)]) -> Result<[usize; 2]> {
    let Some((first_key, Feature { shape: first, .. })) = cameras.first() else { return Ok([0, 0]) };
    for (key, Feature { shape, .. }) in cameras {
        require(shape.len() == 3 && shape[0] == 3, key, shape, "an RGB image, [3, height, width]")?;
        require(shape == first, key, shape, format!("{first:?}, as for `{first_key}`"))?;
    }
    Ok([within(first_key, first[1], MAX_IMAGE_SIDE)?, within(first_key, first[2], MAX_IMAGE_SIDE)?])
}
