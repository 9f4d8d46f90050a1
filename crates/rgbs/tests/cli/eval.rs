//! `rgbs eval`, in the simulator and through the daemon.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};

use rgbs::builtin;
use rgbs::config::{Rig, Task, from_disk};
use rgbs_sim::TaskKind;
use rgbs_study::Condition;
use serde_json::{Value, json};

use crate::service::{client, daemon, eventually, simulator};
use crate::{command, edit, folder, refusal, report};

const PLAN: &str = r#"
format = 1
task = "pick-and-place"
starts = 2
seed = 20000
conditions = ["clear"]

[[policy]]
name = "alpha"
folder = "policies/pick-and-place"

[[policy]]
name = "omega"
builtin = "demonstrator"
"#;

fn in_sim(dir: &Path, out: &str, options: &[&str]) -> Command {
    client(dir, &[&["eval", "run", "plan.toml", "--sim", "--out", out], options].concat())
}

#[test]
fn simulated_trials_give_what_the_demo_does_however_they_are_split_or_interrupted() {
    let folder = folder();
    let dir = folder.path();
    fs::write(dir.join("plan.toml"), PLAN).unwrap();
    let whole = report(&mut in_sim(dir, "whole", &["--jobs", "3"]));
    assert_eq!((&whole["done"], &whole["cells"][1]["successes"]), (&json!(4), &json!(2)));

    assert_eq!(report(&mut in_sim(dir, "parts", &["--trials", "1"]))["done"], 1);
    // What a power cut leaves.
    let mut log = fs::File::options().append(true).open(dir.join("parts/log.jsonl")).unwrap();
    log.write_all(br#"{"event":"marked","tri"#).unwrap();
    assert_eq!(report(&mut in_sim(dir, "parts", &["--jobs", "1"])), whole);
    let trials = |out: &str| fs::read_to_string(dir.join(out).join("trials.csv")).unwrap();
    assert_eq!(trials("parts"), trials("whole"));

    let demo = report(&mut command(["demo", "--fast", "--episodes", "1", "--seed", "20001"]));
    let row = format!(",20001,alpha,clear,success,true,{},", demo["outcomes"][0]["seconds"]);
    assert!(trials("whole").contains(&row), "{row} {}", trials("whole"));

    let voided = report(&mut client(dir, &["eval", "void", "parts", "1", "--reason", "=why"]));
    assert_eq!((&voided["done"], &voided["voided"][0]["void_reason"]), (&json!(3), &json!("=why")));
    assert!(refusal(&mut in_sim(dir, "parts", &["--steps", "5"])).contains("steps"));
    edit(&dir.join("policies/pick-and-place/rgbs.json"), "2.0", "2.5");
    assert!(refusal(&mut in_sim(dir, "parts", &[])).contains("policy \"alpha\" changed"));
    edit(&dir.join("plan.toml"), "starts = 2", "starts = 3");
    assert!(refusal(&mut in_sim(dir, "parts", &[])).contains("`starts` was 2 and is 3"));
}

#[test]
fn a_bad_plan_is_refused_before_anything_is_written() {
    let folder = folder();
    let dir = folder.path();
    for (from, to, cause) in [
        ("\"clear\"", "\"foggy\"", "offset-N"),
        ("seed = 20000", "time_limit = nan", "expected 1 to 600"),
        ("starts = 2", "starts = 0", "`starts` is 0"),
        ("\"omega\"", "\"alpha\"", "each `name` once"),
        ("policies/", "nowhere/", "policy \"alpha\""),
        ("builtin = \"demonstrator\"", "", "needs a `folder`"),
        ("\"pick-and-place\"", "\"flip-box\"", "cube-push"),
    ] {
        fs::write(dir.join("plan.toml"), PLAN.replacen(from, to, 1)).unwrap();
        let message = refusal(&mut in_sim(dir, "out", &[]));
        assert!(message.contains(cause) && !dir.join("out").exists(), "{message}");
    }
}

#[test]
fn every_task_has_a_demonstrator_and_says_what_to_do_without_a_policy() {
    for task in ["cube-push", "rotate-cross"] {
        let message = refusal(&mut command(["demo", "--task", task]));
        assert!(message.contains("--expert") && message.contains("--policy"), "{message}");
        let demo = report(&mut command(["demo", "--fast", "--expert", "--episodes", "3", "--task", task]));
        assert_eq!(demo["successes"], 3, "{demo}");
        assert!(demo["outcomes"].as_array().unwrap().iter().all(|one| one["table_force_n"] == 0.0), "{demo}");
    }
}

#[test]
fn every_shipped_task_file_loads_with_both_masks() {
    let has_masks = |task: &Task| {
        [Condition::FixedMask, Condition::MovingMask].iter().all(|mask| task.occlusions(*mask, 0).is_ok())
    };
    let real = Rig::load(from_disk, &Path::new(env!("CARGO_MANIFEST_DIR")).join("../../config/rig.toml")).unwrap();
    for name in ["pick-and-place", "open-drawer", "flip-box"] {
        assert!(has_masks(&Task::load(from_disk, &real, name).unwrap()));
    }
    for kind in TaskKind::ALL {
        let task = Task::load(builtin::read, &builtin::rig().unwrap(), kind.name()).unwrap();
        assert!(has_masks(&task) && task.rules.start == kind.start());
    }
}

/// A scripted operator at `rgbs eval run`.
struct Desk {
    process: Child,
    prompts: Lines<BufReader<ChildStderr>>,
}

impl Desk {
    fn open(dir: &Path) -> Self {
        let mut command = client(dir, &["eval", "run", "plan.toml", "--out", "out", "--json"]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut desk = Self { prompts: BufReader::new(process.stderr.take().unwrap()).lines(), process };
        desk.read_until("\"omega\"");
        desk
    }

    /// No line before it names a policy.
    #[track_caller]
    fn read_until(&mut self, text: &str) -> String {
        let mut said = String::new();
        for line in self.prompts.by_ref().map(Result::unwrap) {
            assert!(line.starts_with("loading") || !(line.contains("alpha") || line.contains("omega")), "{line}");
            if line.contains(text) {
                return line;
            }
            said += &line;
        }
        panic!("it ended without saying {text:?}: {said}");
    }

    fn press(&mut self, key: char) {
        write!(self.process.stdin.as_ref().unwrap(), "{key}").unwrap();
    }

    /// Goes home, whatever a busy host has done to the robot, and waits at the prompt that starts a trial.
    fn get_ready(&mut self) {
        let mut keys = "hco".chars().cycle();
        while !self.read_until("[q] quit").contains("[g]") {
            self.press(keys.next().unwrap());
        }
    }

    fn finish(self) -> Value {
        serde_json::from_slice(&self.process.wait_with_output().unwrap().stdout).unwrap()
    }
}

#[test]
fn on_a_rig_only_keys_start_motion_and_nothing_names_the_policy() {
    let folder = tempfile::tempdir().unwrap();
    let (dir, _simulator) = (folder.path(), simulator(folder.path()));
    let _daemon = daemon(dir);
    let plan = PLAN.replace("builtin = \"demonstrator\"", "folder = \"policies/pick-and-place\"");
    fs::write(dir.join("plan.toml"), plan.replace("starts = 2", "starts = 1").replace("clear", "moving-mask")).unwrap();
    let status = || report(&mut client(dir, &["status"]));

    let mut desk = Desk::open(dir);
    desk.get_ready();
    desk.press('\n');
    let waiting = status();
    assert_eq!((&waiting["state"], &waiting["blind"]), (&json!("ready"), &json!(true)));
    assert!(refusal(&mut client(dir, &["eval", "run", "plan.toml", "--out", "other"])).contains("is evaluating"));
    desk.press('g');
    eventually(|| status()["state"] != "ready");
    let running = status();
    assert_eq!((&running["stages"], &running["counts"]["plans"]), (&json!([]), &json!(0)));
    assert!(!["alpha", "omega", "policies/"].iter().any(|name| running.to_string().contains(name)));
    // The robot must stop with the command, long before the task's time limit.
    desk.process.kill().and_then(|()| desk.process.wait()).unwrap();
    eventually(|| !["running", "paused"].contains(&status()["state"].as_str().unwrap()));
    assert!(status()["counts"]["ticks"].as_u64().unwrap() < running["counts"]["ticks"].as_u64().unwrap() + 2500);
    eventually(|| status()["blind"] == false);
    assert!(refusal(&mut client(dir, &["eval", "report", "out"])).contains("--unblind"));

    eventually(|| {
        client(dir, &["enable"])
            .output()
            .is_ok_and(|output| !String::from_utf8_lossy(&output.stderr).contains("under way"))
    });
    let mut desk = Desk::open(dir);
    for mark in ['v', 's', 'f'] {
        desk.get_ready();
        desk.press('g');
        desk.read_until("Any key stops");
        eventually(|| status()["state"] != "ready");
        desk.press('s');
        desk.read_until("[s] success");
        desk.press(mark);
    }
    let result = desk.finish();
    let reasons: Vec<_> =
        result["voided"].as_array().unwrap().iter().map(|row| row["void_reason"].to_string()).collect();
    assert!(
        matches!(&reasons[..], [crash, key] if crash.contains("ended before") && key.contains("operator")),
        "{result}"
    );
    assert_eq!(
        (&result["done"], &result["pairs"][0]["pairs"], &result["pairs"][0]["p"]),
        (&json!(2), &json!(1), &json!(1.0))
    );
    assert_eq!(result["pairs"][0]["difference"].as_f64().map(f64::abs), Some(1.0));
    assert_eq!(status()["blind"], false);
}
