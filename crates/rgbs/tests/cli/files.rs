//! Rig, calibration and task files, and `rgbs saliency`, which reads them.

use std::path::Path;
use std::process::Command;

use crate::{command, edit, folder, refusal, report};

const JOINTS: &str = "0,-0.28,-0.59,0,0.87,0,0,0.7,0.5,0.2,0,0.7,0.5,0.2,0,0.3,0.3,0.2,1.68,0,-0.5,0.3";
const TASK: &str = "tasks/pick-and-place.toml";

fn saliency(dir: &Path, rig: &Path, camera: &str, output: &str) -> Command {
    let mut command = command(["saliency", "--camera", camera, "--joints", JOINTS, "--forces", &["1"; 44].join(",")]);
    command.arg("--rig").arg(rig).arg("--output").arg(dir.join(output));
    command
}

fn check(dir: &Path) -> Command {
    let mut command = command(["task", "check", "pick-and-place", "--rig"]);
    command.arg(dir.join("rig.toml"));
    command
}

#[test]
fn both_cameras_see_every_node_at_the_start_pose_and_the_map_holds_the_blobs() {
    let dir = folder();
    let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../config/rig.toml");
    for (rig, camera) in [(dir.path().join("rig.toml"), "left"), (shipped, "right")] {
        let blobs = report(&mut saliency(dir.path(), &rig, camera, "map.npy"))["blobs"].clone();
        let bytes = std::fs::read(dir.path().join("map.npy")).unwrap();
        let map = npyz::NpyFile::new(&bytes[..]).unwrap();
        assert_eq!((map.shape(), blobs.as_array().unwrap().len()), (&[224, 224][..], 44));
        let [u, v] = ["u", "v"].map(|key| blobs[4][key].as_f64().unwrap().round() as usize);
        assert!((0.74..=1.0_f32.tanh()).contains(&map.into_vec::<f32>().unwrap()[v * 224 + u]));
    }
    let rig = dir.path().join("rig.toml");
    assert_eq!(report(saliency(dir.path(), &rig, "left", "map.png").args(["--task", "pick-and-place"]))["width"], 64);
    assert!(std::fs::read(dir.path().join("map.png")).unwrap().starts_with(b"\x89PNG"));
    assert!(refusal(&mut saliency(dir.path(), &rig, "top", "map.png")).contains("[\"left\", \"right\"]"));
    assert!(refusal(&mut saliency(dir.path(), &rig, "left", "map.jpg")).contains(".npy or .png"));
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let dir = folder();
    let blobs = || {
        report(saliency(dir.path(), &dir.path().join("rig.toml"), "left", "map.npy").args(["--task", "pick-and-place"]))
    };
    let clean = blobs();
    for (name, text) in rgbs::builtin::TEXTS {
        std::fs::write(dir.path().join(name), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    }
    assert_eq!(blobs(), clean);
}

#[test]
fn a_bad_file_is_refused_with_its_cause_and_its_line() {
    for (file, from, to, cause) in [
        ("rig.toml", "format = 1", "format = 2", "later rgbs"),
        ("rig.toml", "tool_speed", "tool_sped", "tool_sped"),
        ("rig.toml", "speed = 1.0", "speed = 57.0", "`limits.arm.speed` is 57"),
        ("rig.toml", "0.5, 0.6]", "500, 600]", "metres"),
        ("rig.toml", "name = \"right\"", "name = \"left\"", "listed twice"),
        ("rig.toml", "name = \"right\"", "name = \"top\"", "no calibration"),
        ("rig.toml", "[limits]", "[mount]\nxyz = [0, 0, 0]\nrpy = [180, 0, 0]\n[limits]", "radians"),
        ("rig.toml", "[8, 9,", "[7, 9,", "node 7"),
        ("calibration/cameras.toml", "fx = 613.2", "fx = -1", "focal"),
        ("calibration/cameras.toml", "0.853089", "0,853089", "5 values, expected 4; write decimals with a point"),
        ("calibration/nodes.toml", "0.0205]", "0,205]", "4 values, expected 3"),
        ("rig.toml", "0.0, 0.04]", "0.0, 0,4]", "4 values, expected 3"),
        ("rig.toml", "grip = 4.0", "grip = 4,0", "numbers like 0.5"),
        ("rig.toml", "\"left\"", "\u{201c}left\u{201d}", "U+201C"),
        ("rig.toml", "rate_hz = 30", "rate_hz = 30.0", "a whole number"),
        ("rig.toml", "calibration/nodes", "calibration\\nodes", "no `\\`"),
        (TASK, "../policies/", "~/policies/", "no `~`"),
        (TASK, "1.68,", "96.0,", "joint `12` starts at 96"),
        (TASK, "1.68,", "", "21 angles"),
        (TASK, "-0.28, -0.59", "0.4, -0.59", "into the table"),
        (TASK, "time_limit = 20.0", "time_limit = nan", "time_limit"),
        (TASK, "\"ddim\"", "\"euler\"", "euler"),
        (TASK, "steps = 10", "steps = 10\nlimits = { arm_speed = 2.0 }", "only tighten"),
        (TASK, "../policies/", "../nowhere/", "cannot use the policy"),
    ] {
        let dir = folder();
        edit(&dir.path().join(file), from, to);
        let message = refusal(&mut check(dir.path()));
        let (_, place) = message
            .split_once(&format!("[{}:", dir.path().join(file).display()))
            .unwrap_or_else(|| panic!("{message}"));
        assert!(message.contains(cause) && place.starts_with(|c: char| c.is_ascii_digit()), "{message}");
    }
}

#[test]
fn a_task_outside_the_folder_is_refused() {
    let dir = folder();
    assert!(
        refusal(command(["task", "check", "../rig", "--rig"]).arg(dir.path().join("rig.toml")))
            .contains("no task's name")
    );
}

#[test]
fn a_policy_fits_only_if_its_plan_covers_two_inferences_and_braking() {
    use rgbs::daemon::tasks::{Budget, Speed, fit};
    let budget = Budget { period: 0.05, plan: 0.8, replan: 0.4, sensing: 0.07, braking: 0.2 };
    let verdict = |encode, plan, budget| {
        fit("t", Speed { encode, plan }, budget).map(|fit| fit.needed_ms).map_err(|error| error.to_string())
    };
    assert_eq!(verdict(0.025, 0.1, budget), Ok(720.0));
    assert!(verdict(0.025, 0.125, budget).unwrap_err().contains("takes up to 250 ms, and may take 240 ms"));
    assert!(verdict(0.025, 0.1, Budget { replan: 0.15, ..budget }).unwrap_err().contains("replan every 150 ms"));
    assert!(verdict(0.06, 0.001, budget).unwrap_err().contains("encoding one observation takes 60 ms"));
}
