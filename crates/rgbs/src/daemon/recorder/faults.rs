//! The seconds before a fault: kept in memory, and saved when one comes.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rgbs_core::Time;
use rgbs_pipeline::{State, Status};
use rgbs_record::{Entry, Header};
use serde::{Deserialize, Serialize};

use crate::daemon::service::lock;

const BEFORE: Duration = Duration::from_secs(30);
/// The longest that saving waits for the robot to come to rest.
pub(super) const AFTERMATH: Duration = Duration::from_secs(1);
/// Thirty seconds of two cameras at the paper's size are 180 MB. Larger images get fewer seconds.
const MAX_IMAGE_BYTES: usize = 512 << 20;

#[derive(Default)]
pub(super) struct Recent {
    /// Each with the time at which it came.
    entries: VecDeque<(Time, Entry)>,
    image_bytes: usize,
    /// The count of lost events, at each time that it changed.
    dropped: VecDeque<(Time, u64)>,
}

impl Recent {
    pub fn push(&mut self, now: Time, entry: Entry) {
        self.image_bytes += image_bytes(&entry);
        self.entries.push_back((now, entry));
        while let Some((_, old)) = self
            .entries
            .pop_front_if(|(came, _)| now - *came > BEFORE + AFTERMATH || self.image_bytes > MAX_IMAGE_BYTES)
        {
            self.image_bytes -= image_bytes(&old);
        }
    }

    pub fn note_dropped(&mut self, now: Time, count: u64) {
        if self.dropped.back().is_none_or(|(_, last)| *last != count) {
            self.dropped.push_back((now, count));
        }
        while self.dropped.get(1).is_some_and(|(changed, _)| now - *changed > BEFORE + AFTERMATH) {
            self.dropped.pop_front();
        }
    }

    fn dropped(&self) -> u64 {
        self.dropped.back().zip(self.dropped.front()).map_or(0, |((_, last), (_, first))| last - first)
    }
}

fn image_bytes(entry: &Entry) -> usize {
    match entry {
        Entry::Observation(observation) => observation.views.iter().map(|view| view.image.rgb.len()).sum(),
        _ => 0,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultRecording {
    Saving,
    Path(String),
    NotSaved(String),
}

impl std::fmt::Display for FaultRecording {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Saving => write!(f, "the seconds before it are being saved"),
            Self::Path(path) => write!(f, "the seconds before it are in {path}"),
            Self::NotSaved(why) => write!(f, "the seconds before it were not saved: {why}"),
        }
    }
}

struct Job {
    began: Time,
    header: Header,
    entries: Vec<Entry>,
    dropped: u64,
}

/// Has the one thread of the recorder that touches a disk.
pub(in crate::daemon) struct Saver {
    jobs: SyncSender<Job>,
    /// Of the latest fault, with the time at which that began.
    latest: Arc<Mutex<Option<(Time, FaultRecording)>>>,
}

impl Saver {
    pub(super) fn start(folder: PathBuf, quota_bytes: u64) -> Self {
        let (jobs, waiting) = mpsc::sync_channel(1);
        let saver = Self { jobs, latest: Arc::default() };
        let latest = saver.latest.clone();
        std::thread::spawn(move || {
            for Job { began, header, entries, dropped } in waiting {
                let result = match rgbs_record::save_fault(&folder, &header, &entries, dropped, quota_bytes) {
                    Ok(path) => FaultRecording::Path(path.display().to_string()),
                    Err(error) => FaultRecording::NotSaved(error.to_string()),
                };
                if let Some((_, recording)) = lock(&latest).as_mut().filter(|(time, _)| *time == began) {
                    *recording = result;
                }
            }
        });
        saver
    }

    pub(super) fn save(&self, began: Time, header: Header, recent: &Recent) {
        let entries = recent.entries.iter().map(|(_, entry)| entry.clone()).collect();
        let mut latest = lock(&self.latest);
        let recording = match self.jobs.try_send(Job { began, header, entries, dropped: recent.dropped() }) {
            Ok(()) => FaultRecording::Saving,
            Err(_) => FaultRecording::NotSaved("the disk is still busy with two earlier faults".into()),
        };
        *latest = Some((began, recording));
    }

    pub(super) fn is_saving(&self) -> bool {
        matches!(*lock(&self.latest), Some((_, FaultRecording::Saving)))
    }

    /// Of the latest cause. A pause has none.
    pub fn recording(&self, status: &Status) -> Option<FaultRecording> {
        let began = status.cause?.time;
        let known = lock(&self.latest).clone().filter(|(time, _)| *time == began);
        known.map(|(_, recording)| recording).or((status.state == State::Faulted).then_some(FaultRecording::Saving))
    }
}

#[cfg(test)]
mod tests {
    use rgbs_record::WallClock;

    use super::*;

    #[test]
    fn thirty_seconds_are_kept_with_the_losses_among_them() {
        let mut recent = Recent::default();
        for second in 0..100 {
            let time = Time(0) + Duration::from_secs(second);
            recent.push(time, Entry::WallClock(WallClock { time, unix_ns: second }));
            recent.note_dropped(time, 5 * u64::from(second >= 10) + 2 * u64::from(second >= 90));
        }
        assert_eq!(recent.entries.front().unwrap().0.seconds().round(), 68.0);
        assert_eq!((recent.entries.len(), recent.dropped()), (32, 2));
    }
}
