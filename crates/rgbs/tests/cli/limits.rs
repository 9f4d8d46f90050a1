//! Each kind of input past its limit, with the binary held to a little memory and processor time.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use rustix::fs::{CWD, Mode, mkfifoat};

use crate::service::{client, daemon, simulator};
use crate::{edit, folder, refusal, report};
use Flaw::{Endless, Holds, Huge, Pipe, Repeats};

/// In KiB and in seconds. A process that reaches either, or that hangs, does not end with 1 and the limit's name.
const CAPPED: &str = r#"ulimit -d 524288 && ulimit -t 10 && exec timeout 60 "$0" "$@""#;

const RIG: &str = "task list --rig rig.toml";
const TASK: &str = "task check pick-and-place --rig rig.toml";
const PLAN: &str = "eval run plan.toml --sim --out out";
const CLICKS: &str = "calibrate camera --dry-run --clicks clicks.toml";
const YAML: &str = "calibrate import lens.yaml --dry-run";
const XML: &str = "calibrate import lens.xml --dry-run";
const DATASET: &str = "policy import policies/pick-and-place --force --dataset data";
const INFER: &str = "policy infer policies/pick-and-place --input in.safetensors --output out.safetensors";
const WEIGHTS: &str = "policies/pick-and-place/model.safetensors";

