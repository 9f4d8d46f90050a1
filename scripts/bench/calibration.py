"""Calibrates simulated rigs with hidden faults through the real commands, and compares the results with the truth.

    RGBS_BIN=target/release/rgbs python scripts/bench/calibration.py --seeds 5

The operator is scripted. Pixels are those of a 640x480 frame.
"""

import argparse
import json
import math
import random
import re
import statistics
import tempfile
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from station import UNPRIVILEGED, Daemon, Refused, Sim, edit

HIDDEN = "cameras,mount,map,delays"
FINGERTIP_NODES = 32
# `rgbs saliency` draws the middle square of the frame at this size.
MAP_SIDE = 224
STALLS = "sent nothing|not answered|ms late|did not run|was lost"
SETTLE_NS = 400_000_000


def drop_policy(sim: Sim) -> None:
    """A new user has none, and without one nothing depends on this machine's speed."""
    edit(sim.task_file, "\npolicy = ", "\n# policy = ")


@contextmanager
def new_rig(seed: int, hidden: str = HIDDEN) -> Iterator[tuple[Sim, Daemon]]:
    with (
        tempfile.TemporaryDirectory(prefix="rgbs-") as folder,
        closing(Sim(Path(folder), seed, ["--hide", hidden])) as sim,
    ):
        drop_policy(sim)
        with closing(Daemon(sim.folder, UNPRIVILEGED)) as daemon:
            daemon.wait_until_up()
            yield sim, daemon


def despite_stalls[T](daemon: Daemon, attempt: Callable[[], T]) -> T:
    """A busy host that stalls the simulator faults the robot, as it should. Then it goes home and starts over."""
    for _ in range(3):
        try:
            return attempt()
        except Refused:
            status = daemon.status()
            if status["state"] != "faulted" or not re.search(STALLS, status["cause"]["what"]):
                raise
        daemon.enable()
        daemon.call("home")
    return attempt()


def calibrate(daemon: Daemon, *words: str) -> Any:
    """The command's report. Only `verify` has one that is worth reading when it fails."""

    def attempt() -> Any:
        done = daemon.run("calibrate", *words, "--scripted", "--json")
        if done.returncode and not (words[0] == "verify" and done.stdout):
            raise Refused(done.stderr + done.stdout)
        return json.loads(done.stdout) | {"exit_code": done.returncode}

    return despite_stalls(daemon, attempt)


def rig_file(sim: Sim) -> Any:
    return tomllib.loads((sim.folder / "rig.toml").read_text())


def wrong_channels(sim: Sim) -> int:
    """Those whose node or sign in the rig file is not the true one."""
    wrong = 0
    for ours, true in zip(rig_file(sim)["board"], sim.call("hidden")["boards"], strict=True):
        scales = ours["scale"] if isinstance(ours["scale"], list) else [ours["scale"]] * len(ours["nodes"])
        channels = zip(ours["nodes"], scales, true["nodes"], true["scale"], strict=True)
        wrong += sum((node, scale) != (true_node, true_scale) for node, scale, true_node, true_scale in channels)
    return wrong


def delay_errors_ms(sim: Sim) -> list[float]:
    """The arm's, each board's and each camera's."""
    rig, hidden = rig_file(sim), sim.call("hidden")
    delays = rig["delays"]
    ours = [delays["arm"], *(delays["boards"][board["port"]] for board in rig["board"])]
    ours += [delays["cameras"][camera["name"]] for camera in rig["camera"]]
    true = [hidden["arm_delay_ms"], *hidden["board_delays_ms"], *hidden["camera_delays_ms"]]
    return [round(seconds * 1e3 - milliseconds) for seconds, milliseconds in zip(ours, true, strict=True)]


def watch(daemon: Daemon, poses: Sequence[Sequence[float]]) -> tuple[list[Any], list[Any]]:
    """The frames on the way through `poses`, and each camera's frame at rest in each of them."""
    moving: list[Any] = []
    resting: list[Any] = []
    daemon.call("calibrate", step="open", frames=True)
    for joints in poses:
        with daemon.connect() as mover:
            mover.sendall(json.dumps({"command": "calibrate", "step": "move", "joints": joints}).encode() + b"\n")
            mover.setblocking(False)
            with mover.makefile("rb", buffering=0) as replies:
                while not (reply := replies.read(4096)):
                    moving += daemon.call("calibrate", step="poll")["frames"]
                    daemon.wait_ticks(4)
        if "error" in json.loads(reply):
            raise Refused(reply.decode())
        newest: dict[int, Any] = {}
        end = daemon.call("calibrate", step="poll")["now"] + SETTLE_NS
        while (heard := daemon.call("calibrate", step="poll"))["now"] < end:
            newest |= {frame["camera"]: frame for frame in heard["frames"]}
            daemon.wait_ticks(8)
        resting += newest.values()
    daemon.call("calibrate", step="close")
    return moving, resting


