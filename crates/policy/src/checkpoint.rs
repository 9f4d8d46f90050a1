//! A policy folder whose files agree with each other. No weight has been read yet.

use std::path::Path;

use rgbs_core::{Manifest, NODES};

use crate::act::Act;
use crate::config::{Config, FILE, HeadSettings, TOUCH, camera_name};
use crate::encoder::Encoder;
use crate::folder::Folder;
use crate::layers::Inventory;
use crate::mlp::Mlp;
use crate::processor::Processors;
use crate::tensors::TensorFile;
use crate::unet::Unet;
use crate::{PolicyError, Result, Shape};

const WEIGHTS: &str = "model.safetensors";
/// Two thirds of one count of the hand's encoders. Noise this small may move a normalised value by at most 1.
const SENSOR_NOISE_RAD: f32 = 1e-3;

pub struct Checkpoint {
    pub(crate) config: Config,
    pub(crate) processors: Processors,
    pub(crate) weights: TensorFile,
    manifest: Option<Manifest>,
}

impl Checkpoint {
    /// `path` is LeRobot's `pretrained_model` folder.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(&Folder::Disk(path), true)
    }

    /// As [`open`](Self::open), for replacing a manifest that may be damaged.
    pub fn open_without_manifest(path: &Path) -> Result<Self> {
        Self::read(&Folder::Disk(path), false)
    }

    /// From each file's name and bytes.
    pub fn from_files(files: &[(&str, &'static [u8])]) -> Result<Self> {
        Self::read(&Folder::Memory(files), true)
    }

    fn read(folder: &Folder, with_manifest: bool) -> Result<Self> {
        let mut config = Config::read(folder)?;
        let fix = "copy the whole policy folder; weights are read from safetensors only, and adapters must be merged";
        let weights = TensorFile::open(folder, WEIGHTS, fix)?;
        let mut inventory = Inventory::new(&weights);
        Encoder::build(&mut inventory, &config)?;
        match &config.head {
            HeadSettings::Diffusion(settings, _) => Unet::build(&mut inventory, &config, settings).map(drop),
            HeadSettings::Mlp(settings) => Mlp::build(&mut inventory, &config, settings).map(drop),
            HeadSettings::Act(settings) => Act::build(&mut inventory, &config, settings).map(drop),
        }?;
        config.offset_periods(&mut inventory)?;
        inventory.finish()?;

        let processors = Processors::read(folder, &config)?;
        // The cameras go by the names that they had in the dataset.
        for (name, key) in config.shape.cameras.iter_mut().zip(&mut config.camera_keys) {
            if let Some(source) = processors.renames.iter().filter(|(_, to)| *to == key).map(|(from, _)| from).min() {
                (*name, *key) = (camera_name(source).into(), source.clone());
            }
        }
        let manifest = match with_manifest.then(|| folder.text(Manifest::FILE, "")) {
            None | Some(Err(PolicyError::MissingFile { .. })) => None,
            Some(text) => {
                Some(Manifest::from_json(&text?).map_err(|cause| PolicyError::malformed(Manifest::FILE, cause))?)
            }
        };
        Ok(Self { config, processors, weights, manifest })
    }

    pub fn shape(&self) -> &Shape {
        &self.config.shape
    }

    /// Each camera's full key in a dataset, in the order of `shape().cameras`.
    pub fn camera_keys(&self) -> &[String] {
        &self.config.camera_keys
    }

    /// The folder's `rgbs.json`, if it has one.
    pub fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref()
    }

    /// Whether a robot described by `manifest` can run this policy. The cameras must be in the network's order.
    pub fn check_manifest(&self, manifest: &Manifest) -> Result<()> {
        let shape = self.shape();
        let mismatch = |key, found: &dyn std::fmt::Debug, expected: String| {
            let expected = format!("{expected} as in config.json");
            Err(PolicyError::setting(Manifest::FILE, key, found, expected))
        };
        if let Some(key) = &self.config.environment_key {
            let expected = "only cameras and joints: a robot cannot measure an environment state, so train without it";
            return Err(PolicyError::input("one of the policy's inputs", format!("`{key}`"), expected));
        }
        if ![0, NODES].contains(&shape.touch_nodes) {
            return Err(PolicyError::setting(FILE, TOUCH, [shape.touch_nodes], format!("the hand's [{NODES}] nodes")));
        }
        if manifest.cameras != shape.cameras {
            return mismatch("cameras", &manifest.cameras, format!("{:?}, in that order", shape.cameras));
        }
        if [shape.state_dim, shape.action_dim] != [manifest.joints.len(); 2] {
            let expected =
                format!("one name for each of {} state and {} action values", shape.state_dim, shape.action_dim);
            return mismatch("joints", &format_args!("{} names", manifest.joints.len()), expected);
        }
        let (width, height) = (manifest.image.width, manifest.image.height);
        if (width, height) != (shape.image_width, shape.image_height) {
            let expected = format!("{}x{}", shape.image_width, shape.image_height);
            return mismatch("image", &format_args!("{width}x{height}"), expected);
        }
        for (index, joint) in manifest.joints.iter().enumerate() {
            let change = self.processors.state.gain(index) * SENSOR_NOISE_RAD;
            if change > 1.0 {
                return Err(PolicyError::StillJoint { joint: joint.clone(), change });
            }
        }
        Ok(())
    }
}
