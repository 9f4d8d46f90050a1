//! What is exported is what moved the robot: played as a policy's plans, a dataset's actions do the task again.

use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rgbs::demo::demonstration_manifest;
use rgbs::recording;
use rgbs_core::{JOINTS, Joints, lerp};
use rgbs_pipeline::{Event, Order, Steer};
use rgbs_record::{EpisodeWriter, ExportOptions, Outcome};
use rgbs_sim::{Demonstrator, Scene};

use crate::station::{PERIOD_S, START, Station, ms, small_rig};

/// Records `seed`'s episode while `drive` does it, and gives the dataset's actions.
fn exported(seed: u64, begin: Order, mut drive: impl FnMut(&mut Station, &Event)) -> Vec<Joints> {
    let (dir, mut station) = (tempfile::tempdir().unwrap(), Station::with(small_rig(), &Scene::new(seed)).enabled());
    let mut manifest = demonstration_manifest(&station.rig);
    (manifest.image.width, manifest.image.height) = (16, 16);
    let header = recording::header(&station.rig, None, &manifest, None);
    let mut writer = EpisodeWriter::create(dir.path(), &header).unwrap();
    station.order(begin).unwrap();
    station.until(ms(20_000), |station| {
        while let Some(event) = station.operator.event() {
            drive(station, &event);
            writer.write(&recording::entry(event).unwrap()).unwrap();
        }
        station.bench.world.score().success
    });
    writer.finish(Outcome { success: true, dropped: station.operator.dropped() }).unwrap();
    let out = dir.path().join("dataset");
    assert_eq!(rgbs_record::export(dir.path(), &out, ExportOptions::default(), &mut |_, _| {}).unwrap().episodes, 1);
    actions(&out)
}

fn actions(dataset: &Path) -> Vec<Joints> {
    let file = std::fs::File::open(dataset.join("data/chunk-000/file-000.parquet")).unwrap();
    let table = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap().next().unwrap().unwrap();
    let values = table["action"].as_fixed_size_list().values().as_primitive::<Float32Type>().values();
    values.as_chunks::<JOINTS>().0.iter().map(|row| row.map(f64::from)).collect()
}

/// It is blind: the plans depend on nothing but the observation's number.
#[track_caller]
fn assert_completes(seed: u64, actions: Vec<Joints>) {
    let mut station = Station::with(small_rig(), &Scene::new(seed)).enabled();
    station.script(move |observation, _| {
        Ok((observation.index as usize..).take(16).map(|frame| actions[frame.min(actions.len() - 1)]).collect())
    });
    station.order(START).unwrap();
    station.succeeds();
    let status = station.status();
    assert!(status.cause.is_none() && status.counts.pauses == 0, "{status:?}");
    station.never_jumped();
}

#[test]
fn a_scripted_episodes_actions_do_the_task_again() {
    for seed in 0..3 {
        assert_completes(seed, exported(seed, START, |_, _| {}));
    }
}

#[test]
fn a_teleoperated_episodes_actions_do_the_task_again() {
    for seed in 3..6 {
        let (mut operator, mut plan) =
            (Demonstrator::new(rgbs_sim::TaskKind::PickAndPlace, &small_rig().model, ms(50), seed), None);
        let actions = exported(seed, Order::Arm, |station, event| match (event, &plan) {
            (Event::Observation(seen), _) => {
                plan = Some((seen.time, operator.plan(&seen.joints, &seen.forces, &station.bench.world.cube())));
            }
            (Event::Tick(tick), Some((since, rows))) => {
                let along = ((tick.time - *since).as_secs_f64() / PERIOD_S).min(1.0);
                let target = lerp(&rows[0], &rows[1], along);
                station.operator.steering().send(Steer { time: tick.time, clutch: 1, target });
            }
            _ => {}
        });
        assert_completes(seed, actions);
    }
}
