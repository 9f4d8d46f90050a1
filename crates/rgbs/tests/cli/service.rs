//! The daemon, with the simulator in another process.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rgbs::config::{Task, Use};
use rgbs::simulator::Request;
use rgbs::socket::Connection;
use rgbs_safety::Envelope;
use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};

use crate::{command, edit, folder, refusal, report};

pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn client(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = command(arguments);
    command.env("RGBS_SOCKET", dir.join("control.sock")).current_dir(dir);
    command
}

pub fn simulator(dir: &Path) -> (Process, Value) {
    let mut process = Process(client(dir, &["sim", "--dir", "."]).stdout(Stdio::piped()).spawn().unwrap());
    let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (process, serde_json::from_str(&line).unwrap())
}

/// Once it is observing, with its task loaded.
pub fn daemon(dir: &Path) -> Process {
    let arguments = ["daemon", "--rig", "rig.toml", "--without-real-time"];
    let daemon = Process(client(dir, &arguments).env("STATE_DIRECTORY", "kept").stderr(Stdio::null()).spawn().unwrap());
    eventually(|| client(dir, &["status"]).output().unwrap().stdout.starts_with(b"observing, task "));
    daemon
}

#[track_caller]
pub fn eventually(mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_daemon_drives_a_simulator_from_connecting_to_lifting_the_cube() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, (_simulator, ready)) = (dir.path(), simulator(dir.path()));
    assert_eq!(ready["cameras"], json!(["left", "right"]));
    assert!(refusal(&mut client(dir, &["status"])).contains("no answer from the daemon"));
    let _daemon = daemon(dir);
    assert!(refusal(&mut client(dir, &["start"])).contains("rgbs enable"));
    for (order, state) in [("enable", "ready"), ("home", "ready"), ("start --seed 0", "running")] {
        assert_eq!(report(client(dir, &[]).args(order.split(' ')))["state"], state);
    }
    let score =
        || Connection::open(&dir.join("sim.sock"), None).unwrap().call::<Value>(&Request::Score).unwrap().unwrap();
    eventually(|| score()["lifted"] == true);
    assert_eq!(report(&mut client(dir, &["clear"]))["state"], "running");
    assert_eq!(report(&mut client(dir, &["stop"]))["state"], "ready");

    // A home that a release cuts short must fail, or `home && start` would start.
    report(&mut client(dir, &["release"]));
    let mut home = client(dir, &["home"]).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| home.try_wait().unwrap().is_some() || report(&mut client(dir, &["status"]))["state"] == "running");
    report(&mut client(dir, &["release"]));
    assert!(!home.wait().unwrap().success());
}

#[test]
fn a_recorded_run_does_not_start_without_its_take() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, _simulator) = (dir.path(), simulator(dir.path()));
    let _daemon = daemon(dir);
    let call = |request| Connection::open(&dir.join("control.sock"), None).unwrap().call::<Value>(&request).unwrap();
    let start = json!({ "command": "record_start", "shadow": true });
    assert!(call(start.clone()).unwrap_err().contains("no take under way"));
    assert_eq!(report(&mut client(dir, &["status"]))["state"], "observing");
    call(json!({ "command": "record_begin", "source": "policy" })).unwrap();
    assert_eq!(call(start).unwrap()["shadow"], true);
}

#[test]
fn the_calibration_tour_keeps_to_the_tasks_workspace() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, _simulator) = (dir.path(), simulator(dir.path()));
    let _daemon = daemon(dir);
    // It plans the tour before it asks, and nobody agrees.
    let calibrate = || refusal(&mut client(dir, &["calibrate", "camera", "--seed", "0"]));
    assert!(calibrate().contains("WILL MOVE"));

    // Two walls close in on the start pose, until they are nearer than the tour's margin.
    let rig = rgbs::builtin::rig().unwrap();
    let start = Task::load(rgbs::builtin::read, &rig, rgbs::builtin::TASK).unwrap().rules.start;
    let (envelope, mut workspace) = (Envelope::new(&rig.model, &rig.nodes.0), rig.limits.settings().workspace);
    for (low, high) in [(0.005, 0.0), (0.0, 0.005)] {
        let mut nearer = workspace;
        while envelope.clearance(&start, &nearer).wall > 0.005 {
            workspace = nearer;
            (nearer.min[1], nearer.max[1]) = (nearer.min[1] + low, nearer.max[1] - high);
        }
    }
    let limits = format!("[limits]\nworkspace = {{ min = {:?}, max = {:?} }}\n[masks]", workspace.min, workspace.max);
    edit(&dir.join("tasks/pick-and-place.toml"), "[masks]", &limits);
    report(&mut client(dir, &["task", "switch", "pick-and-place"]));
    let message = calibrate();
    assert!(message.contains("poses around this one are clear") && !message.contains("WILL MOVE"), "{message}");
}

