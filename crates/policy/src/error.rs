use std::fmt::Debug;
use std::path::PathBuf;

pub type Result<T, E = PolicyError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("{} is missing: {fix}", .path.display())]
    MissingFile { path: PathBuf, fix: &'static str },
    #[error("cannot read {}: {cause}", .path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{file} is not valid: {cause}")]
    Malformed { file: String, cause: String },
    #[error("{file}: `{key}` is {found}, expected {expected}")]
    Setting { file: String, key: String, found: String, expected: String },
    #[error("{file} lacks the tensor `{name}`, which config.json calls for; use the two files of one checkpoint")]
    MissingTensor { file: String, name: String },
    #[error(
        "{file} has {count} tensor(s) that config.json does not call for, the first being `{name}`; \
         use the two files of one checkpoint"
    )]
    ExtraTensors { file: String, name: String, count: usize },
    #[error(
        "{file}: tensor `{name}` has the shape {found:?}, expected {expected:?} from config.json; \
         use the files of one checkpoint"
    )]
    TensorShape { file: String, name: String, found: Vec<usize>, expected: Vec<usize> },
    #[error("{file}: tensor `{name}` holds {found}, expected {expected}; it is damaged, or its training diverged")]
    TensorValue { file: String, name: String, found: String, expected: &'static str },
    #[error(
        "{file} has no statistics `{name}`, which {mode} normalisation needs; \
         save the processors again with the training dataset's statistics"
    )]
    MissingStatistics { file: String, name: String, mode: String },
    #[error(
        "{file} has the step `{name}`, expected only {expected}; another step may change what an observation or \
         an action means, so train without it"
    )]
    ProcessorStep { file: String, name: String, expected: String },
    #[error(
        "joint `{joint}` hardly moved in the training data: 0.001 rad of sensor noise would change its normalised \
         value by {change:.1e}, expected at most 1; record demonstrations that move it, or widen its range in the \
         dataset's statistics, and train again"
    )]
    StillJoint { joint: String, change: f32 },
    #[error("{what} is {found}, expected {expected}")]
    Input { what: String, found: String, expected: String },
    #[error("the network's output is not finite; check the observation against the ranges that it was trained on")]
    NotFinite,
    #[error(
        "on the device `{device}` the {network}'s output differs from the CPU's by {found:.1e} of its size, expected at \
         most {allowed:.0e}; use the precision f32 or the device cpu, and check the GPU's driver"
    )]
    Disagreement { device: crate::Backend, network: &'static str, found: f64, allowed: f64 },
    #[error("inference failed: {0}")]
    Network(#[from] candle_core::Error),
}

impl PolicyError {
    pub(crate) fn setting(file: &str, key: &str, found: impl Debug, expected: impl ToString) -> Self {
        Self::Setting {
            file: file.into(),
            key: key.into(),
            found: format!("{found:?}"),
            expected: expected.to_string(),
        }
    }

    pub(crate) fn malformed(file: &str, cause: impl ToString) -> Self {
        Self::Malformed { file: file.into(), cause: cause.to_string() }
    }

    pub(crate) fn input(what: impl ToString, found: impl ToString, expected: impl ToString) -> Self {
        Self::Input { what: what.to_string(), found: found.to_string(), expected: expected.to_string() }
    }
}

/// Requires `length` finite values.
pub(crate) fn check_values(what: &str, values: &[f32], length: usize) -> Result<()> {
    if values.len() != length {
        return Err(PolicyError::input(format!("the length of {what}"), values.len(), length));
    }
    match first_non_finite(values) {
        Some(at) => Err(PolicyError::input(format!("value {at} of {what}"), values[at], "a finite number")),
        None => Ok(()),
    }
}

pub(crate) fn first_non_finite(values: &[f32]) -> Option<usize> {
    // Without an early exit the usual case vectorises.
    let finite = values.iter().fold(true, |finite, value| finite & value.is_finite());
    if finite { None } else { values.iter().position(|value| !value.is_finite()) }
}

/// Checked at each stage, since clipping would turn an infinity into a plausible action.
pub(crate) fn finite_values(tensor: candle_core::Tensor) -> Result<Vec<f32>> {
    finite(tensor.flatten_all()?.to_vec1()?)
}

pub(crate) fn finite(values: Vec<f32>) -> Result<Vec<f32>> {
    if first_non_finite(&values).is_some() { Err(PolicyError::NotFinite) } else { Ok(values) }
}
