//! From nothing to a rig that runs: `init`, `devices`, `doctor`, `jog` and `manual`.

use std::fs::{read_to_string, write};
use std::path::Path;

use serde_json::Value;

use crate::service::{client, daemon, simulator};
use crate::{edit, folder, refusal, report};

fn doctor(dir: &Path) -> (bool, String) {
    let output = client(dir, &["doctor", "--rig", "rig.toml"]).output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn init_writes_a_rig_that_loads_and_never_overwrites() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, rig) = (dir.path(), dir.path().join("lab/rig.toml"));
    assert_eq!(report(&mut client(dir, &["init", "lab"]))["written"].as_array().unwrap().len(), 5);
    let fit = report(&mut client(dir, &["task", "check", "first", "--rig", "lab/rig.toml"]));
    assert!(fit["notes"][0].as_str().unwrap().contains("no `policy`"));
    let (passed, page) = doctor(&dir.join("lab"));
    assert!(!passed && page.contains("FAILED   devices") && page.contains("rgbs devices"), "{page}");

    edit(&rig, "grip = 4.0", "grip = 3.0");
    assert_eq!(report(&mut client(dir, &["init", "lab"]))["kept"].as_array().unwrap().len(), 5);
    assert!(read_to_string(rig).unwrap().contains("grip = 3.0"));
}

#[test]
fn the_tables_that_devices_prints_make_a_rig_that_passes_doctor_and_jogs() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, _simulator) = (dir.path(), simulator(dir.path()));
    let ports = ["hand", "index", "middle", "ring", "thumb", "fsr", "absent"].map(|name| format!("dev/{name}"));
    let tables = String::from_utf8(client(dir, &["devices"]).args(ports).output().unwrap().stdout).unwrap();
    assert!(tables.contains("16 servos answer") && tables.contains("plug it in"), "{tables}");
    assert_eq!((tables.matches("\"twintac\"").count(), tables.matches("\"fsr\"").count()), (4, 1), "{tables}");

    let text = read_to_string(dir.join("rig.toml")).unwrap();
    let (before, after) = (text.split_once("[hand]").unwrap().0, text.split_once("[[camera]]").unwrap().1);
    write(dir.join("rig.toml"), format!("{before}{tables}\n[[camera]]{after}")).unwrap();
    let (passed, page) = doctor(dir);
    assert!(passed && page.contains("pick-and-place fits"), "{page}");

    let _daemon = daemon(dir);
    let (_, page) = doctor(dir);
    assert!(page.contains("ok       socket: the daemon is observing"), "{page}");
    assert!(page.lines().any(|line| line.contains(" disk: ") && line.contains("/kept")), "{page}");
    std::fs::copy(dir.join("rig.toml"), dir.join("other.toml")).unwrap();
    let other = client(dir, &["doctor", "--rig", "other.toml"]).output().unwrap().stdout;
    assert!(other.starts_with(b"FAILED   socket: the daemon there runs "));
    assert!(refusal(&mut client(dir, &["jog", "joint1", "0.05"])).contains("rgbs enable"));
    let joints = |status: Value| -> Vec<f64> { serde_json::from_value(status["joints"].clone()).unwrap() };
    let before = joints(report(&mut client(dir, &["enable"])));
    assert!(refusal(&mut client(dir, &["jog", "joint1", "5"])).contains("expected -0.1 to 0.1"));
    assert!(refusal(&mut client(dir, &["jog", "elbow", "0.1"])).contains("joint1 to joint6"));
    report(&mut client(dir, &["jog", "joint1", "-0.05"]));
    report(&mut client(dir, &["jog", "5", "0.2"]));
    let expected = |j: usize| before[j] + if j == 0 { -0.05 } else { 0.2 * f64::from(j == 11) };
    crate::service::eventually(|| {
        joints(report(&mut client(dir, &["status"])))
            .iter()
            .enumerate()
            .all(|(j, angle)| (angle - expected(j)).abs() < 0.02)
    });
}

#[test]
fn doctor_names_each_missing_device_with_its_fix() {
    let dir = folder();
    // A port that was ours a moment ago, so that nothing listens there.
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    edit(&dir.path().join("rig.toml"), "port = 502", &format!("port = {port}"));
    let (passed, page) = doctor(dir.path());
    assert!(!passed);
    for (name, fix) in
        [("arm", "control box"), ("hand", "plug it in"), ("tactile board 5", "plug it in"), ("cameras", "rgbs sim")]
    {
        assert!(
            page.lines().any(|line| line.starts_with(&format!("FAILED   {name}:")) && line.contains(fix)),
            "{page}"
        );
    }
}

#[test]
fn a_task_without_a_policy_loads_but_does_not_start_and_its_settings_must_match_a_later_policy() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, _simulator) = (dir.path(), simulator(dir.path()));
    let (_daemon, task) = (daemon(dir), dir.join("tasks/first.toml"));
    report(&mut client(dir, &["init", "."]));
    edit(&task, "# [observation]\n", "[observation]\n");
    report(&mut client(dir, &["task", "switch", "first"]));
    report(&mut client(dir, &["enable"]));
    assert!(refusal(&mut client(dir, &["start"])).contains("names no `policy`"));
    edit(&task, "# policy = \"../policies/first\"", "policy = \"../policies/pick-and-place\"");
    assert!(refusal(&mut client(dir, &["task", "switch", "first"])).contains("`[observation]` does not say"));
    edit(&task, "# width = 224\n# height = 224", "width = 64\nheight = 64");
    report(&mut client(dir, &["task", "switch", "first"]));
}

#[test]
fn the_manual_has_a_page_for_each_command_and_completions_for_three_shells() {
    let dir = tempfile::tempdir().unwrap();
    assert!(client(dir.path(), &["manual", "share"]).status().unwrap().success());
    for (file, word) in [
        ("man/man1/rgbs.1", "doctor"),
        ("man/man1/rgbs-calibrate-camera.1", "poses"),
        ("bash-completion/completions/rgbs.bash", "--refine-mount"),
        ("zsh/vendor-completions/_rgbs", "--refine-mount"),
        ("fish/vendor_completions.d/rgbs.fish", "refine-mount"),
    ] {
        assert!(read_to_string(dir.path().join("share").join(file)).unwrap().contains(word), "{file}");
    }
}