#[test]
fn the_simulator_keeps_edits_serves_any_frame_size_and_is_alone_in_its_folder() {
    let dir = folder();
    edit(&dir.path().join("rig.toml"), "grip = 4.0", "grip = 3.0 # mine");
    let (_simulator, _) = simulator(dir.path());
    let rig = std::fs::read_to_string(dir.path().join("rig.toml")).unwrap();
    assert!(rig.contains("grip = 3.0 # mine") && !rig.contains("port = 502\n"));
    assert!(refusal(&mut client(dir.path(), &["sim", "--dir", "."])).contains("already holds"));

    let mut connection = Connection::open(&dir.path().join("sim.sock"), None).unwrap();
    let mut frame =
        |width| connection.call::<Value>(&Request::Frame { camera: "left".into(), width, height: 77 }).unwrap();
    assert!(frame(1 << 40).unwrap_err().contains("8192"));
    assert_eq!(frame(131).unwrap()["width"], 131);
    std::io::Read::read_exact(&mut connection.reader, &mut [0; 131 * 77 * 3]).unwrap();
    assert!(connection.call::<Value>(&Request::Reset { seed: 3 }).unwrap().is_ok());
}

#[test]
fn a_terminal_that_has_the_number_of_a_killed_simulators_port_is_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    drop(simulator(dir));
    let terminal = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&terminal).unwrap();
    rustix::fs::fcntl_setfl(&terminal, rustix::fs::OFlags::NONBLOCK).unwrap();
    let name = pty::ptsname(&terminal, Vec::new()).unwrap().into_string().unwrap();
    for link in std::fs::read_dir(dir.join("dev")).unwrap().map(|entry| entry.unwrap().path()) {
        std::fs::remove_file(&link).and_then(|()| std::os::unix::fs::symlink(&name, &link)).unwrap();
    }

    let arguments = ["daemon", "--rig", "rig.toml", "--without-real-time"];
    let _daemon =
        Process(client(dir, &arguments).env("STATE_DIRECTORY", "kept").stderr(Stdio::null()).spawn().unwrap());
    let is_refused = || {
        assert!(rustix::io::read(&terminal, &mut [0]).is_err(), "the terminal was written to");
        let status = client(dir, &["status"]).output().unwrap().stdout;
        String::from_utf8_lossy(&status).contains("no emulated port is opened")
    };
    eventually(is_refused);
    assert!(refusal(&mut client(dir, &["devices", "--rig", "rig.toml"])).contains("start `rgbs sim`"));
    let _simulator = simulator(dir);
    eventually(|| !is_refused());
}

#[test]
fn real_hardware_is_refused_on_example_values_or_a_swapped_camera_and_never_overwritten() {
    let dir = folder();
    let (rig, cameras) = (dir.path().join("rig.toml"), dir.path().join("calibration/cameras.toml"));
    let daemon = || refusal(&mut client(dir.path(), &["daemon", "--rig", "rig.toml", "--without-real-time"]));
    edit(&rig, "emulated = true\n", "");
    assert!(refusal(&mut client(dir.path(), &["sim", "--dir", "."])).contains("real rig"));
    let load = || rgbs::config::Rig::load(rgbs::config::from_disk, &rig).unwrap();
    let refused = |purpose| load().require(purpose).map_or_else(|why| why.to_string(), |()| String::new());
    assert!(refused(Use::MoveArm).contains("`[mount]`") && refused(Use::Run).contains("`[mount]`"));
    edit(&rig, "[limits]", "[mount]\nxyz = [0.06, -0.04, 0.01]\nrpy = [3.14, 0, 0]\n[limits]");
    assert!(refused(Use::MoveArm).is_empty() && refused(Use::Run).contains("`rgbs calibrate tactile`"));
    edit(&dir.path().join("calibration/nodes.toml"), "example = true", "");
    assert!(refused(Use::Run).contains("`rgbs calibrate camera`"));
    edit(&cameras, "example = true", "serial = \"111\"");
    assert!(refused(Use::Run).contains("camera `right`"));
    edit(&cameras, "example = true", "");
    assert!(refused(Use::Run).is_empty() && load().uncalibrated()[0].fix.contains("`rgbs calibrate latency`"));
    assert!(daemon().contains("no `serial`"));
    edit(&rig, "name = \"left\"", "name = \"left\"\nserial = \"222\"");
    assert!(daemon().contains("its calibration is for 111"));
}

#[test]
fn a_calibration_for_another_size_is_refused_and_a_missing_one_is_taken_from_the_camera() {
    let mut camera = rgbs::builtin::rig().unwrap().cameras.remove(0);
    let device = rgbs_camera::Intrinsics { fx: 410.0, fy: 410.0, ..camera.calibration.intrinsics };
    camera.example = rgbs_camera::Example::Both(false);
    assert!(camera.adopt(&device).unwrap_err().to_string().contains("another size"));
    camera.example = rgbs_camera::Example::Intrinsics;
    assert!(camera.adopt(&device).unwrap() && camera.calibration.intrinsics == device);
}
