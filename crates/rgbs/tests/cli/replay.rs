use std::fs;
use std::path::Path;
use std::process::Command;

use rgbs_record::{Entry, Episode, EpisodeWriter, Header};
use serde_json::{Value, json};

use crate::{command, edit, folder, refusal, report};

fn record(dir: &Path, options: &[&str]) {
    report(command(["demo", "--fast", "--episodes", "1", "--record", "takes"]).args(options).current_dir(dir));
}

fn replay(dir: &Path, options: &[&str]) -> Command {
    let mut command = command(["replay"]);
    command.args(options).current_dir(dir);
    command
}

#[track_caller]
fn only_episode(command: &mut Command, identical: bool) -> Value {
    let mut report = report(command);
    assert_eq!(
        (&report["identical"], report["episodes"].as_array().unwrap().len()),
        (&json!(identical), 1),
        "{report}"
    );
    report["episodes"][0].take()
}

#[test]
fn a_demo_replays_bit_for_bit_and_differs_once_its_touch_is_taken_away_or_moved() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    record(dir, &[]);
    let same = only_episode(&mut replay(dir, &["takes"]), true);
    let plans = Episode::read(&dir.join("takes/episode-000000.mcap")).unwrap().chunks.len();
    assert!(plans > 50);
    assert_eq!([&same["plans"], &same["identical_plans"]], [plans; 2]);

    for (options, cause) in [(&["--without-touch"][..], "no touch"), (&["--shift", "-50,25"], "moved by -50,25")] {
        let changed = only_episode(replay(dir, &["takes/episode-000000.mcap"]).args(options), false);
        assert!(changed["hand"]["max_rad"].as_f64().unwrap() > 1e-3, "{changed}");
        assert!(changed["causes"][0].as_str().unwrap().contains(cause), "{changed}");
    }
}

#[test]
fn a_policy_that_has_changed_or_gone_is_named_as_the_cause() {
    let dir = folder();
    let (dir, policy) = (dir.path(), "policies/pick-and-place");
    record(dir, &["--policy", policy]);
    fs::rename(dir.join(policy), dir.join("moved")).unwrap();
    assert!(refusal(&mut replay(dir, &["takes"])).contains("pick-and-place; --policy names another folder"));
    only_episode(&mut replay(dir, &["takes", "--policy", "moved"]), true);

    fs::rename(dir.join("moved"), dir.join(policy)).unwrap();
    let weights = dir.join(policy).join("model.safetensors");
    let mut bytes = fs::read(&weights).unwrap();
    // The low end of the mantissa in each of the last weights.
    bytes.rchunks_mut(4).take(1000).for_each(|weight| weight[1] ^= 1);
    fs::write(weights, bytes).unwrap();
    let output = replay(dir, &["takes", "--json"]).output().unwrap();
    let changed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &changed["identical"]), (Some(1), &json!(false)));
    let causes = changed["episodes"][0]["causes"].as_array().unwrap();
    assert!(causes[0].as_str().unwrap().ends_with("has changed since the recording, in model.safetensors"));
    assert_eq!(causes.len(), 1);

    edit(&dir.join(policy).join("rgbs.json"), "\"rate_hz\": 20", "\"rate_hz\": 10");
    assert!(refusal(&mut replay(dir, &["takes"])).contains("`rate_hz` = 20, but the policy was trained with 10"));
}

#[test]
fn a_scripted_episode_has_no_policy_to_run_again_but_one_can_be_compared_with_it() {
    let dir = folder();
    let dir = dir.path();
    record(dir, &["--expert"]);
    assert!(refusal(&mut replay(dir, &["takes"])).contains("a script made its actions"));
    assert!(refusal(&mut replay(dir, &["tasks"])).contains("holds no recording"));
    let compared = only_episode(&mut replay(dir, &["takes", "--policy", "policies/pick-and-place"]), false);
    assert_eq!(compared["against"], "demonstration");
    assert!((1e-4..0.05).contains(&compared["arm"]["mean_rad"].as_f64().unwrap()), "{compared}");
}

#[test]
fn a_recording_that_begins_mid_run_is_unfinished_and_names_no_policy_still_replays() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    record(dir, &[]);
    let Episode { header, observations, chunks, .. } = Episode::read(&dir.join("takes/episode-000000.mcap")).unwrap();
    let mut writer = EpisodeWriter::create(&dir.join("cut"), &Header { notes: [].into(), ..header }).unwrap();
    let observations = observations.into_iter().skip(30).take(20).map(|one| Entry::Observation(one.into()));
    for entry in observations.chain(chunks.into_iter().map(|chunk| Entry::Chunk(chunk.into()))) {
        writer.write(&entry).unwrap();
    }
    drop(writer);
    assert_eq!(only_episode(&mut replay(dir, &["cut"]), true)["plans"], 20);
}
