//! LeRobot's `config.json`. Defaults changed between its releases, so every value comes from the file.

use std::fmt::Debug;

use rgbs_core::Manifest;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::backbone::map_shape;
use crate::folder::{Folder, parse};
use crate::fusion::ATTENTION_HEADS;
use crate::layers::Builder;
use crate::sampler::Schedule;
use crate::{Fusion, PolicyError, Result, act, mlp, unet};

pub const FILE: &str = "config.json";
pub const STATE: &str = "observation.state";
pub const TOUCH: &str = "observation.touch";
pub const ACTION: &str = "action";

/// No width may pass this, so that no product of sizes overflows.
pub const MAX_WIDTH: usize = 65_536;
/// No tensor's size shows these, so nothing else bounds the memory that they take.
pub const MAX_HORIZON: usize = 1024;
const MAX_IMAGE_SIDE: usize = Manifest::MAX_IMAGE_SIDE;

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
    pub fusion: Fusion,
    /// Zero unless the fusion takes each node's reading.
    pub touch_nodes: usize,
    pub history: usize,
    /// The rows that the head predicts. Diffusion Policy's start with the history, so its plans have fewer.
    pub horizon: usize,
    pub plan_rows: usize,
    pub action_steps: usize,
    /// Whether a plan is averaged with the earlier ones that reach its rows.
    pub ensembles: bool,
    pub state_dim: usize,
    /// Zero unless the policy takes an environment state.
    pub environment_dim: usize,
    pub action_dim: usize,
    /// For so many of the first joints the head gives offsets from the newest state.
    pub relative_joints: usize,
}

impl Shape {
    /// The rows of a plan that are meant to be executed. Ensembling uses them all.
    pub fn executed_rows(&self) -> usize {
        if self.ensembles { self.plan_rows } else { self.action_steps }
    }

