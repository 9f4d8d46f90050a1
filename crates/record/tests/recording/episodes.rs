use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use mcap::records::Metadata;
use rgbs_core::Image;
use rgbs_record::{Entry, Episode, EpisodeWriter, Outcome, RecordError, episodes};
use tempfile::tempdir;

use crate::fixture::{self, SUCCESS, header, record};

/// Whatever was read is the start of what the fixture writes.
fn assert_prefix(episode: &Episode) {
    assert_eq!(episode.header.manifest, header().manifest);
    assert!(header().files.starts_with(&episode.header.files));
    for (index, observation) in (0..).zip(&episode.observations) {
        assert_eq!(*observation, fixture::observation(index));
    }
    for (number, tick) in (0..).zip(&episode.ticks) {
        assert_eq!(*tick, fixture::tick(number));
    }
    for (index, found) in (0..).zip(&episode.chunks) {
        let (chunk, expected) = (&found.chunk, fixture::chunk(index));
        assert_eq!((chunk.run, chunk.observed, chunk.period), (expected.run, expected.observed, expected.period));
        assert_eq!(chunk.rows(), expected.rows());
        assert_eq!(found.seed, 100 + index);
        assert_eq!(found.arrived, fixture::tick((index as u32 * 25).div_ceil(2)).time);
    }
}

fn assert_whole(path: &Path, slots: usize, outcome: Option<Outcome>) {
    let episode = Episode::read(path).unwrap();
    assert_prefix(&episode);
    assert_eq!((episode.header, episode.outcome), (header(), outcome));
    assert_eq!((episode.observations.len(), episode.chunks.len()), (slots, slots));
    assert_eq!(episode.ticks.len(), fixture::ticks(slots as u64).count());
}

#[test]
fn an_episode_reads_back_without_loss() {
    let dir = tempdir().unwrap();
    let outcome = Outcome { success: false, dropped: 3 };
    assert_whole(&record(&dir.path().join("new/folder"), &header(), 45, outcome), 45, Some(outcome));
}

/// The file was written once by `record(dir, &header(), 3, SUCCESS)`. It stands for users' stored recordings,
/// so it is never regenerated.
#[test]
fn a_stored_recording_of_format_1_still_opens() {
    assert_whole(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/format-1.mcap"), 3, Some(SUCCESS));
}

#[test]
fn numbering_continues_past_unfinished_and_deleted_episodes() {
    let dir = tempdir().unwrap();
    let name = |number: u32| dir.path().join(format!("episode-{number:06}.mcap"));
    fs::write(dir.path().join("notes.txt"), "").unwrap();
    assert_eq!([0, 1].map(|_| record(dir.path(), &header(), 2, SUCCESS)), [name(0), name(1)]);
    fs::remove_file(name(0)).unwrap();
    let mut abandoned = EpisodeWriter::create(dir.path(), &header()).unwrap();
    fixture::write(&mut abandoned, 4, |_| true);
    drop(abandoned);
    record(dir.path(), &header(), 2, SUCCESS);
    assert_eq!(episodes(dir.path()).unwrap(), [name(1), name(3)]);
    assert_whole(&name(2).with_extension("mcap.partial"), 4, None);
}

#[test]
fn recorders_that_share_a_folder_lose_nothing() {
    let dir = tempdir().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            let writer = EpisodeWriter::create(dir.path(), &header()).unwrap();
            scope.spawn(|| {
                writer.finish(SUCCESS).unwrap();
                (0..5).for_each(|_| drop(record(dir.path(), &header(), 2, SUCCESS)));
            });
        }
    });
    assert_eq!(episodes(dir.path()).unwrap().len(), 24);
}

#[test]
fn a_killed_recorder_loses_about_a_second() {
    let dir = tempdir().unwrap();
    let mut writer = EpisodeWriter::create(dir.path(), &header()).unwrap();
    fixture::write(&mut writer, 70, |_| true);
    let episode = Episode::read(&dir.path().join("episode-000000.mcap.partial")).unwrap();
    assert_prefix(&episode);
    assert!((49..70).contains(&episode.observations.len()), "{}", episode.observations.len());
}

