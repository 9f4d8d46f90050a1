//! `rgbs calibrate import`, as a user runs it. The formats themselves are tested in rgbs-camera.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const CAMERAS: &str = "calibration/cameras.toml";
const INTO_LEFT: &str = "--rig rig.toml --camera left";
/// One metre above the table in front of the robot, looking down.
const OVERHEAD: &str = "0 1 0 0\n1 0 0 -0.4\n0 0 -1 1\n0 0 0 1\n";

/// The shipped calibration, with a rig and some tools' files beside it.
fn folder() -> TempDir {
    let (folder, source) = (TempDir::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")));
    fs::create_dir(folder.path().join("calibration")).unwrap();
    let copy = |from: &str, to: &str| fs::copy(source.join(from), folder.path().join(to)).unwrap();
    copy("src/builtin/rig.toml", "rig.toml");
    copy("../camera/tests/data/camera_info.yaml", "camera_info.yaml");
    for name in [CAMERAS, "calibration/nodes.toml", "calibration/robot.urdf"] {
        copy(&format!("../../{name}"), name);
    }
    fs::write(folder.path().join("Tc_c2b.txt"), OVERHEAD).unwrap();
    folder
}

fn rgbs(folder: &TempDir, arguments: &str) -> Result<Value, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rgbs"));
    let output = command.current_dir(folder).arg("--json").args(arguments.split(' ')).output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    Ok(serde_json::from_slice(&output.stdout).unwrap())
}

fn import(folder: &TempDir, file: &str, options: &str) -> Result<Value, String> {
    rgbs(folder, &format!("calibrate import {file} {options}"))
}

fn text(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn a_dry_run_reports_what_the_file_holds_and_changes_nothing() {
    let folder = folder();
    let before = text(&folder, CAMERAS);
    let lens = import(&folder, "camera_info.yaml", "--dry-run --size 640x360").unwrap();
    assert_eq!(["fx", "fy", "cx", "cy"].map(|key| lens[key].as_f64().unwrap()), [460.0, 459.0, 322.5, 181.0]);
    assert_eq!(lens["distortion"], json!([0.12, -0.3, 0.001, -0.002, 0.2]));
    let pose = import(&folder, "Tc_c2b.txt", &format!("--dry-run {INTO_LEFT}")).unwrap();
    let rows = json!([[0.0, 1.0, 0.0, 0.0], [1.0, 0.0, 0.0, -0.4], [0.0, 0.0, -1.0, 1.0], [0.0, 0.0, 0.0, 1.0]]);
    assert_eq!((&pose["camera_from_mount"], &pose["mount"]), (&rows, &json!("base")));
    assert!(lens.get("camera_from_mount").is_none() && pose.get("fx").is_none());
    assert_eq!(text(&folder, CAMERAS), before);
}

#[test]
fn imports_change_what_the_rig_projects_and_keep_each_previous_file() {
    let folder = folder();
    let zeros = ["0"; 22].join(",");
    let saliency = format!("saliency {INTO_LEFT} --joints {zeros} --forces {} --output map.npy", ["1"; 44].join(","));
    let (shipped, shipped_blobs) = (text(&folder, CAMERAS), rgbs(&folder, &saliency).unwrap());

    assert_eq!(import(&folder, "Tc_c2b.txt", INTO_LEFT).unwrap()["example"], "intrinsics");
    let between = text(&folder, CAMERAS);
    assert_eq!(import(&folder, "camera_info.yaml", INTO_LEFT).unwrap()["example"], false);
    assert_eq!([1, 2].map(|number| text(&folder, &format!("{CAMERAS}.{number}.bak"))), [shipped, between]);
    let blobs = rgbs(&folder, &saliency).unwrap();
    assert!(blobs != shipped_blobs && blobs["blobs"] != json!([]));
}

#[test]
fn imports_at_the_same_time_lose_nothing() {
    let folder = &folder();
    std::thread::scope(|scope| {
        for camera in ["left", "right"] {
            for file in ["Tc_c2b.txt", "camera_info.yaml"] {
                scope.spawn(move || import(folder, file, &format!("--rig rig.toml --camera {camera}")).unwrap());
            }
        }
    });
    assert_eq!(text(folder, CAMERAS).matches("example = false").count(), 2);
}

#[test]
fn a_refusal_says_what_to_state_and_leaves_the_file_alone() {
    let folder = folder();
    let before = text(&folder, CAMERAS);
    fs::write(folder.path().join("pose.txt"), OVERHEAD.replace("-0.4", "-400").replace("-1 1", "-1 1000")).unwrap();
    let refusals = [
        ("pose.txt", INTO_LEFT, "`--unit mm`"),
        ("pose.txt", "--dry-run --unit mm", "--direction camera-from-mount --axes optical"),
        ("pose.txt", "--dry-run --axes up", "`optical`, `body`"),
        ("Tc_c2b.txt", "--rig rig.toml --camera top", r#"it has ["left", "right"]"#),
        ("Tc_c2b.txt", "--camera left", "--rig"),
        ("camera_info.yaml", "--dry-run --size 640", "such as 640x480"),
        ("absent.yaml", INTO_LEFT, "cannot import absent.yaml"),
    ];
    for (file, options, words) in refusals {
        let message = import(&folder, file, options).unwrap_err();
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(text(&folder, CAMERAS), before);
    let stated = import(&folder, "pose.txt", "--dry-run --unit mm --direction camera-from-mount --axes optical");
    assert_eq!(stated.unwrap()["camera_from_mount"][1][3], -0.4);
}

#[test]
fn delays_are_matched_to_devices_by_name_and_a_wrong_one_is_pointed_at() {
    let folder = folder();
    let (path, shipped) = (folder.path().join("rig.toml"), text(&folder, "rig.toml"));
    let load = |table: &str| {
        fs::write(&path, format!("\u{feff}{shipped}\n[delays]\n{table}\n").replace('\n', "\r\n")).unwrap();
        let rig = rgbs::config::Rig::load(rgbs::config::from_disk, &path);
        rig.map(|rig| rig.robot(1).delays).map_err(|error| rgbs::socket::describe(&error))
    };
    let delays = load("arm = 0\ncameras = { right = 8e-2 }\nboards.'dev/ring' = -0.002").unwrap();
    assert_eq!((delays.arm, delays.cameras, delays.boards), (0.0, vec![0.0, 0.08], vec![0.0, 0.0, -0.002, 0.0, 0.0]));
    for (table, expected) in [
        ("arm = 40", "a delay is 40, expected -0.05 to 0.25 seconds (line"),
        ("cameras.left = nan", "a delay is NaN"),
        ("cameras.top = 0.1", "expected one of [\"left\", \"right\"]"),
        ("hand = 0.01", "unknown field `hand`"),
    ] {
        let refusal = load(table).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}
