"""`rgbs calibrate` through the real binary, on simulated rigs with hidden faults and a scripted operator."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
import tomllib

import cv2
import numpy as np
import pytest
from calibration import (
    accept_mount,
    alignment,
    calibrate,
    delay_errors_ms,
    drop_policy,
    new_rig,
    rig_file,
    wrong_channels,
)
from station import Refused, come_to_rest, edit, furthest, wait_for


def refusal(daemon, *words):
    done = daemon.run(*words)
    assert done.returncode == 1, done
    return done.stderr + done.stdout


def test_a_new_rig_is_calibrated_from_nothing():
    with new_rig(seed=0) as (sim, daemon):
        rig, nodes = sim.folder / "rig.toml", sim.folder / "calibration/nodes.toml"
        edit(rig, "nodes = [0, 1, 2,", "# The red cable.\nnodes = [0, # by the nail\n 1, 2,")
        edit(nodes, "limit = 2.0 },", "limit = 77.0 }, # chipped")
        # As an editor on Windows saves it.
        nodes.write_bytes(b"\xef\xbb\xbf" + nodes.read_bytes().replace(b"\n", b"\r\n"))
        before, process = rig.read_text(), daemon.process.pid

        daemon.enable()
        daemon.call("jog", joint="joint1", by=0.02)
        for words in (["home"], ["start"], ["calibrate", "camera", "--yes"], ["calibrate", "latency", "--yes"]):
            assert "mount has not been measured" in refusal(daemon, *words)
        assert wrong_channels(sim) > 30
        calibrate(daemon, "tactile")
        assert wrong_channels(sim) == 0
        assert (sim.folder / "rig.toml.1.bak").read_text() == before
        assert "# The red cable." in rig.read_text() and "# by the nail" in rig.read_text()
        assert nodes.read_bytes().count(b"# chipped\r\n") == 32
        limits = [node["limit"] for node in tomllib.loads(nodes.read_text("utf-8-sig"))["nodes"]]
        assert limits == pytest.approx([2.0] * 32 + [4.0] * 12, abs=0.1)
        with pytest.raises(Refused, match="mount"):
            daemon.call("record_settings")

        accept_mount(sim)
        refined = calibrate(daemon, "camera", "--refine-mount", "--seed", "0")
        assert 0.002 < refined["mount_error"] == rig_file(sim)["mount"]["error"] < 0.015
        latency = calibrate(daemon, "latency")
        assert max(map(abs, delay_errors_ms(sim))) <= 10
        # The emulated servos follow about 10 ms behind, and the reports are late on top of that.
        assert 0 < latency["following_lag"] - latency["arm"] < 0.04
        assert rig_file(sim)["limits"]["arm_lag"] == latency["arm_lag"] > latency["following_lag"]
        figures = alignment(sim, daemon, seed=0, frames=30)
        # A host that stalls the simulator spoils a frame's stamp, so the very worst is left to the benchmark.
        assert figures["resting_mean_px"] < 3 and figures["moving_p90_px"] < 5, figures

        sim.call("bump", camera="right", degrees=[0, 3, 0])
        checked = calibrate(daemon, "verify", "--poses", "2", "--seed", "1")
        verdicts = {name: camera["verdict"] for name, camera in checked["cameras"].items()}
        assert (checked["exit_code"], verdicts) == (1, {"left": "good", "right": "failed"})
        daemon.call("home")
        assert "names no `policy`" in refusal(daemon, "start") and daemon.call("record_settings")["task"]
        assert daemon.process.pid == process and daemon.process.poll() is None


def test_a_turned_horn_and_faulty_nodes_are_named():
    with new_rig(seed=3, hidden="horn") as (sim, daemon):
        lines = [line for line in refusal(daemon, "calibrate", "hand", "--scripted").splitlines() if "reads" in line]
        assert len(lines) == 1 and lines[0].startswith(f"motor {sim.call('hidden')['horn']} ") and "quarter" in lines[0]

        sim.cue("boards", {"fault": {"stuck": {"node": 33, "count": 0}}})
        sim.cue("boards", {"fault": {"stuck": {"node": 34, "count": 1023}}})
        only = "index_near,index_far,middle_near"
        done = daemon.run("calibrate", "tactile", "--scripted", "--json", "--patience", "2", "--only", only)
        flaws = [node["flaw"] for node in json.loads(done.stdout)["nodes"]]
        assert flaws == [None, {"fault": "dead"}, {"fault": "stuck", "count": 1023}]
        assert done.returncode == 1 and "--only index_far,middle_near" in done.stderr
        assert any("rgbs calibrate tactile" in warning for warning in daemon.status()["warnings"])


def test_motion_needs_agreement_and_ends_with_a_stop_or_the_command(sim, start_daemon):
    drop_policy(sim)
    (daemon := start_daemon()).wait_until_up()
    command, start = [os.environ["RGBS_BIN"], "calibrate", "camera"], sim.truth()["joints"]
    for typed in ("", "\n", "no\n"):
        done = subprocess.run(command, env=daemon.env, input=typed, capture_output=True, text=True)
        assert "WILL MOVE" in done.stderr and "nothing was done" in done.stderr
    assert daemon.status()["state"] == "observing" and furthest(start, sim.truth()["joints"]) < 0.01

    for end in (lambda _: daemon.call("stop"), lambda moving: moving.kill(), lambda at: at.send_signal(signal.SIGSTOP)):
        with subprocess.Popen([*command, "--yes"], env=daemon.env, stderr=subprocess.DEVNULL) as moving:
            try:
                daemon.wait_until(lambda status: status["state"] == "running", "the first move")
                with pytest.raises(Refused, match=f"process {moving.pid}"):
                    daemon.call("home")
                end(moving)
                daemon.wait_until(lambda status: status["state"] == "ready" and not status["busy"], "the brakes")
                rest = come_to_rest(sim)["joints"]
                # With the command gone, others get in again.
                wait_for(lambda: daemon.run("enable").returncode == 0, "the calibration to end", period=0.2)
                moving.send_signal(signal.SIGCONT)
                assert moving.wait(60) != 0 and furthest(rest, sim.truth()["joints"]) < 0.005
            finally:
                moving.kill()
    assert not list(sim.folder.rglob("*.bak"))


def test_a_restart_on_new_files_is_a_reload_to_systemd_and_broken_files_are_not_taken_up(sim, start_daemon):
    nodes = sim.folder / "calibration/nodes.toml"
    drop_policy(sim)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(sim.folder / "notify"))
        manager.settimeout(60)
        daemon = start_daemon(NOTIFY_SOCKET=str(sim.folder / "notify"))
        heard = []

        def listen():
            while heard.count("READY=1") < 2:
                heard.extend(manager.recv(4096).decode().split())

        listener = threading.Thread(target=listen)
        listener.start()
        daemon.wait_until_up()
        edit(nodes, "limit = 2.0", "limit = -2.0")
        assert "expected a positive number" in refusal(daemon, "calibrate", "hand", "--scripted")
        edit(nodes, "limit = -2.0", "limit = 3.0")
        assert calibrate(daemon, "hand")["horns"] == ["right"] * 16
        listener.join()
    states = [word for word in heard if word in ("READY=1", "RELOADING=1", "STOPPING=1")]
    assert states == ["READY=1", "RELOADING=1", "READY=1"] and daemon.process.poll() is None


def test_the_mounts_error_raises_the_floor_of_the_rig_and_of_a_task(tmp_path):
    def rgbs(*words):
        return subprocess.run([os.environ["RGBS_BIN"], *words], cwd=tmp_path, capture_output=True, text=True)

    def depth_mm():
        return int(re.search(r"is (\d+) mm", rgbs("task", "check", "first", "--rig", "rig.toml").stderr)[1])

    rgbs("init", ".")
    rig, task = tmp_path / "rig.toml", tmp_path / "tasks/first.toml"
    edit(task, "-0.28, -0.59", "0.4, -0.59")
    by_ruler = depth_mm()
    edit(task, "# [limits]", "[limits]\nworkspace = { min = [0.15, -0.4, 0.0], max = [0.75, 0.5, 0.6] }")
    assert depth_mm() == by_ruler
    edit(rig, "error = 0.03\n", "")
    assert depth_mm() == by_ruler - 30
    edit(rig, "[mount]\n", "[mount]\nerror = -0.01\n")
    assert "`mount.error` is -0.01" in rgbs("task", "check", "first", "--rig", "rig.toml").stderr


def test_a_take_is_not_lost_to_a_restart(sim, start_daemon):
    drop_policy(sim)
    (daemon := start_daemon()).wait_until_up()
    daemon.call("record_begin", source="policy", seed=0)
    with pytest.raises(Refused, match="is recording a take"):
        daemon.call("calibrate", step="restart")
    assert daemon.call("record_end", success=False)["report"]
    daemon.call("calibrate", step="open")


def test_a_camera_that_has_not_given_its_lens_is_not_calibrated(sim, start_daemon):
    drop_policy(sim)
    sim.cue("left", "vanish")
    (daemon := start_daemon()).wait_until(lambda status: status["task"], "the task")
    wait_for(lambda: "offline" in (said := refusal(daemon, "calibrate", "camera")) and "WILL MOVE" not in said, "it")


@pytest.mark.parametrize("seed", range(8))
def test_the_pose_agrees_with_opencv(tmp_path, seed):
    random = np.random.default_rng(seed)
    matrix, lens = np.array([[613.2, 0, 319.9], [0, 613.4, 239.2], [0, 0, 1]]), [0.12, -0.3, 0.001, -0.002, 0.2]
    turn, centre = random.normal(size=3), np.array([0.45, 0.0, 0.2])
    shift = np.array([0, 0, random.uniform(0.7, 1.2)]) - cv2.Rodrigues(turn)[0] @ centre
    points = centre + random.uniform(-0.13, 0.13, (24, 3))
    pixels = cv2.projectPoints(points, turn, shift, matrix, np.array(lens))[0][:, 0] + random.normal(0, 2, (24, 2))
    pixels[0] += 150
    text = f"""format = 1
