//! Decides what of a recording is fit to train on, and gives each observation its action.

use std::path::Path;
use std::time::Duration;

use rgbs_core::{Image, Manifest, Pilot, Time};

use super::{ExportOptions, Painter};
use crate::reader::{Frame, Stored};
use crate::{Outcome, RecordError, action_at, folder, messages};

/// Decoding every image would take longer than the rest of an export. LeRobot samples them too.
const IMAGE_SAMPLE_STRIDE: usize = 8;

/// One frame of the dataset.
pub struct Row {
    /// In the order of [`super::features::vectors`].
    pub vectors: Vec<Vec<f32>>,
    pub pngs: Vec<Vec<u8>>,
    /// The PNGs decoded, in the rows that the statistics sample. Otherwise empty.
    pub images: Vec<Image>,
    /// An operator has taken the robot over from a policy.
    pub intervention: bool,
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
        let mut stored = match Stored::read(path, false) {
            Ok(stored) => stored,
            Err(RecordError::Damaged { cause, .. }) => return Ok(Err(format!("damaged: {cause}"))),
            Err(error) => return Err(error),
        };
        match stored.outcome {
            Some(Outcome { dropped: n @ 1.., .. }) => return Ok(Err(format!("incomplete: {n} messages were dropped"))),
            Some(Outcome { success: false, .. }) if !options.include_failures => return Ok(Err("failed".into())),
            _ => {}
        }
        if let Some(speed) = stored.header.notes.get(crate::SPEED_NOTE) {
            return Ok(Err(format!("slowed: the policy ran at a speed of {}", speed.escape_debug())));
        }
        if let Some(redraw) = options.redraw {
            let painter =
                redraw(&mut stored.header).map_err(|cause| RecordError::Redraw { path: path.into(), cause })?;
            repaint(&mut stored.frames, &painter);
        }
        Ok(Self::new(stored, options.max_wait))
    }

    fn new(mut stored: Stored, max_wait: Duration) -> Result<Self, String> {
        let mut episodes = split(&mut stored, max_wait)?;
        let manifest = stored.header.manifest;
        if episodes.is_empty() {
            return Err("empty: no observation is followed by an action of an operator or a policy".into());
        }
        for row in episodes.iter_mut().flat_map(|rows| rows.iter_mut().step_by(IMAGE_SAMPLE_STRIDE)) {
            let images = row.pngs.iter().map(|png| messages::decode_png(png, &manifest.image));
            row.images = images.collect::<Result<_, _>>().map_err(|cause| format!("damaged: {cause}"))?;
        }
        Ok(Self { manifest, task: stored.header.task, episodes })
    }
}

fn repaint(frames: &mut [Frame], painter: &Painter) {
    for (camera, view) in frames.iter_mut().flat_map(|frame| frame.observation.views.iter_mut().enumerate()) {
        *view = messages::View::new(view.time, view.joints, view.forces, painter(camera, &view.joints, &view.forces));
    }
}

/// LeRobot takes neighbouring rows to be one period apart, so a missing row starts another episode.
/// Rows in which the clutch is open would teach a policy to stand still. They are kept only for a short wait
/// between two motions, where cutting would lose how the one leads to the other.
fn split(stored: &mut Stored, max_wait: Duration) -> Result<Vec<Vec<Row>>, String> {
    let period = stored.header.manifest.period();
    let policy_began = stored.ticks.iter().find(|tick| tick.pilot == Pilot::Policy).map(|tick| tick.time);
    let (mut episodes, mut waiting): (Vec<Vec<Row>>, Vec<Row>) = Default::default();
    // The index and time of the observation that would carry the last episode on.
    let mut next: Option<(u64, Time)> = None;
    for Frame { observation, pngs } in stored.frames.drain(..) {
        let due = observation.time + period;
        let Some((action, pilot)) = action_at(&stored.ticks, due, period) else { continue };
        let vectors = super::features::values(&observation, &action);
        if !vectors.iter().flatten().all(|value| value.is_finite()) {
            return Err(format!("invalid: observation {} or its action is not finite", observation.index));
        }
        let intervention = pilot != Pilot::Policy && policy_began.is_some_and(|began| began <= due);
        let row = Row { vectors, pngs, images: Vec::new(), intervention };
        let follows = next.take() == Some((observation.index, observation.time));
        match (episodes.last_mut().filter(|_| follows), pilot) {
            (Some(_), Pilot::Waiting) if period * (waiting.len() as u32) < max_wait => waiting.push(row),
            (_, Pilot::Waiting) => continue,
            (Some(rows), _) => rows.extend(waiting.drain(..).chain([row])),
            (None, _) => {
                waiting.clear();
                episodes.push(vec![row]);
            }
        }
        next = observation.index.checked_add(1).zip(Some(due));
    }
    Ok(episodes)
}
