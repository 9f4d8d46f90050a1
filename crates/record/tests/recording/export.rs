use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rgbs_core::{Blob, JOINTS, NODES, Observation, Pilot, Tick};
use rgbs_record::{Entry, EpisodeWriter, ExportOptions, ExportSummary, Outcome, RecordError, Redraw, export};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::fixture::{self, SUCCESS, header, record};

const DATA: &str = "data/chunk-000/file-000.parquet";
const EPISODES: &str = "meta/episodes/chunk-000/file-000.parquet";

/// Recordings go in `dir`, and the dataset is `out`, the only thing in its parent.
struct Folders {
    root: TempDir,
    dir: PathBuf,
    out: PathBuf,
}

impl Folders {
    fn new() -> Self {
        let root = tempdir().unwrap();
        let (dir, out) = (root.path().join("recordings"), root.path().join("datasets/out"));
        fs::create_dir(&dir).unwrap();
        Self { root, dir, out }
    }

    fn record_edited(&self, slots: u64, keep: impl Fn(&mut Observation) -> bool) {
        let mut writer = EpisodeWriter::create(&self.dir, &header()).unwrap();
        fixture::write(&mut writer, slots, keep);
        writer.finish(SUCCESS).unwrap();
    }

    /// A letter for each slot says whose its action is: the Policy's, the Operator's, Waiting, or Nobody's.
    fn record_piloted(&self, pilots: &str) {
        let mut writer = EpisodeWriter::create(&self.dir, &header()).unwrap();
        for index in 0..pilots.len() {
            writer.write(&Entry::Observation(fixture::observation(index as u64).into())).unwrap();
        }
        for tick in fixture::ticks(pilots.len() as u64 + 1) {
            let slot = (tick.time - fixture::START).div_duration_f64(fixture::PERIOD).round() as usize;
            let pilot = match pilots.as_bytes()[slot.saturating_sub(1)] {
                b'P' => Pilot::Policy,
                b'O' => Pilot::Operator,
                b'W' => Pilot::Waiting,
                _ => Pilot::None,
            };
            writer.write(&Entry::Tick(Tick { pilot, ..tick }.into())).unwrap();
        }
        writer.finish(SUCCESS).unwrap();
    }

    /// The recorded slots in each of the dataset's episodes.
    fn slots(&self) -> Vec<Vec<usize>> {
        let states = self.floats("observation.state");
        let mut slots = states.chunks(JOINTS).map(|state| ((state[0] + 1.0) / 0.05).round() as usize);
        self.integers(EPISODES, "length").iter().map(|&length| slots.by_ref().take(length as usize).collect()).collect()
    }

    fn export(&self) -> Result<ExportSummary, RecordError> {
        export(&self.dir, &self.out, ExportOptions::default(), &mut |_, _| {})
    }

    /// The refusal's text, after checking that nothing was left behind.
    fn refusal(&self) -> String {
        let refusal = self.export().unwrap_err().to_string();
        assert_eq!(fs::read_dir(self.root.path().join("datasets")).unwrap().count(), 0);
        refusal
    }

    fn table(&self, name: &str) -> RecordBatch {
        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(self.out.join(name)).unwrap()).unwrap();
        reader.build().unwrap().next().unwrap().unwrap()
    }

    fn integers(&self, table: &str, column: &str) -> Vec<i64> {
        self.table(table)[column].as_primitive::<Int64Type>().values().to_vec()
    }

    fn floats(&self, column: &str) -> Vec<f32> {
        self.table(DATA)[column].as_fixed_size_list().values().as_primitive::<Float32Type>().values().to_vec()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.out.join("meta").join(name)).unwrap()).unwrap()
    }
}

#[test]
fn an_action_is_the_request_one_period_after_its_observation() {
    let folders = Folders::new();
    record(&folders.dir, &header(), 10, SUCCESS);
    assert_eq!(folders.export().unwrap(), ExportSummary { episodes: 1, frames: 9, ..ExportSummary::default() });
    let (actions, states) = (folders.floats("action"), folders.floats("observation.state"));
    assert_eq!(actions.len(), 9 * JOINTS);
    // Every other action falls half way between two ticks.
    for (i, (action, state)) in actions.into_iter().zip(states).enumerate() {
        let (frame, speed) = ((i / JOINTS) as f32, (i % JOINTS + 1) as f32);
        assert!((action - (frame + 1.0) * 0.05 * speed).abs() < 1e-5, "{i}: {action}");
        assert!((state - (frame * 0.05 * speed - 1.0)).abs() < 1e-5, "{i}: {state}");
    }
}

