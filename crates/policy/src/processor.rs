//! LeRobot's processor files: how observations are normalised and actions brought back.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::{ACTION, Config, Feature, STATE};
use crate::folder::Folder;
use crate::tensors::TensorFile;
use crate::{PolicyError, Result};

const BEFORE: &str = "policy_preprocessor.json";
const AFTER: &str = "policy_postprocessor.json";
const RENAME: &str = "rename_observations_processor";
const NO_PROCESSOR: &str = "copy the whole policy folder; a checkpoint from LeRobot 0.3 has no such file until \
    `python -m lerobot.processor.migrate_policy_normalization` has converted it";

/// `normalised = (value - offset) / span + lowest`, for each element of a feature.
#[derive(Clone, Debug)]
pub struct Scaling {
    offset: Vec<f32>,
    span: Vec<f32>,
    lowest: f32,
}

impl Scaling {
    pub fn normalise(&self, element: usize, value: f32) -> f32 {
        (value - self.offset[element]) / self.span[element] + self.lowest
    }

    pub fn normalise_all<'a>(&'a self, values: &'a [f32]) -> impl Iterator<Item = f32> + 'a {
        values.iter().enumerate().map(|(element, &value)| self.normalise(element, value))
    }

    pub fn unnormalise(&self, element: usize, value: f32) -> f32 {
        (value - self.lowest) * self.span[element] + self.offset[element]
    }

    /// How much the normalised value moves for each unit of the element.
    pub fn gain(&self, element: usize) -> f32 {
        self.span[element].recip().abs()
    }
}

#[derive(Clone)]
pub struct Processors {
    pub state: Scaling,
    pub environment: Scaling,
    pub cameras: Vec<Scaling>,
    pub action: Scaling,
    /// From the dataset's key to the policy's.
    pub renames: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Pipeline {
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    #[serde(alias = "class")]
    registry_name: String,
    #[serde(default)]
    config: Value,
    state_file: Option<String>,
}

#[derive(Deserialize)]
struct Renames {
    #[serde(default)]
    rename_map: HashMap<String, String>,
}

#[derive(Deserialize)]
struct NormaliserSettings {
    eps: f32,
    features: HashMap<String, Feature>,
    norm_map: HashMap<String, String>,
    normalize_observation_keys: Option<Vec<String>>,
}

struct Normaliser {
    file: &'static str,
    settings: NormaliserSettings,
    statistics: Option<TensorFile>,
}

impl Processors {
    pub fn read(folder: &Folder, config: &Config) -> Result<Self> {
        let before = Pipeline::read(
            folder,
            BEFORE,
            &[RENAME, "to_batch_processor", "device_processor", "normalizer_processor"],
        )?;
        let after = Pipeline::read(folder, AFTER, &["unnormalizer_processor", "device_processor"])?;
        let inputs = Normaliser::read(folder, BEFORE, &before, "normalizer_processor")?;
        let outputs = Normaliser::read(folder, AFTER, &after, "unnormalizer_processor")?;
        let mut renames = HashMap::new();
        for step in before.named(RENAME) {
            renames.extend(step.settings::<Renames>(BEFORE)?.rename_map);
        }
        let shape = &config.shape;
        Ok(Self {
            state: inputs.observation(STATE, shape.state_dim)?,
            environment: match &config.environment_key {
                Some(key) => inputs.observation(key, shape.environment_dim)?,
                None => unchanged(0),
            },
            cameras: config.camera_keys.iter().map(|key| inputs.observation(key, 3)).collect::<Result<_>>()?,
            action: outputs.scaling(ACTION, "ACTION", shape.action_dim)?,
            renames,
        })
    }
}

impl Pipeline {
    fn read(folder: &Folder, file: &str, known: &[&str]) -> Result<Self> {
        let pipeline: Self = folder.json(file, NO_PROCESSOR)?;
        if let Some(step) = pipeline.steps.iter().find(|step| !known.contains(&step.registry_name.as_str())) {
            let name = step.registry_name.clone();
            return Err(PolicyError::ProcessorStep { file: file.into(), name, expected: known.join(", ") });
        }
        Ok(pipeline)
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Step> {
        self.steps.iter().filter(move |step| step.registry_name == name)
    }
}

impl Step {
    fn settings<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        T::deserialize(&self.config)
            .map_err(|cause| PolicyError::malformed(file, format!("`{}`: {cause}", self.registry_name)))
    }
}

impl Normaliser {
    fn read(folder: &Folder, file: &'static str, pipeline: &Pipeline, name: &str) -> Result<Self> {
        let [step] = pipeline.named(name).collect::<Vec<_>>()[..] else {
            let names: Vec<_> = pipeline.steps.iter().map(|step| &step.registry_name).collect();
            return Err(PolicyError::setting(file, "steps", names, format!("`{name}` exactly once")));
        };
        let settings: NormaliserSettings = step.settings(file)?;
        if !(0.0..1.0).contains(&settings.eps) {
            return Err(PolicyError::setting(file, "eps", settings.eps, "a small positive number"));
        }
        let open = |state_file: &String| {
            if state_file.contains(['/', '\\']) {
                return Err(PolicyError::setting(file, "state_file", state_file, "a file in the policy folder itself"));
            }
            TensorFile::open(folder, state_file, "it holds the normalisation statistics; copy the whole policy folder")
        };
        Ok(Self { file, settings, statistics: step.state_file.as_ref().map(open).transpose()? })
    }

