"""Times every command, the socket and the pages, on usual inputs and on ones that are ten times as large.

The `calibrate` commands that need a daemon have a table of their own. The binary's path is in RGBS_BIN.
docs/timings.md says what each row does.
"""

import argparse
import json
import os
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from calibration import accept_mount, despite_stalls, new_rig
from harness import ROOT, progress, table
from station import TASK, Daemon, Refused, Sim, edit, station
from websockets.sync.client import connect

import lerobot_policy_rgbs  # noqa: F401

sys.path.append(str(ROOT / "scripts/fixtures"))
from random_policy import RandomPolicy, configure
from safetensors.torch import save_file

# What is timed, what grows, and the seconds that it took.
type Timing = tuple[str, str, float]

RUNS = 3
SAMPLING = ("--sampler=ddim", "--steps=10")
# U-Net widths that give checkpoints of about 4 and 40 MB.
WIDTHS = {1: (64, 128), 10: (224, 448)}
# The most that `calibrate camera` and `verify` take.
MOST_POSES = 30


def once(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median(work: Callable[[], object]) -> float:
    return statistics.median(once(work) for _ in range(RUNS))


def rgbs(*words: object, env: dict[str, str] | None = None, may_fail: bool = False) -> Callable[[], None]:
    def run() -> None:
        command = [os.environ["RGBS_BIN"], *map(str, words)]
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode and not may_fail:
            raise Refused(f"{' '.join(command)} failed:\n{done.stderr}")

    return run


def write_policy(folder: Path, scale: int) -> RandomPolicy:
    """The demo's policy with random weights, and a U-Net of another width."""
    demo = json.loads((ROOT / "crates/rgbs/demo-policy/config.json").read_text())
    kept = ("n_obs_steps", "horizon", "n_action_steps", "backbone_stages", "kernel_size", "diffusion_step_embed_dim")
    settings: dict[str, Any] = {key: demo[key] for key in kept} | {"down_dims": WIDTHS[scale]}
    model = RandomPolicy(configure("rgbs_diffusion", ("left", "right"), (64, 64), **settings))
    shutil.copy(ROOT / "crates/rgbs/demo-policy/rgbs.json", model.save(folder))
    return model


def add_tasks(sim: Sim, scale: int) -> None:
    for number in range(10 * scale - 2):
        shutil.copy(sim.task_file, sim.task_file.with_stem(f"task-{number}"))
    sim.task_file.with_stem("sized").write_text(sim.task_file.read_text().replace(f"policies/{TASK}", "policies/sized"))


def with_cameras(sim: Sim, count: int) -> Path:
    """A copy of the rig, whose last camera is repeated."""
    folder = shutil.copytree(sim.folder, sim.folder / "copy", ignore=shutil.ignore_patterns("dev", "*.sock", "copy"))
    for path in (folder / "rig.toml", folder / "calibration/cameras.toml"):
        text = path.read_text()
        last = text[text.rindex("[[camera]]") :]
        path.write_text(text + "".join(last.replace('"right"', f'"extra{n}"') for n in range(count - 2)))
    return folder / "rig.toml"


def setting_up(sim: Sim, scale: int) -> Iterator[Timing]:
    rig, folder = with_cameras(sim, min(2 * scale, 16)), sim.folder
    yield "`init`", "", once(rgbs("init", folder / "new"))
    yield "`manual`", "", median(rgbs("manual", folder / "share"))
    yield "`devices --rig`", "", once(rgbs("devices", "--rig", folder / "rig.toml"))
    # Its verdict on this machine does not matter here.
    yield "`doctor`", "Checkpoint", median(rgbs("doctor", "--rig", folder / "rig.toml", "--task=sized", may_fail=True))
    pose = ("--joints=0,-0.28,-0.59,0,0.87" + ",0" * 17, "--forces=1" + ",1" * 43)
    draw = rgbs("saliency", "--rig", rig, "--camera=left", *pose, "--output", folder / "map.png")
    yield "`saliency`", "Cameras", median(draw)
    lens = ROOT / "crates/camera/tests/data/camera_info.yaml"
    yield "`calibrate import`", "Cameras", median(rgbs("calibrate", "import", lens, "--rig", rig, "--camera=left"))
    yield "`task list --rig`", "Tasks", median(rgbs("task", "list", "--rig", rig))
    yield "`task check --rig`", "Checkpoint", median(rgbs("task", "check", "sized", "--rig", rig))


def policies_and_data(sim: Sim, model: RandomPolicy, scale: int) -> Iterator[Timing]:
    folder, policy, runs = sim.folder, sim.folder / "policies/sized", sim.folder / "runs"
    save_file(model.inputs(), folder / "in")
    infer = rgbs("policy", "infer", policy, "--input", folder / "in", "--output", folder / "out", *SAMPLING)
    yield "`policy infer`", "Checkpoint", median(infer)
    yield "`policy bench`", "Checkpoint", once(rgbs("policy", "bench", policy, *SAMPLING))
    joints = ",".join(json.loads((policy / "rgbs.json").read_text())["joints"])
    manifest = ("--rate=20", "--units=rad", "--joints", joints, "--crop=1", "--gamma=2", "--sigma", 4, 12, "--force")
    yield "`policy import`", "Checkpoint", median(rgbs("policy", "import", policy, *manifest))
    yield "`demo --fast --record`", "Episodes", once(rgbs("demo", "--fast", "--episodes", 2 * scale, "--record", runs))
    yield "`replay`", "Episodes", once(rgbs("replay", runs))
    yield "`export`", "Episodes", once(rgbs("export", runs, "--out", folder / "dataset"))
    tune = ("policy", "tune", TASK, "--rig", folder / "rig.toml", "--recording", runs, "--dry-run")
    yield "`policy tune`", "Episodes", once(rgbs(*tune))


def trials(folder: Path, scale: int) -> Iterator[Timing]:
    plan, out, starts = folder / "plan.toml", folder / "results", 500 * scale
    head = f'format = 1\ntask = "{TASK}"\nstarts = {starts}\ntime_limit = 1.0\nconditions = ["clear", "fixed-mask"]\n'
    plan.write_text(head + "".join(f'[[policy]]\nname = "{name}"\nbuiltin = "policy"\n' for name in "ab"))
    one_more = rgbs("eval", "run", plan, "--sim", "--out", out, "--trials=1")
    one_more()
    marks = ({"trial": n, "success": n % 3 > 0, "seconds": 5.0, "note": ""} for n in range(2, 4 * starts))
    with (out / "log.jsonl").open("a") as log:
        log.writelines(json.dumps({"event": "marked"} | mark) + "\n" for mark in marks)
    yield "`eval run`: resume, one trial, report", "Trials", once(one_more)
    yield "`eval report`", "Trials", median(rgbs("eval", "report", out))
    yield "`eval void`", "Trials", once(rgbs("eval", "void", out, 5, "--reason=timing"))


@contextmanager
def session(daemon: Daemon, *words: object) -> Iterator[tuple[Callable[[str], Any], float]]:
    """A command that stays, with a way to give it a line and get its next event; and the time to its first."""
    command, pipe = [os.environ["RGBS_BIN"], *map(str, words), "--json"], subprocess.PIPE
    began = time.perf_counter()
    with subprocess.Popen(command, env=daemon.env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:

        def ask(line: str) -> Any:
            assert process.stdin and process.stdout
            if line:
                process.stdin.write(f"{line}\n".encode())
                process.stdin.flush()
                return json.loads(process.stdout.readline())
            return first

        assert process.stdout
        first = json.loads(process.stdout.readline())
        try:
            yield ask, time.perf_counter() - began
        finally:
            process.terminate()


def fetch(url: str) -> Callable[[], object]:
    # The teleoperation page's certificate is its own.
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
    opener = urllib.request.build_opener(*handlers)
    return lambda: opener.open(url).read()


def first_picture(url: str) -> None:
    with connect(url.replace("http", "ws") + "live", proxy=None, max_size=None) as viewer:
        viewer.send("next")
        viewer.recv()


def operating(sim: Sim, scale: int) -> Iterator[Timing]:
    if scale > 1:
        edit(sim.folder / "rig.toml", "width = 320\nheight = 240", "width = 1024\nheight = 768")
    began = time.perf_counter()
    with closing(Daemon(sim.folder)) as daemon:
        daemon.load_task()
        yield "`daemon`, until it observes", "Frames, tasks", time.perf_counter() - began

        def client(*words: object) -> Callable[[], None]:
            return rgbs(*words, env=daemon.env)

        yield "The socket: `status`", "Frames, tasks", median(daemon.status)
        for command in ("status", "why", "clear", "task list"):
            yield f"`{command}`", "Frames, tasks", median(client(*command.split()))
        yield "`task switch`", "Checkpoint", median(client("task", "switch", "sized"))
        client("task", "switch", TASK)()
        url = daemon.status()["view"]
        yield "The live page", "Frames", median(fetch(url))
        yield "Its first picture", "Frames", median(lambda: first_picture(url))
        for command in ("enable", "jog joint1 0.05", "home", "start", "stop", "release"):
            yield f"`{command}`", "Frames", once(client(*command.split()))
        with session(daemon, "teleop") as (ask, seconds):
            yield "`teleop`, until armed", "Frames", seconds
            yield "Its page", "Frames", median(fetch(ask("")["url"]))
        client("home")()
        with session(daemon, "record", sim.folder / "takes") as (ask, seconds):
            yield "`record`, until ready", "Frames", seconds
            ask("start")
            time.sleep(scale)
            yield "Keeping a take", "Its length", once(lambda: ask("keep"))


def measure(scale: int) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as folder:
        yield "`sim`, until ready", "", once(lambda: Sim(Path(folder)).close())
    with station() as sim:
        model = write_policy(sim.folder / "policies/sized", scale)
        add_tasks(sim, scale)
        yield from setting_up(sim, scale)
        yield from operating(sim, scale)
        # The rest want the cores to themselves.
        sim.close()
        yield from policies_and_data(sim, model, scale)
        yield from trials(sim.folder, scale)


def commands() -> str:
    rows: dict[tuple[str, str], list[float]] = {}
    for scale in WIDTHS:
        for what, grows, seconds in measure(scale):
            progress(f"{what}, {scale} times the usual: {seconds:.3f} s")
            rows.setdefault((what, grows), []).append(1e3 * seconds)
    lines = [
        [what, grows, f"{usual:,.1f}", *([f"{large:,.1f}", f"{large / usual:.1f}"] if grows else ["", ""])]
        for (what, grows), (usual, large) in rows.items()
    ]
    return table(["What", "What grows", "Usual, ms", "Ten times, ms", "Ratio"], lines, labels=2)


def cost(daemon: Daemon, *words: object) -> list[float]:
    """Of `rgbs calibrate WORDS`: the seconds that pass, and those of a processor in the command and in the daemon."""

    def clocks() -> list[float]:
        # Children count once they have ended, so the simulator and the daemon are not among them.
        times = os.times()
        return [time.perf_counter(), times.children_user + times.children_system, daemon.processor_seconds()]

    def attempt() -> list[float]:
        before = clocks()
        rgbs("calibrate", *words, env=daemon.env)()
        return [now - then for now, then in zip(clocks(), before, strict=True)]

    return despite_stalls(daemon, attempt)


def calibrating() -> str:
    """A new rig, in the order of docs/first-run.md."""
    lines = []
    with new_rig(seed=0) as (sim, daemon):

        def row(what: str, poses: object, *words: object) -> None:
            lines.append(
                [f"`calibrate {what}`", str(poses), *(f"{s:.2f}" for s in cost(daemon, *what.split(), *words))]
            )
            progress(" ".join(lines[-1]))

        accept_mount(sim)
        for what in ("hand", "tactile"):
            row(what, "", "--scripted")
        for poses in (12, MOST_POSES):
            row("camera --refine-mount", poses, "--scripted", "--seed=0", "--poses", poses)
            row("camera --dry-run --clicks", poses, sim.folder / "calibration/clicks.toml")
        row("latency", "", "--scripted")
        for poses in (3, MOST_POSES):
            row("verify", poses, "--scripted", "--seed=1", "--poses", poses)
    return table(["What", "Poses", "Wall, s", "Its CPU, s", "The daemon's CPU, s"], lines)


def main() -> None:
    parts = {"commands": commands, "calibration": calibrating}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts), help="(both)")
    for part in parser.parse_args().parts:
        print(parts[part](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