#[test]
fn cameras_keep_the_manifests_order_and_their_own_data() {
    let folders = Folders::new();
    record(&folders.dir, &header(), 2, SUCCESS);
    folders.export().unwrap();
    let info = folders.json("info.json");
    let keys = info["features"].as_object().unwrap().keys();
    let cameras: Vec<_> = keys.filter_map(|key| key.strip_prefix("observation.images.")).collect();
    assert_eq!(cameras, ["wrist", "front"]);
    let (observation, data) = (fixture::observation(0), folders.table(DATA));
    assert_eq!(folders.floats("observation.touch"), observation.forces);
    for (camera, view) in cameras.into_iter().zip(observation.views) {
        let blobs = view.blobs.map(|blob| [blob.u, blob.v, blob.amplitude, blob.sigma]);
        assert_eq!(folders.floats(&format!("observation.blobs.{camera}")), blobs.as_flattened());
        let png = data[&format!("observation.images.{camera}")].as_struct().column(0).as_binary::<i32>().value(0);
        let mut pixels = vec![0; view.image.rgb.len()];
        png::Decoder::new(std::io::Cursor::new(png)).read_info().unwrap().next_frame(&mut pixels).unwrap();
        assert_eq!(pixels, view.image.rgb);
    }
    assert_eq!(fs::read_to_string(folders.out.join("meta/rgbs.json")).unwrap(), header().manifest.to_json());
}