    /// How many of the newest observations a plan may depend on.
    pub fn memory(&self) -> usize {
        if self.ensembles { self.plan_rows } else { self.history }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Feature {
    #[serde(rename = "type")]
    pub kind: String,
    pub shape: Vec<usize>,
}

/// The keys that all heads share. Those that neither this nor a head reads matter only to training.
#[derive(Deserialize)]
struct Settings {
    input_features: Map<String, Value>,
    output_features: Map<String, Value>,
    n_obs_steps: usize,
    n_action_steps: usize,
    vision_backbone: String,
    resize_shape: Option<[usize; 2]>,
    crop_ratio: Option<f64>,
    crop_shape: Option<[usize; 2]>,
}

/// The keys that the plugin adds. Its first checkpoints lack those with a default.
#[derive(Deserialize)]
struct Plugin {
    fusion: Fusion,
    backbone_stages: usize,
    #[serde(default)]
    touch_dim: usize,
    #[serde(default)]
    contact_threshold: f32,
    #[serde(default)]
    relative_joints: usize,
}

pub enum HeadSettings {
    Diffusion(unet::Settings, Schedule),
    Mlp(mlp::Settings),
    Act(act::Settings),
}

pub struct Config {
    pub head: HeadSettings,
    pub shape: Shape,
    /// The full keys, in the order of `shape.cameras`.
    pub camera_keys: Vec<String>,
    pub environment_key: Option<String>,
    /// Blocks in each stage of the ResNet.
    pub stages: &'static [usize],
    /// Height and width after the resize, then after the crop.
    pub resized: [usize; 2],
    pub cropped: [usize; 2],
    pub touch_dim: usize,
    pub contact_threshold: f32,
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
        let (head, settings) = (HeadSettings::read(&kind, &text)?, parse::<Settings>(FILE, &text)?);
        let Plugin { fusion, backbone_stages, touch_dim, contact_threshold, relative_joints } =
            if kind.starts_with("rgbs_") { Plugin::read(&text)? } else { Plugin::STOCK };
        let history = settings.n_obs_steps;
        let (horizon, plan_rows) = match head {
            HeadSettings::Diffusion(unet::Settings { horizon, .. }, _) => {
                (horizon, horizon + 1 - within("n_obs_steps", history, horizon)?)
            }
            HeadSettings::Mlp(mlp::Settings { chunk_size, .. })
            | HeadSettings::Act(act::Settings { chunk_size, .. }) => (chunk_size, chunk_size),
        };

        let (inputs, outputs) = (features(&settings.input_features)?, features(&settings.output_features)?);
        let cameras: Vec<_> = inputs.iter().filter(|(_, feature)| feature.kind == "VISUAL").collect();
        let (count, most) = (cameras.len(), Manifest::MAX_CAMERAS);
        require(count <= most, "input_features", format_args!("{count} cameras"), format!("at most {most}"))?;
        let environment_key = inputs.iter().find(|(_, feature)| feature.kind == "ENV").map(|(key, _)| key.clone());
        let sees = !cameras.is_empty() || environment_key.is_some();
        require(sees, "input_features", keys(&inputs), "a camera or an environment state among them")?;
        require(!cameras.is_empty() || fusion == Fusion::VisionOnly, "input_features", keys(&inputs), "a camera")?;
        let image = image_size(&cameras)?;
        let (resized, cropped) = if cameras.is_empty() { (image, image) } else { settings.resize_and_crop(image)? };

        let stages: &[usize] = match settings.vision_backbone.as_str() {
            "resnet34" => &[3, 4, 6, 3],
            name if name == "resnet18" || cameras.is_empty() => &[2, 2, 2, 2],
            name => return Err(PolicyError::setting(FILE, "vision_backbone", name, "\"resnet18\" or \"resnet34\"")),
        };

        let shape = Shape {
            cameras: cameras.iter().map(|(key, _)| camera_name(key).into()).collect(),
            image_width: image[1],
            image_height: image[0],
            saliency: fusion.reads_saliency(),
            fusion,
            touch_nodes: if fusion.reads_touch() { vector_length("input_features", &inputs, TOUCH)? } else { 0 },
            history: within("n_obs_steps", history, MAX_HORIZON)?,
            horizon,
            plan_rows,
            action_steps: within("n_action_steps", settings.n_action_steps, plan_rows)?,
            ensembles: matches!(&head, HeadSettings::Act(act) if act.temporal_ensemble_coeff.is_some()),
            state_dim: vector_length("input_features", &inputs, STATE)?,
            environment_dim: environment_key
                .as_ref()
                .map_or(Ok(0), |key| vector_length("input_features", &inputs, key))?,
            action_dim: vector_length("output_features", &outputs, ACTION)?,
            relative_joints,
        };
        let joints = shape.state_dim.min(shape.action_dim);
        require(relative_joints <= joints, "relative_joints", relative_joints, format!("0 to {joints}"))?;
        let camera_keys = cameras.iter().map(|(key, _)| key.clone()).collect();
        let stages = &stages[..backbone_stages];
        let config =
            Self { head, shape, camera_keys, environment_key, stages, resized, cropped, touch_dim, contact_threshold };
        if let HeadSettings::Act(act) = &config.head {
            act.check_with(&config)?;
        }
        Ok(config)
    }

    pub fn schedule(&self) -> Option<&Schedule> {
        if let HeadSettings::Diffusion(_, schedule) = &self.head { Some(schedule) } else { None }
    }

    /// An offset so many periods ahead is in normalised units. The plugin's `offsets.py` says why others are scaled.
    pub fn offset_periods(&self, builder: &mut impl Builder) -> Result<f32> {
        let stored = (self.shape.relative_joints > 0).then(|| builder.buffer("offset_periods", &[1])).transpose()?;
        Ok(stored.into_iter().flatten().next().unwrap_or(1.0))
    }

    pub fn group_norm(&self) -> bool {
        matches!(&self.head, HeadSettings::Diffusion(unet, _) if unet.use_group_norm)
    }

    /// The cameras that share a backbone.
    pub fn batch(&self) -> usize {
        match &self.head {
            HeadSettings::Diffusion(unet, _) if unet.use_separate_rgb_encoder_per_camera => 1,
            _ => self.shape.cameras.len().max(1),
        }
    }

    /// The values in one vector of visual features.
    pub fn feature_width(&self) -> usize {
        match &self.head {
            HeadSettings::Diffusion(unet, _) => 2 * unet.spatial_softmax_num_keypoints,
            HeadSettings::Mlp(mlp) => 2 * mlp.spatial_softmax_num_keypoints,
            HeadSettings::Act(act) => act.dim_model,
        }
    }

    /// The rows and columns of one camera's feature vectors.
    pub fn feature_grid(&self) -> [usize; 2] {
        match &self.head {
            HeadSettings::Act(act) => act.patch().output_size(map_shape(self.cropped, self.stages.len()).1),
            _ => [1, 1],
        }
    }

    /// Of all cameras.
    pub fn feature_vectors(&self) -> usize {
        self.shape.cameras.len() * self.feature_grid().iter().product::<usize>()
    }

    pub fn extra_width(&self) -> usize {
        self.shape.fusion.extra_vectors(self.shape.cameras.len()) * self.touch_dim
    }

    /// An observation's vector is its state, its features, the fusion's extra vector and any environment state.
    pub fn observation_width(&self) -> usize {
        let features = self.feature_vectors() * self.feature_width();
        self.shape.state_dim + features + self.extra_width() + self.shape.environment_dim
    }
}

impl HeadSettings {
    fn read(kind: &str, text: &str) -> Result<Self> {
        let head = match kind {
            "diffusion" | "rgbs_diffusion" => Self::Diffusion(parse(FILE, text)?, parse(FILE, text)?),
            "act" | "rgbs_act" => Self::Act(parse(FILE, text)?),
            "rgbs_mlp" => Self::Mlp(parse(FILE, text)?),
            _ => {
                let expected = "diffusion, act, rgbs_diffusion, rgbs_act or rgbs_mlp";
                return Err(PolicyError::setting(FILE, "type", kind, expected));
            }
        };
        match &head {
            Self::Diffusion(unet, schedule) => unet.check().and_then(|()| schedule.check()),
            Self::Mlp(mlp) => mlp.check(),
            Self::Act(act) => act.check(),
        }?;
        Ok(head)
    }
}

impl Plugin {
    const STOCK: Self = Self {
        fusion: Fusion::VisionOnly,
        backbone_stages: 4,
        touch_dim: 0,
        contact_threshold: 0.0,
        relative_joints: 0,
    };

    fn read(text: &str) -> Result<Self> {
        let plugin @ Self { fusion, touch_dim, contact_threshold: threshold, .. } = parse::<Self>(FILE, text)?;
        within("backbone_stages", plugin.backbone_stages, 4)?;
        if fusion.reads_touch() || fusion == Fusion::Late {
            let whole_heads = within("touch_dim", touch_dim, MAX_WIDTH)?.is_multiple_of(ATTENTION_HEADS);
            require(whole_heads, "touch_dim", touch_dim, format!("a multiple of {ATTENTION_HEADS}"))?;
        }
        let usable = fusion != Fusion::Binary || (0.0 < threshold && threshold < 1.0);
        require(usable, "contact_threshold", threshold, "a number between 0 and 1")?;
        Ok(plugin)
    }
}

impl Settings {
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
