//! Turns a folder of recordings into a LeRobot v3.0 dataset.

mod dataset;
mod features;
mod rows;
mod stats;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, sync::mpsc, thread};

use rgbs_core::{Blob, Forces, Joints, Manifest, NODES};
use serde::Serialize;
use serde_json::Value;

use crate::{Header, RecordError, folder};
use dataset::Dataset;
use rows::Take;

/// The blobs in one of the manifest's cameras, from the joints and forces at its exposure.
pub type Painter = Box<dyn Fn(usize, &Joints, &Forces) -> [Blob; NODES]>;
/// Gives a recording's painter, and puts the settings that it paints with in the header's manifest.
pub type Redraw<'a> = &'a (dyn Fn(&mut Header) -> Result<Painter, String> + Sync);

#[derive(Clone, Copy)]
pub struct ExportOptions<'a> {
    pub include_failures: bool,
    /// A longer wait with the clutch open is cut out, and ends its episode.
    pub max_wait: Duration,
    pub redraw: Option<Redraw<'a>>,
}

impl Default for ExportOptions<'_> {
    fn default() -> Self {
        Self { include_failures: false, max_wait: Duration::from_secs(1), redraw: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ExportSummary {
    /// In the dataset. A recording with a pause, a gap or a long wait gives more than one.
    pub episodes: usize,
    pub frames: usize,
    /// Frames in which an operator had taken over from a policy.
    pub intervention_frames: usize,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}

/// Writes the episodes of `dir` to the new folder `out`, which appears only once it is complete.
/// `progress` gets the number of recordings done and their total.
pub fn export(
    dir: &Path,
    out: &Path,
    options: ExportOptions,
    progress: &mut dyn FnMut(usize, usize),
) -> Result<ExportSummary, RecordError> {
    if out.symlink_metadata().is_ok() {
        return Err(RecordError::Exists(out.into()));
    }
    let recordings = folder::list(dir, folder::EPISODE)?;
    let parent = folder::parent(out);
    fs::create_dir_all(parent).map_err(RecordError::io(parent))?;
    let prefix = format!("{}.partial-", out.file_name().unwrap_or_default().display());
    let staging = tempfile::Builder::new().prefix(&prefix).tempdir_in(parent).map_err(RecordError::io(parent))?;

    let mut summary = ExportSummary::default();
    let mut started: Option<(&PathBuf, Dataset)> = None;
    thread::scope(|scope| {
        // The next recording is read while this one is written.
        let (sender, takes) = mpsc::sync_channel(0);
        let paths = || recordings.iter().map(|(_, path)| path);
        scope.spawn(move || paths().all(|path| sender.send(Take::read(path, options)).is_ok()));
        for (done, (path, take)) in paths().zip(takes).enumerate() {
            match take? {
                Err(reason) => summary.skipped.push(Skipped { file: file_name(path), reason }),
                Ok(take) => {
                    let (first, dataset) =
                        started.get_or_insert_with(|| (path, Dataset::new(staging.path(), &take.manifest)));
                    same_manifest(first, dataset.manifest(), path, &take.manifest)?;
                    summary.episodes += take.episodes.len();
                    summary.frames += take.episodes.iter().map(Vec::len).sum::<usize>();
                    summary.intervention_frames +=
                        take.episodes.iter().flatten().filter(|row| row.intervention).count();
                    dataset.add(&take).map_err(RecordError::write(out))?;
                }
            }
            progress(done + 1, recordings.len());
        }
        Ok::<_, RecordError>(())
    })?;

    let (_, dataset) = started.ok_or_else(|| nothing_to_export(dir, &summary.skipped))?;
    dataset.finish().map_err(RecordError::write(out))?;
    // A rename cannot replace a folder that has gained files in the meantime.
    folder::publish(staging.path(), out).map_err(RecordError::io(out))?;
    let _ = staging.keep();
    Ok(summary)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

fn nothing_to_export(dir: &Path, skipped: &[Skipped]) -> RecordError {
    let cause = match skipped.first() {
        None => "expected files named episode-NNNNNN.mcap; record some first".into(),
        Some(Skipped { file, reason }) => format!("{} skipped, starting with {file} ({reason})", skipped.len()),
    };
    RecordError::NothingToExport { dir: dir.into(), cause }
}

fn same_manifest(first: &Path, expected: &Manifest, other: &Path, found: &Manifest) -> Result<(), RecordError> {
    manifest_difference(expected, found).map_or(Ok(()), |[key, expected, found]| {
        Err(RecordError::Manifests { first: first.into(), other: other.into(), key, found, expected })
    })
}

/// The first key at which two manifests differ, and its value in each.
pub fn manifest_difference(expected: &Manifest, found: &Manifest) -> Option<[String; 3]> {
    if expected == found {
        return None;
    }
    // Through text, so that an f32 prints as it was written.
    let json = |manifest: &Manifest| serde_json::from_str::<Value>(&manifest.to_json()).expect("it was just written");
    let (mut expected, mut found) = (&json(expected), &json(found));
    let mut keys = Vec::new();
    while let (Value::Object(ours), Value::Object(theirs)) = (expected, found)
        && let Some(key) = ours.keys().chain(theirs.keys()).find(|&key| ours.get(key) != theirs.get(key))
    {
        keys.push(key.as_str());
        (expected, found) = (&expected[key], &found[key]);
    }
    Some([keys.join("."), expected.to_string(), found.to_string()])
}
