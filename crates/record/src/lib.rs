//! Recordings and their export as LeRobot datasets. `docs/recordings.md` describes both formats.

mod action;
mod digest;
mod encoder;
mod export;
mod faults;
mod folder;
mod messages;
mod reader;
mod records;
mod writer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rgbs_core::{JOINTS, Manifest, Observation, Tick};

pub use action::action_at;
pub use digest::sha256;
pub use encoder::Encoder;
pub use export::{ExportOptions, ExportSummary, Painter, Redraw, Skipped, export, manifest_difference};
pub use faults::save_fault;
pub use folder::{Draft, episodes, recordings, restore, set_aside};
pub use messages::{Touch, WallClock};
pub use reader::{Episode, Observations, RecordedChunk, longest_readable};
pub use writer::EpisodeWriter;

/// The version of the recording format. New topics and metadata keys leave it alone, since readers pass over them.
pub const FORMAT: u32 = 1;

/// What is known when an episode starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub manifest: Manifest,
    pub task: String,
    pub seed: u64,
    /// What moved the robot: `"teleoperation"`, `"policy"` or `"scripted"`. The seconds before a fault have `"fault"`.
    pub source: String,
    /// The name and text of the rig, calibration and task files in force.
    pub files: Vec<(String, String)>,
    /// Every other key of the metadata.
    pub notes: BTreeMap<String, String>,
}

/// The note of a policy's run at less than its own pace.
pub const SPEED_NOTE: &str = "speed";

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Entry {
    Tick(Box<Tick>),
    Observation(Arc<Observation>),
    Chunk(Arc<RecordedChunk>),
    Touch(Box<Touch>),
    WallClock(WallClock),
}

/// What is known when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub success: bool,
    /// Messages lost before they reached the writer.
    pub dropped: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("cannot write {path}: {cause}")]
    Write { path: PathBuf, cause: String },
    #[error("cannot record: {0}")]
    Encode(String),
    #[error("{path} is damaged or is not an rgbs recording: {cause}")]
    Damaged { path: PathBuf, cause: String },
    #[error("{path} has recording format {found}, expected {FORMAT}; open it with a later rgbs")]
    Format { path: PathBuf, found: String },
    #[error(
        "{path} takes {gib} GiB {form}, expected at most {most}; move it out of the folder, and record shorter takes",
        most = reader::MAX_GIB
    )]
    TooLarge { path: PathBuf, form: &'static str, gib: u64 },
    #[error("{other} has `{key}` = {found}, but {first} has {expected}; move one kind to a folder of its own")]
    Manifests { first: PathBuf, other: PathBuf, key: String, found: String, expected: String },
    #[error("cannot redraw the blobs of {path}: {cause}")]
    Redraw { path: PathBuf, cause: String },
    #[error("{dir} holds no episode to export: {cause}")]
    NothingToExport { dir: PathBuf, cause: String },
    #[error("{0} already exists; remove it or name a new folder for the dataset")]
    Exists(PathBuf),
}

/// Any library's error, until the caller knows which file to name.
type Cause = Box<dyn std::error::Error + Send + Sync>;

impl RecordError {
    fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }

    fn write(path: &Path) -> impl FnOnce(Cause) -> Self {
        move |cause| Self::Write { path: path.into(), cause: explain(&cause) }
    }

    fn encode(cause: Cause) -> Self {
        Self::Encode(explain(&cause))
    }

    /// Names the file that an encoder was writing to.
    fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Encode(cause) => Self::Write { path: path.into(), cause },
            other => other,
        }
    }

    fn damaged(path: &Path) -> impl FnOnce(Cause) -> Self {
        move |cause| Self::Damaged { path: path.into(), cause: explain(&cause) }
    }
}

/// `mcap` words every I/O error alike, which would hide a full disk.
fn explain(cause: &Cause) -> String {
    match cause.downcast_ref() {
        Some(mcap::McapError::Io(error)) => error.to_string(),
        _ => cause.to_string(),
    }
}

/// A recording asks more of a manifest than a policy does: every joint, and names that suit topics and columns.
fn check_manifest(manifest: &Manifest) -> Result<(), Cause> {
    manifest.check()?;
    if manifest.joints.len() != JOINTS {
        return Err(format!("the manifest names {} joints, expected {JOINTS}", manifest.joints.len()).into());
    }
    let plain = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    match manifest.cameras.iter().find(|name| !plain(name)) {
        Some(name) => Err(format!("a camera is named {name:?}, expected ASCII letters, digits, _ and -").into()),
        None => Ok(()),
    }
}