mount = {{ xyz = [0, 0, 0], rpy = [0, 0, 0] }}
[[camera]]
name = "left"
mount = "base"
[camera.intrinsics]
width = 640
height = 480
fx = 613.2
fy = 613.4
cx = 319.9
cy = 239.2
distortion = {{ model = "brown_conrady", coefficients = {lens} }}
"""
    for point, pixel in zip(points.tolist(), pixels.tolist(), strict=True):
        text += f"[[camera.click]]\nflange = {{ xyz = {point}, rpy = [0, 0, 0] }}\npoint = [0, 0, 0]\npixel = {pixel}\n"
    (tmp_path / "clicks.toml").write_text(text)
    command = [os.environ["RGBS_BIN"], "calibrate", "camera", "--json", "--dry-run", "--clicks", "clicks.toml"]
    ours = json.loads(subprocess.check_output(command, cwd=tmp_path))["cameras"]["left"]
    assert ours["wild"] == [0]
    (tmp_path / "clicks.toml").write_text(text.replace("point = [0, 0, 0]", "point = [nan, 0, 0]", 1))
    assert b"`nan`" in subprocess.run(command, cwd=tmp_path, capture_output=True).stderr

    # OpenCV is told which click is wild.
    arguments = points[1:], pixels[1:], matrix, np.array(lens)
    _, turn, shift = cv2.solvePnP(*arguments, flags=cv2.SOLVEPNP_SQPNP)
    _, turn, shift = cv2.solvePnP(*arguments, turn, shift, useExtrinsicGuess=True)
    assert np.array(ours["camera_from_mount"])[:3] == pytest.approx(
        np.hstack([cv2.Rodrigues(turn)[0], shift]), abs=1e-5
    )
