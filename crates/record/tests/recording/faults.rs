use std::fs;
use std::path::Path;

use rgbs_record::{Entry, Episode, recordings, save_fault};
use tempfile::tempdir;

use crate::fixture::{self, SUCCESS, header, record};

fn ticks(count: u32) -> Vec<Entry> {
    (0..count).map(|number| Entry::Tick(fixture::tick(number).into())).collect()
}

fn names(dir: &Path) -> Vec<String> {
    recordings(dir).unwrap().iter().map(|path| path.file_name().unwrap().display().to_string()).collect()
}

#[test]
fn the_quota_deletes_the_oldest_faults_and_nothing_else() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    record(dir, &header(), 45, SUCCESS);
    fs::write(dir.join("fault-notes.mcap"), vec![0; 1 << 20]).unwrap();
    let size = save_fault(dir, &header(), &ticks(100), 0, u64::MAX).unwrap().metadata().unwrap().len();
    for _ in 0..4 {
        save_fault(dir, &header(), &ticks(100), 0, size * 5 / 2).unwrap();
    }
    assert_eq!(names(dir), ["episode-000000.mcap", "fault-000003.mcap", "fault-000004.mcap"]);
    assert!(dir.join("fault-notes.mcap").exists());
}

#[test]
fn a_fault_that_is_over_the_quota_keeps_its_end() {
    let dir = tempdir().unwrap();
    let path = save_fault(dir.path(), &header(), &ticks(1000), 0, 200_000).unwrap();
    assert!(path.metadata().unwrap().len() <= 200_000);
    assert_eq!(Episode::read(&path).unwrap().ticks, Vec::from_iter((750..1000).map(fixture::tick)));
}

#[test]
fn a_fault_that_cannot_fit_costs_no_earlier_one() {
    let dir = tempdir().unwrap();
    save_fault(dir.path(), &header(), &ticks(10), 0, u64::MAX).unwrap();
    let refusal = save_fault(dir.path(), &header(), &ticks(10), 0, 0).unwrap_err().to_string();
    assert!(refusal.contains("room for only 0 bytes"), "{refusal}");
    assert_eq!(names(dir.path()), ["fault-000000.mcap"]);
}