enum Flaw {
    /// 64 GiB, nearly all of it a hole.
    Huge,
    Endless,
    /// With no writer.
    Pipe,
    Holds(Vec<u8>),
    /// The file, if there is one, and then this text so many times.
    Repeats(&'static str, usize),
}

impl Flaw {
    fn apply(&self, path: &Path) -> std::io::Result<()> {
        fs::create_dir_all(path.parent().unwrap())?;
        let mut file = fs::File::options().create(true).append(true).open(path)?;
        match self {
            Huge => file.set_len(1 << 36),
            Endless => fs::remove_file(path).and_then(|()| std::os::unix::fs::symlink("/dev/zero", path)),
            Pipe => fs::remove_file(path).and_then(|()| Ok(mkfifoat(CWD, path, Mode::RWXU)?)),
            Holds(bytes) => fs::write(path, bytes),
            Repeats(text, count) => file.write_all(text.repeat(*count).as_bytes()),
        }
    }
}

fn nested(start: &str, open: &str, close: &str) -> Flaw {
    Holds(format!("{start}{}{}", open.repeat(100_000), close.repeat(100_000)).into())
}

/// With the length of its first part given as 1 TiB.
fn boastful(start: &[u8]) -> Flaw {
    Holds([start, &(1_u64 << 40).to_le_bytes(), &[0; 100]].concat())
}

fn plan(starts: u32, policies: usize) -> Flaw {
    let head = format!("format = 1\ntask = 'pick-and-place'\nstarts = {starts}\nconditions = ['clear']\n");
    Holds((head + &"[[policy]]\nname = 'a'\nbuiltin = 'policy'\n".repeat(policies)).into())
}

#[track_caller]
fn assert_refused(dir: &Path, words: &str, name: &str, limit: &str) {
    let mut command = Command::new("sh");
    command.args(["-c", CAPPED, env!("CARGO_BIN_EXE_rgbs")]).args(words.split(' ')).current_dir(dir);
    let message = refusal(&mut command);
    assert!(message.contains(name) && message.contains(limit) && message.len() < 2000, "{words}: {message:.2000}");
}

#[test]
fn a_file_past_a_limit_is_refused_with_its_name_and_the_limit() {
    let camera = "[[camera]]\nname = 'more'\nwidth = 320\nheight = 240\nrate_hz = 30\n";
    let board = "[[board]]\nport = 'dev/more'\npreset = 'fsr'\nnodes = [0]\nscale = 1.0\n";
    for (file, flaw, words, limit) in [
        ("rig.toml", Huge, RIG, "over 1 MiB"),
        ("rig.toml", Endless, RIG, "regular file"),
        ("rig.toml", Pipe, RIG, "regular file"),
        ("rig.toml", nested("a = ", "[", "]"), RIG, "recursion depth"),
        ("rig.toml", Repeats(camera, 15), RIG, "17 cameras, expected 16 at most"),
        ("rig.toml", Repeats(board, 10_000), RIG, "10005 boards, expected 44 at most"),
        ("calibration/robot.urdf", Huge, RIG, "over 4 MiB"),
        ("calibration/robot.urdf", Endless, RIG, "regular file"),
        ("calibration/robot.urdf", nested("<robot name='a'>", "<a>", "</a>"), RIG, "levels of nesting"),
        ("calibration/cameras.toml", Huge, RIG, "over 1 MiB"),
        ("calibration/cameras.toml", Pipe, RIG, "regular file"),
        ("calibration/nodes.toml", Endless, RIG, "regular file"),
        ("tasks/pick-and-place.toml", Huge, TASK, "over 1 MiB"),
        ("tasks/pick-and-place.toml", Repeats("[observation]\nwidth = 1000000\n", 1), TASK, "1 to 4096"),
        ("clicks.toml", Huge, CLICKS, "over 1 MiB"),
        ("lens.yaml", Huge, YAML, "over 4 MiB"),
        ("lens.yaml", Endless, YAML, "regular file"),
        ("lens.yaml", Pipe, YAML, "regular file"),
        ("lens.yaml", nested("a: ", "[", "]"), YAML, "recursion limit"),
        ("lens.xml", nested("<?xml version=\"1.0\"?><opencv_storage>", "<a>", "</a>"), XML, "over 1000 XML tags"),
        ("policies/pick-and-place/config.json", Huge, TASK, "4194304 bytes"),
        ("policies/pick-and-place/rgbs.json", Endless, TASK, "regular file"),
        (WEIGHTS, Huge, TASK, "its header lists"),
        (WEIGHTS, boastful(b""), TASK, "header"),
        ("in.safetensors", Huge, INFER, "over 1024 MiB"),
        ("data/meta/info.json", Endless, DATASET, "regular file"),
        ("takes/episode-000000.mcap", boastful(b"\x89MCAP0\r\n\x01"), "replay takes", "exceeds limit"),
        ("takes/episode-000000.mcap", Endless, "export takes --out data", "regular file"),
        ("plan.toml", Huge, PLAN, "over 1 MiB"),
        ("plan.toml", plan(u32::MAX, 1), PLAN, "at most 100000 trials"),
        ("plan.toml", plan(1, 10_000), PLAN, "10000 policies, expected 32 at most"),
        ("out/log.jsonl", Huge, "eval report out", "over 256 MiB"),
    ] {
        let dir = folder();
        flaw.apply(&dir.path().join(file)).unwrap();
        assert_refused(dir.path(), words, file.rsplit('/').next().unwrap(), limit);
    }
}

#[test]
fn too_many_tasks_urdfs_or_ports_are_refused() {
    let dir = folder();
    let dir = dir.path();
    (0..1000).for_each(|task| fs::write(dir.join(format!("tasks/{task}.toml")), "").unwrap());
    assert_refused(dir, RIG, "tasks", "over 1000 tasks");
    edit(&dir.join("rig.toml"), "urdf = [", &format!("urdf = [{}", "'calibration/robot.urdf', ".repeat(30_000)));
    assert_refused(dir, RIG, "rig.toml", "30001 URDFs, expected 8 at most");
    let ports: String = (0..129).map(|port| format!(" absent/{port}")).collect();
    assert_refused(dir, &format!("devices{ports}"), "129 ports", "128 at most");
}

#[test]
fn a_take_of_large_images_may_last_less_than_half_an_hour() {
    let dir = folder();
    let (dir, task) = (dir.path(), dir.path().join("tasks/pick-and-place.toml"));
    edit(&task, "policy = ", "# policy = ");
    edit(&task, "[masks]", "[observation]\nwidth = 640\nheight = 480\n[masks]");
    let _running = (simulator(dir), daemon(dir));
    let record = |seconds| refusal(&mut client(dir, &["record", "takes", "--policy", "--seconds", seconds]));
    // Two such cameras at 20 Hz fill 16 GiB in 466 s. A take that is short enough fails later, for want of a policy.
    assert!(record("409").contains("expected 408 s at most for images of this size"));
    assert!(record("408").contains("names no `policy`"));
    edit(&task, "width = 640\nheight = 480", "width = 224\nheight = 224");
    report(&mut client(dir, &["task", "switch", "pick-and-place"]));
    assert!(record("1800").contains("names no `policy`"));
}

#[test]
fn both_sockets_refuse_a_long_or_deep_request_and_serve_the_next() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, _simulator) = (dir.path(), simulator(dir.path()));
    let _daemon = daemon(dir);
    for (socket, good) in [("control.sock", "status"), ("sim.sock", "score")] {
        for (request, answer) in [
            (" ".repeat(4096), "over 4096 bytes"),
            (format!("{{\"a\": {}", "[".repeat(4000)), "recursion limit"),
            (format!("{{\"command\": \"{good}\"}}"), "{\"ok\":"),
        ] {
            let mut stream = UnixStream::connect(dir.join(socket)).unwrap();
            stream.write_all(format!("{request}\n").as_bytes()).unwrap();
            let reply = BufReader::new(stream).lines().next().unwrap().unwrap();
            assert!(reply.contains(answer), "{socket}: {reply}");
        }
    }
}