#[test]
fn a_cut_file_is_refused_if_it_claims_to_be_finished_and_salvaged_if_not() {
    let dir = tempdir().unwrap();
    let finished = record(dir.path(), &header(), 45, SUCCESS);
    let unfinished = finished.with_extension("mcap.partial");
    let bytes = fs::read(&finished).unwrap();
    let mut salvaged = Vec::new();
    for len in (0..=100).map(|step| (bytes.len() - 1) * step / 100) {
        fs::write(&finished, &bytes[..len]).unwrap();
        assert!(matches!(Episode::read(&finished), Err(RecordError::Damaged { .. })), "cut at {len}");
        if len > 0 {
            fs::rename(&finished, &unfinished).unwrap();
            let episode = Episode::read(&unfinished).unwrap();
            assert_prefix(&episode);
            assert_eq!(episode.outcome, None);
            salvaged.push(episode.observations.len());
        }
    }
    assert!(salvaged.is_sorted());
    salvaged.dedup();
    assert_eq!(salvaged, [0, 20, 40, 45]);
}

#[test]
fn a_changed_byte_never_gives_other_data() {
    let dir = tempdir().unwrap();
    let path = record(dir.path(), &header(), 2, SUCCESS);
    let bytes = fs::read(&path).unwrap();
    let file = File::options().write(true).open(&path).unwrap();
    let mut refused = 0;
    for at in (0..bytes.len()).step_by(7) {
        file.write_all_at(&[bytes[at] ^ (1 << (at % 8))], at as u64).unwrap();
        match Episode::read(&path) {
            // The indexes at the end are for other readers.
            Ok(_) => assert_whole(&path, 2, Some(SUCCESS)),
            Err(_) => refused += 1,
        }
        file.write_all_at(&[bytes[at]], at as u64).unwrap();
    }
    assert!(refused > bytes.len() / 7 * 8 / 10, "{refused}");
}

fn mcap_with_metadata(dir: &Path, name: &str, format: &str) -> PathBuf {
    let path = dir.join("episode-000000.mcap");
    let mut writer = mcap::Writer::new(File::create(&path).unwrap()).unwrap();
    let metadata = BTreeMap::from([("format".into(), format.into())]);
    writer.write_metadata(&Metadata { name: name.into(), metadata }).unwrap();
    path
}

#[test]
fn foreign_files_and_later_formats_are_refused_by_name() {
    let dir = tempdir().unwrap();
    let refusal = |path: &Path| Episode::read(path).unwrap_err().to_string();
    let text = dir.path().join("notes.mcap");
    assert!(refusal(&text).contains("notes.mcap: No such file"));
    fs::write(&text, "not a recording at all").unwrap();
    assert!(refusal(&text).contains("notes.mcap is damaged or is not an rgbs recording"));
    assert!(refusal(&mcap_with_metadata(dir.path(), "rosbag2", "1")).contains("does not start with `rgbs.episode`"));
    assert!(refusal(&mcap_with_metadata(dir.path(), "rgbs.episode", "2")).contains("format 2, expected 1"));
}

#[test]
fn a_manifest_that_cannot_be_exported_is_refused_before_recording() {
    let dir = tempdir().unwrap();
    let refusal = |header| EpisodeWriter::create(dir.path(), &header).err().unwrap().to_string();
    let (mut short, mut slashed) = (header(), header());
    short.manifest.joints.pop();
    slashed.manifest.cameras[0] = "left/wrist".into();
    assert!(refusal(short).contains("21 joints, expected 22"));
    assert!(refusal(slashed).contains("\"left/wrist\""));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn an_episode_with_a_failed_write_stays_unfinished() {
    let dir = tempdir().unwrap();
    let mut writer = EpisodeWriter::create(dir.path(), &header()).unwrap();
    let mut observation = fixture::observation(0);
    observation.views[1].image = Image::black(6, 8);
    let refusal = writer.write(&Entry::Observation(observation.into())).unwrap_err().to_string();
    assert!(refusal.contains("[(8, 6), (6, 8)], expected [(8, 6), (8, 6)]"), "{refusal}");
    assert!(writer.finish(SUCCESS).is_err());
    assert!(episodes(dir.path()).unwrap().is_empty());
}