#[test]
fn a_gap_in_the_observations_starts_another_episode() {
    let folders = Folders::new();
    folders.record_edited(8, |observation| observation.index != 3);
    let mut other = header();
    other.task = "cube-push".into();
    record(&folders.dir, &other, 3, SUCCESS);
    assert_eq!(folders.export().unwrap().episodes, 3);
    assert_eq!(folders.integers(DATA, "index"), [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(folders.integers(DATA, "episode_index"), [0, 0, 0, 1, 1, 1, 2, 2]);
    assert_eq!(folders.integers(DATA, "frame_index"), [0, 1, 2, 0, 1, 2, 0, 1]);
    assert_eq!(folders.integers(DATA, "task_index"), [0, 0, 0, 0, 0, 0, 1, 1]);
    assert_eq!(folders.integers(EPISODES, "dataset_from_index"), [0, 3, 6]);
    assert_eq!(folders.integers(EPISODES, "dataset_to_index"), [3, 6, 8]);
}

#[test]
fn no_action_is_invented_across_a_gap_in_the_ticks() {
    let folders = Folders::new();
    let mut writer = EpisodeWriter::create(&folders.dir, &header()).unwrap();
    (0..8).for_each(|index| writer.write(&Entry::Observation(fixture::observation(index).into())).unwrap());
    // Nothing between 120 and 240 ms, where the actions of observations 2 and 3 lie.
    (0..=30).chain(60..=100).for_each(|number| writer.write(&Entry::Tick(fixture::tick(number).into())).unwrap());
    writer.finish(SUCCESS).unwrap();
    folders.export().unwrap();
    assert_eq!(folders.integers(EPISODES, "length"), [2, 4]);
}

#[test]
fn waits_at_the_ends_are_trimmed_a_short_one_stays_and_a_long_one_or_a_pause_cuts() {
    let folders = Folders::new();
    folders.record_piloted("WWOOWWWOOWWWWOONNWOOWW");
    let options = ExportOptions { max_wait: Duration::from_millis(150), ..ExportOptions::default() };
    let summary = export(&folders.dir, &folders.out, options, &mut |_, _| {}).unwrap();
    assert_eq!(folders.slots(), [Vec::from_iter(2..=8), vec![13, 14], vec![18, 19]]);
    assert_eq!(summary.intervention_frames, 0);
}

#[test]
fn a_take_in_which_nobody_steered_is_skipped() {
    let folders = Folders::new();
    folders.record_piloted("WWWWNN");
    assert!(folders.refusal().contains("(empty: "));
}

#[test]
fn frames_in_which_an_operator_took_over_are_tagged() {
    let folders = Folders::new();
    folders.record_piloted("OPPOOWPP");
    assert_eq!(folders.export().unwrap().intervention_frames, 3);
    let tags: Vec<_> = folders.table(DATA)["intervention"].as_boolean().values().iter().map(u8::from).collect();
    assert_eq!(tags, [0, 0, 0, 1, 1, 1, 0, 0]);
}

#[test]
fn a_long_episode_keeps_its_rows_in_order() {
    let folders = Folders::new();
    record(&folders.dir, &header(), 101, SUCCESS);
    folders.export().unwrap();
    assert_eq!(folders.slots(), [Vec::from_iter(0..100)]);
    assert_eq!(folders.integers(DATA, "frame_index"), Vec::from_iter(0..100));
}

#[test]
fn blobs_are_redrawn_from_the_joints_and_forces_at_each_cameras_exposure() {
    let folders = Folders::new();
    let mut other = header();
    other.manifest.saliency.gamma = 0.1;
    [header(), other].iter().for_each(|header| drop(record(&folders.dir, header, 2, SUCCESS)));
    let redraw: Redraw = &|header| {
        header.manifest.saliency.gamma = 3.0;
        let blob = |camera, angle, amplitude| Blob { u: camera as f32, v: angle as f32, amplitude, sigma: 9.0 };
        Ok(Box::new(move |camera, joints, forces| [blob(camera, joints[0], forces[0]); NODES]))
    };
    let options = ExportOptions { redraw: Some(redraw), ..ExportOptions::default() };
    assert_eq!(export(&folders.dir, &folders.out, options, &mut |_, _| {}).unwrap().episodes, 2);
    let front = &fixture::observation(0).views[1];
    assert_eq!(folders.floats("observation.blobs.front")[..4], [1.0, front.joints[0] as f32, front.forces[0], 9.0]);
    assert_eq!(folders.json("rgbs.json")["saliency"]["gamma"], 3.0);
}

#[test]
fn unfit_recordings_are_skipped_with_the_reason() {
    let folders = Folders::new();
    let dir = &folders.dir;
    record(dir, &header(), 3, Outcome { success: false, dropped: 0 });
    record(dir, &header(), 3, Outcome { success: true, dropped: 2 });
    drop(EpisodeWriter::create(dir, &header()).unwrap());
    fs::write(record(dir, &header(), 3, SUCCESS), "overwritten by something else").unwrap();
    record(dir, &header(), 1, SUCCESS);
    folders.record_edited(3, |observation| {
        observation.forces[5] = f32::NAN;
        true
    });
    assert!(folders.refusal().contains("6 skipped, starting with episode-000000.mcap (failed)"));

    record(dir, &header(), 3, SUCCESS);
    let mut calls = Vec::new();
    let summary = export(dir, &folders.out, ExportOptions::default(), &mut |done, of| calls.push((done, of))).unwrap();
    let reasons: Vec<_> = summary.skipped.iter().map(|skipped| skipped.reason.split(':').next().unwrap()).collect();
    assert_eq!(reasons, ["failed", "incomplete", "unfinished", "damaged", "empty", "invalid"]);
    assert_eq!(summary.skipped[2].file, "episode-000002.mcap.partial");
    assert_eq!(summary.episodes, 1);
    assert_eq!(calls, (1..=7).map(|done| (done, 7)).collect::<Vec<_>>());

    let options = ExportOptions { include_failures: true, ..ExportOptions::default() };
    let with_failures = export(dir, &folders.root.path().join("all"), options, &mut |_, _| {}).unwrap();
    assert_eq!((with_failures.episodes, &with_failures.skipped[..]), (2, &summary.skipped[1..]));
}

#[test]
fn manifests_that_disagree_are_refused_with_the_difference() {
    let folders = Folders::new();
    let mut other = header();
    other.manifest.saliency.gamma = 0.1;
    for header in [header(), other, header(), header()] {
        record(&folders.dir, &header, 3, SUCCESS);
    }
    let refusal = folders.refusal();
    assert!(refusal.contains("episode-000001.mcap has `saliency.gamma` = 0.1, but"), "{refusal}");
    assert!(refusal.contains("episode-000000.mcap has 2.0"), "{refusal}");
}

#[test]
fn an_empty_folder_is_refused() {
    assert!(Folders::new().refusal().contains("expected files named episode-NNNNNN.mcap"));
}

#[test]
fn the_dataset_appears_only_when_complete_and_is_never_overwritten() {
    let folders = Folders::new();
    record(&folders.dir, &header(), 3, SUCCESS);
    export(&folders.dir, &folders.out, ExportOptions::default(), &mut |_, _| assert!(!folders.out.exists())).unwrap();
    record(&folders.dir, &header(), 3, SUCCESS);
    assert!(matches!(folders.export(), Err(RecordError::Exists(_))));
    assert_eq!(folders.json("info.json")["total_episodes"], 1);
}
