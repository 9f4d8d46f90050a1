//! What the daemon's recorder adds to an episode: pilots, raw touch, the wall clock, and being set aside.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rgbs_core::{Pilot, Tick};
use rgbs_record::{Draft, Encoder, Entry, Episode, Header, Touch, WallClock, episodes, restore, set_aside};
use tempfile::tempdir;

use crate::fixture::{self, START, SUCCESS, record};

const PILOTS: [Pilot; 4] = [Pilot::None, Pilot::Policy, Pilot::Operator, Pilot::Waiting];
const WALL_CLOCK: WallClock = WallClock { time: START, unix_ns: 1_800_000_000_123_456_789 };

fn header() -> Header {
    Header {
        source: "teleoperation".into(),
        notes: [("build".into(), "0.1.0 (0123)".into())].into(),
        ..fixture::header()
    }
}

fn tick(number: u32) -> Tick {
    Tick { pilot: PILOTS[number as usize / 7 % 4], ..fixture::tick(number) }
}

fn touch(number: u32) -> Touch {
    Touch {
        time: tick(number).time,
        board: number % 5,
        forces: std::array::from_fn(|node| node as f32 + number as f32 / 3.0),
    }
}

fn encode<W: Write>(sink: W, ticks: u32) -> Result<W, rgbs_record::RecordError> {
    let mut encoder = Encoder::start(sink, &header())?;
    encoder.write(&Entry::WallClock(WALL_CLOCK))?;
    for number in 0..ticks {
        if number % 25 == 0 {
            encoder.write(&Entry::Observation(fixture::observation(u64::from(number) / 25 * 2).into()))?;
        }
        encoder.write(&Entry::Tick(tick(number).into()))?;
        encoder.write(&Entry::Touch(touch(number).into()))?;
    }
    encoder.finish(SUCCESS, &[("report", "{}")])
}

fn assert_whole(path: &Path, ticks: u32) {
    let episode = Episode::read(path).unwrap();
    assert_eq!((&episode.header, episode.outcome), (&header(), Some(SUCCESS)));
    assert_eq!(Header::read(path).unwrap(), header());
    assert_eq!(episode.ticks, Vec::from_iter((0..ticks).map(tick)));
    assert_eq!(episode.touch, Vec::from_iter((0..ticks).map(touch)));
    assert_eq!(episode.wall_clock, [WALL_CLOCK]);
    let indices = (0..u64::from(ticks).div_ceil(25)).map(|index| index * 2);
    assert_eq!(episode.observations, Vec::from_iter(indices.map(fixture::observation)));
}

fn draft(dir: &Path, ticks: u32) -> Draft {
    let mut draft = Draft::create(dir).unwrap();
    draft.append(&encode(Vec::new(), ticks).unwrap()).unwrap();
    draft
}

#[test]
fn a_take_that_was_encoded_elsewhere_reads_back_without_loss() {
    let dir = tempdir().unwrap();
    assert_whole(&draft(dir.path(), 600).keep().unwrap(), 600);
}

/// The file was written once by `encode(file, 30)`, and is never regenerated.
#[test]
fn a_stored_take_with_pilots_touch_and_the_wall_clock_still_opens() {
    assert_whole(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/format-1-take.mcap"), 30);
}

#[test]
fn a_take_that_is_set_aside_keeps_its_number_and_can_be_brought_back() {
    let dir = tempdir().unwrap();
    let (dir, name) = (dir.path(), |number: u32| PathBuf::from(format!("episode-{number:06}.mcap")));
    let kept = draft(dir, 3).keep().unwrap();
    let redone = draft(dir, 4).set_aside().unwrap();
    assert_eq!(redone, dir.join("set-aside").join(name(1)));
    let kept = set_aside(&kept).unwrap();
    assert!(episodes(dir).unwrap().is_empty());
    assert_eq!(record(dir, &header(), 2, SUCCESS), dir.join(name(2)));
    assert_whole(&restore(&redone).unwrap(), 4);

    fs::write(dir.join(name(0)), "put here by hand").unwrap();
    assert!(restore(&kept).unwrap_err().to_string().contains("already exists"));
    assert_whole(&kept, 3);
}

/// A disk with so many bytes free.
struct Disk<'a>(&'a mut Draft, usize);

impl Write for Disk<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.1 == 0 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let written = self.0.write(&bytes[..bytes.len().min(self.1)])?;
        self.1 -= written;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[test]
fn a_disk_that_fills_at_any_point_is_reported_and_leaves_what_fitted_readable() {
    let (dir, size) = (tempdir().unwrap(), encode(Vec::new(), 600).unwrap().len());
    let mut salvaged = Vec::new();
    for free in (1..=100).map(|step| (size - 1) * step / 100) {
        let mut draft = Draft::create(dir.path()).unwrap();
        let refusal = encode(Disk(&mut draft, free), 600).err().unwrap().to_string();
        assert!(refusal.contains("no storage space"), "{refusal}");
        let episode = Episode::read(draft.path()).unwrap();
        assert_eq!(episode.outcome, None);
        assert!((0..).zip(&episode.ticks).all(|(number, found)| *found == tick(number)));
        salvaged.push(episode.ticks.len());
    }
    assert!(salvaged.is_sorted() && salvaged[99] == 600, "{salvaged:?}");
    assert!(episodes(dir.path()).unwrap().is_empty());
}
