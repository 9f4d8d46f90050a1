//! Decides what of a recording is fit to train on, and gives each observation its action.

use std::path::Path;
use std::time::Duration;

use rgbs_core::{Image, Joints, Manifest, Tick, Time, lerp};

use super::ExportOptions;
use crate::reader::{Frame, Stored};
use crate::{Outcome, RecordError, folder, messages};

/// Decoding every image would take longer than the rest of an export. LeRobot samples them too.
const IMAGE_SAMPLE_STRIDE: usize = 8;

/// One frame of the dataset.
pub struct Row {
    /// In the order of [`super::features::vectors`].
    pub vectors: Vec<Vec<f32>>,
    pub pngs: Vec<Vec<u8>>,
    /// The PNGs decoded, in the rows that the statistics sample. Otherwise empty.
    pub images: Vec<Image>,
}

/// What one recording adds to the dataset.
pub struct Take {
    pub manifest: Manifest,
    pub task: String,
    /// Each is an unbroken run of frames.
    pub episodes: Vec<Vec<Row>>,
}

impl Take {
    /// The inner error says why this recording is skipped. The outer one ends the export.
    pub fn read(path: &Path, options: ExportOptions) -> Result<Result<Self, String>, RecordError> {
        if folder::is_unfinished(path) {
            return Ok(Err("unfinished".into()));
        }
        match Stored::read(path) {
            Ok(stored) => Ok(Self::new(stored, options)),
            Err(RecordError::Damaged { cause, .. }) => Ok(Err(format!("damaged: {cause}"))),
            Err(error) => Err(error),
        }
    }

    fn new(Stored { header, frames, ticks, outcome, .. }: Stored, options: ExportOptions) -> Result<Self, String> {
        match outcome {
            Some(Outcome { dropped: n @ 1.., .. }) => return Err(format!("incomplete: {n} messages were dropped")),
            Some(Outcome { success: false, .. }) if !options.include_failures => return Err("failed".into()),
            _ => {}
        }
        let manifest = header.manifest;
        let mut episodes = split(frames, &ticks, manifest.period())?;
        if episodes.is_empty() {
            return Err("empty: no observation has a tick one period later".into());
        }
        for row in episodes.iter_mut().flat_map(|rows| rows.iter_mut().step_by(IMAGE_SAMPLE_STRIDE)) {
            let images = row.pngs.iter().map(|png| messages::decode_png(png, &manifest.image));
            row.images = images.collect::<Result<_, _>>().map_err(|cause| format!("damaged: {cause}"))?;
        }
        Ok(Self { manifest, task: header.task, episodes })
    }
}

/// LeRobot takes neighbouring rows to be one period apart, so a missing row starts another episode.
fn split(frames: Vec<Frame>, ticks: &[Tick], period: Duration) -> Result<Vec<Vec<Row>>, String> {
    let mut episodes: Vec<Vec<Row>> = Vec::new();
    let mut next_index = None;
    for Frame { observation, pngs } in frames {
        let Some(action) = requested_at(ticks, observation.time + period, period) else { continue };
        let vectors = super::features::values(&observation, &action);
        if !vectors.iter().flatten().all(|value| value.is_finite()) {
            return Err(format!("invalid: observation {} or its action is not finite", observation.index));
        }
        let row = Row { vectors, pngs, images: Vec::new() };
        match episodes.last_mut() {
            Some(rows) if next_index == Some(observation.index) => rows.push(row),
            _ => episodes.push(vec![row]),
        }
        next_index = observation.index.checked_add(1);
    }
    Ok(episodes)
}

/// `None` outside the ticks, and between two that are more than `max_gap` apart.
fn requested_at(ticks: &[Tick], time: Time, max_gap: Duration) -> Option<Joints> {
    let index = ticks.partition_point(|tick| tick.time < time);
    let after = ticks.get(index)?;
    if after.time == time {
        return Some(after.requested);
    }
    let before = &ticks[index.checked_sub(1)?];
    let gap = after.time - before.time;
    (gap <= max_gap).then(|| lerp(&before.requested, &after.requested, (time - before.time).div_duration_f64(gap)))
}
