use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::{command, edit, folder, refusal, report};

const TASK: &str = "tasks/pick-and-place.toml";

fn record(dir: &Path, options: &[&str]) {
    report(command(["demo", "--fast", "--episodes", "1", "--record", "recording"]).args(options).current_dir(dir));
}

fn tune(dir: &Path, tolerance: &str) -> Command {
    let words = "policy tune pick-and-place --rig rig.toml --recording recording --moments 6 --threads 1 --tolerance";
    let mut command = command(words.split(' ').chain([tolerance]));
    command.current_dir(dir);
    command
}

fn rms(trial: &Value) -> f64 {
    trial["error_rad"]["rms"].as_f64().unwrap()
}

#[test]
fn a_plan_within_the_tolerance_is_written_and_the_rest_of_the_task_is_kept() {
    let dir = folder();
    let (path, read) = (dir.path().join(TASK), || std::fs::read_to_string(dir.path().join(TASK)).unwrap());
    record(dir.path(), &["--expert"]);
    edit(&path, "steps = 10", "# Above.\nsteps = 10 # Beside.");
    let before = read() + "\n[limits]\n# Gently.\narm_speed = 0.9\n";
    std::fs::write(&path, &before).unwrap();

    let dry = report(tune(dir.path(), "0.05").arg("--dry-run"));
    assert!(dry["written"].is_null() && read() == before);
    let plans = dry["plans"].as_array().unwrap();
    assert_eq!((&plans[0]["steps"], rms(&plans[0])), (&10.into(), 0.0));
    assert!(plans[1..].iter().all(|plan| 0.0 < rms(plan) && rms(plan) < 0.05), "{plans:?}");

    let chosen = &report(&mut tune(dir.path(), "0.05"))["chosen"];
    let task: toml::Table = read().parse().unwrap();
    for key in ["sampler", "steps", "deep_every", "precision"] {
        assert_eq!(serde_json::json!(task[key]), chosen[key]);
    }
    assert!(read().contains(&format!("# Above.\nsteps = {} # Beside.\n", chosen["steps"])), "{}", read());

    // Errors are still measured from the exact plan, and a tolerance of zero brings it back.
    let again = report(&mut tune(dir.path(), "0"));
    assert!(again["plans"].as_array().unwrap().iter().map(rms).eq(plans.iter().map(rms)));
    assert_eq!(read().replace("deep_every = 1\nprecision = \"f32\"\n", ""), before);
}

#[test]
fn a_recording_that_the_policy_could_not_have_seen_is_refused() {
    let dir = folder();
    std::fs::create_dir(dir.path().join("recording")).unwrap();
    assert!(refusal(&mut tune(dir.path(), "0.002")).contains("no finished episode"));
    record(dir.path(), &["--expert"]);
    edit(&dir.path().join("policies/pick-and-place/rgbs.json"), "\"rate_hz\": 20", "\"rate_hz\": 10");
    let message = refusal(&mut tune(dir.path(), "0.002"));
    assert!(message.contains("recorded at 20 Hz") && message.contains("10 Hz"), "{message}");
}

#[test]
fn only_a_lossy_task_is_noted_with_its_error() {
    let dir = folder();
    let note = || {
        let rig = rgbs::config::Rig::load(rgbs::config::from_disk, &dir.path().join("rig.toml")).unwrap();
        rgbs::tuning::loss_note(&rig, "pick-and-place").map_err(|error| error.to_string())
    };
    assert_eq!(note(), Ok(None));
    edit(&dir.path().join(TASK), "steps = 10", "steps = 2\nprecision = \"int8\"");
    let text = note().unwrap().unwrap();
    assert!(text.contains("(int8, 2 ddim steps) is lossy") && !text.contains("0.0000 rad"), "{text}");
    edit(&dir.path().join(TASK), "int8", "fp8");
    assert!(note().unwrap_err().contains("`f32`, `bf16`, `int8`"));
}

#[test]
fn a_lossy_run_is_replayed_to_the_bit() {
    let dir = tempfile::tempdir().unwrap();
    record(dir.path(), &["--precision=int8", "--sampler=dpm", "--steps=4", "--deep-every=3"]);
    assert_eq!(report(command(["replay", "recording"]).current_dir(dir.path()))["identical"], true);
    let episode = rgbs_record::Episode::read(&rgbs_record::episodes(&dir.path().join("recording")).unwrap()[0]);
    assert!(format!("{:?}", episode.unwrap().header).contains("int8"));
}