    fn observation(&self, key: &str, length: usize) -> Result<Scaling> {
        let NormaliserSettings { features, normalize_observation_keys: chosen, .. } = &self.settings;
        let Some(feature) = features.get(key) else {
            let mut found: Vec<_> = features.keys().collect();
            found.sort();
            return Err(PolicyError::setting(self.file, "features", found, format!("`{key}` too, as in config.json")));
        };
        if chosen.as_ref().is_some_and(|chosen| !chosen.iter().any(|name| name == key)) {
            return Ok(unchanged(length));
        }
        self.scaling(key, &feature.kind, length)
    }

    fn scaling(&self, key: &str, kind: &str, length: usize) -> Result<Scaling> {
        let eps = self.settings.eps;
        let mode = self.settings.norm_map.get(kind).map_or("IDENTITY", String::as_str);
        let read = |statistic| self.statistic(&format!("{key}.{statistic}"), mode, length);
        let (low, high) = match mode {
            "IDENTITY" => return Ok(unchanged(length)),
            "MEAN_STD" => {
                // LeRobot adds its epsilon only on the way in.
                let margin = if key == ACTION { 0.0 } else { eps };
                let offset = read("mean")?;
                return Ok(Scaling {
                    offset,
                    span: read("std")?.iter().map(|std| std + margin).collect(),
                    lowest: 0.0,
                });
            }
            "MIN_MAX" => (read("min")?, read("max")?),
            "QUANTILES" => (read("q01")?, read("q99")?),
            "QUANTILE10" => (read("q10")?, read("q90")?),
            _ => {
                let expected = "IDENTITY, MEAN_STD, MIN_MAX, QUANTILES or QUANTILE10";
                return Err(PolicyError::setting(self.file, &format!("norm_map.{kind}"), mode, expected));
            }
        };
        let span = low.iter().zip(high).map(|(&low, high)| if high == low { eps } else { high - low } / 2.0).collect();
        Ok(Scaling { offset: low, span, lowest: -1.0 })
    }

    /// LeRobot would skip a feature without statistics, and the policy would then act on nonsense.
    fn statistic(&self, name: &str, mode: &str, length: usize) -> Result<Vec<f32>> {
        match self.statistics.as_ref().and_then(|file| Some((file, file.shape(name)?))) {
            Some((file, shape)) if shape == [length, 1, 1] => file.read(name, shape),
            Some((file, _)) => file.read(name, &[length]),
            None => {
                let file = self.statistics.as_ref().map_or(self.file, |statistics| &statistics.file).into();
                Err(PolicyError::MissingStatistics { file, name: name.into(), mode: mode.into() })
            }
        }
    }
}

fn unchanged(length: usize) -> Scaling {
    Scaling { offset: vec![0.0; length], span: vec![1.0; length], lowest: 0.0 }
}