def blob_errors(sim: Sim, daemon: Daemon, frame: Any) -> dict[int, float]:
    """By node: from the blob that the daemon's joints and files give, to where the node truly is in that frame."""
    camera = rig_file(sim)["camera"][frame["camera"]]
    true = sim.call("sight", camera=camera["name"], checksum=frame["checksum"])["nodes"]
    words = ["saliency", "--json", f"--rig={sim.folder / 'rig.toml'}", f"--camera={camera['name']}"]
    words += [f"--joints={','.join(map(str, frame['joints']))}", f"--forces={','.join(['1'] * len(true))}"]
    blobs = json.loads(daemon.run(*words, f"--output={sim.folder / 'map.npy'}").stdout)["blobs"]
    scale, left = camera["height"] / MAP_SIDE, (camera["width"] - camera["height"]) / 2
    drawn = {blob["node"]: ((blob["u"] + 0.5) * scale - 0.5 + left, (blob["v"] + 0.5) * scale - 0.5) for blob in blobs}
    return {node: math.dist(at, true[node]) * 480 / camera["height"] for node, at in drawn.items() if true[node]}


def alignment(sim: Sim, daemon: Daemon, seed: int, frames: int) -> dict[str, float]:
    """On poses that no calibration has seen: at rest over all nodes, and in motion for the worst fingertip node."""
    daemon.enable()
    start, draw = daemon.status()["joints"], random.Random(seed)
    poses = []
    for side in (1, -1, 1):
        arm = [0.15 * side, *(draw.uniform(-0.08, 0.0) for _ in range(2)), *(draw.uniform(-0.2, 0.2) for _ in range(3))]
        hand = [-0.25 * (side + 1) if motor in (1, 5, 9, 14) else 0.0 for motor in range(16)]
        poses.append([angle + change for angle, change in zip(start, arm + hand, strict=True)])
    moving, resting = despite_stalls(daemon, lambda: watch(daemon, [*poses, start]))
    still = [error for frame in resting[:-2] for error in blob_errors(sim, daemon, frame).values()]
    chosen = draw.sample([frame for frame in moving if frame["joints"]], frames)
    tips = [[error for node, error in blob_errors(sim, daemon, at).items() if node < FINGERTIP_NODES] for at in chosen]
    worst = sorted(max(errors) for errors in tips if errors)
    figures = {"resting_mean_px": statistics.mean(still), "resting_worst_px": max(still)}
    return figures | {"moving_p90_px": worst[len(worst) * 9 // 10], "moving_worst_px": worst[-1]}


def accept_mount(sim: Sim) -> None:
    edit(sim.folder / "rig.toml", "[mount]\nexample = true\n", "[mount]\n")


def trial(seed: int) -> dict[str, Any]:
    with new_rig(seed) as (sim, daemon):
        draw = random.Random(seed)
        for camera in sim.ready["cameras"]:
            sim.call("bump", camera=camera, degrees=[draw.uniform(0, 6), draw.uniform(-4, 4), draw.uniform(-20, 20)])
        accept_mount(sim)
        calibrate(daemon, "tactile")
        calibrate(daemon, "camera", "--refine-mount", "--seed", str(seed))
        late = alignment(sim, daemon, seed, 60)["moving_worst_px"]
        calibrate(daemon, "latency")
        figures = {"wrong_channels": wrong_channels(sim), "delay_errors_ms": delay_errors_ms(sim)}
        return figures | alignment(sim, daemon, seed, 60) | {"moving_worst_px_without_delays": late}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first", type=int, default=1)
    arguments = parser.parse_args()
    for number in range(arguments.first, arguments.first + arguments.seeds):
        results = {
            name: round(value, 2) if isinstance(value, float) else value for name, value in trial(number).items()
        }
        print(json.dumps({"seed": number} | results), flush=True)
