"""A lab's own device steers the simulated rig through the real daemon, and only while it may."""

import json
import math
import os
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from station import PATIENCE_S, Refused, come_to_rest, edit, furthest, is_lifted, lift, wait_for
from steering import OPEN_HAND, await_joints, await_pilot
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from teleop_client import Device, Ended

SCRIPTS = Path(__file__).resolve().parents[1]
TRIPOD = [[0.09, 0.02, -0.083], [0.09, 0.002, -0.083], OPEN_HAND[2], [0.079, 0.011, -0.083]]
# Puts the cube between the fingertips of that grasp.
PALM_FROM_CUBE = [0.018, 0.019, 0.138]


@contextmanager
def teleop(daemon):
    """`rgbs teleop`, and the invitation that it prints."""
    # A file, since a pipe that nobody reads would fill.
    output = daemon.log.with_name("teleop.jsonl")
    command = [os.environ["RGBS_BIN"], "teleop", "--json"]
    with (
        output.open("w") as out,
        subprocess.Popen(command, env=daemon.env, stdout=out, stderr=subprocess.PIPE) as process,
    ):
        try:
            wait_for(lambda: "\n" in output.read_text() or process.poll() is not None, "the invitation")
            assert process.poll() is None, process.stderr.read()
            yield process, json.loads(output.read_text().splitlines()[0])
        finally:
            process.kill()


def device(invitation, **changes):
    return Device(**{"socket_url": invitation["socket_url"], "token": invitation["token"]} | changes)


def is_listening(invitation):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(invitation["url"]).port)) == 0


def closing(part):
    """From a hand whose thumb is opposed to its open fingers, at 0, to a three-finger pinch."""
    wide = [[0.145, 0.022, -0.066], [0.145, 0.0, -0.066], OPEN_HAND[2], [0.024, 0.011, -0.078]]
    return (np.array(wide) * (1 - part) + np.array(TRIPOD) * part).tolist()


def test_a_device_moves_the_palm_and_fingers_only_while_it_holds_the_clutch(sim, steerable):
    daemon = steerable()
    with teleop(daemon) as (process, invitation), device(invitation) as operator:
        start, palm = come_to_rest(sim)["joints"], operator.state["palm"]["position"]
        operator.angles = operator.state["commanded"][6:]
        operator.move_by([0.05, 0, 0], speed=0.3)
        assert furthest(come_to_rest(sim)["joints"], start) < 0.002

        operator.close_clutch()
        operator.angles = [angle + 0.4 * (motor == 1) for motor, angle in enumerate(operator.angles)]
        operator.move_by([0, 0.05, 0])
        goal = [palm[0], palm[1] + 0.05, palm[2]]
        operator.wait_until(lambda: math.dist(operator.state["palm"]["position"], goal) < 0.001)
        await_joints(sim, lambda joints: furthest(joints, operator.state["commanded"]) < 0.03, "the robot to follow")
        assert sim.truth()["joints"][7] == pytest.approx(start[7] + 0.4, abs=0.03)

        operator.tracked = False
        await_pilot(daemon, "waiting")
        operator.tracked = True
        held = come_to_rest(sim)["joints"]
        operator.move_by([0, -0.05, 0], speed=0.3)
        assert furthest(come_to_rest(sim)["joints"], held) < 0.002
        assert "Release the clutch" in operator.state["hint"]

        operator.press("home")
        await_joints(sim, lambda joints: furthest(joints, start) < 0.03, "home")
        operator.wait_until(lambda: operator.state["text"] == "" and operator.state["pilot"] == "waiting")
        operator.__exit__()
        example = [sys.executable, SCRIPTS / "teleop_client.py"]
        assert "The palm is at" in subprocess.check_output(example, input=json.dumps(invitation), text=True)
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
    assert not daemon.status()["armed"] and not is_listening(invitation)
    assert invitation["token"] not in daemon.log.read_text() + json.dumps(daemon.status())


def test_nothing_moves_unarmed_without_the_token_or_from_another_origin(sim, steerable):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    daemon = steerable(listen=f"127.0.0.1:{port}")
    start, url, page = come_to_rest(sim)["joints"], f"ws://127.0.0.1:{port}/input", f"http://127.0.0.1:{port}"

    def push(origin, *greeting):
        """Tries to lift the arm, and returns the first answer."""
        with connect(url, origin=origin, proxy=None) as link:
            with suppress(ConnectionClosed):
                for message in greeting:
                    link.send(json.dumps(message))
                for step in range(30):
                    wrist = {"position": [0, 0, step * 0.002], "orientation": [0, 0, 0, 1]}
                    link.send(json.dumps({"sequence": step, "tracked": True, "clutch": step > 0, "wrist": wrist}))
                    time.sleep(0.02)
            return json.loads(link.recv(PATIENCE_S))

    with pytest.raises(ConnectionRefusedError):
        push(page, {"token": "00000000"})
    with teleop(daemon) as (_, earlier):
        assert "already armed" in daemon.run("teleop").stderr
        with pytest.raises(Refused, match="has not armed"):
            daemon.call("teleop_poll")
        daemon.call("stop")
        wait_for(lambda: not is_listening(earlier), "the port to close")
    with teleop(daemon) as (_, invitation):
        assert "first message" in push(page)["error"]
        assert "token is wrong" in push(page, {"token": earlier["token"]})["error"]
        for origin in (None, "http://other.example", f"http://localhost:{port}"):
            with pytest.raises(InvalidStatus, match="403"):
                push(origin, {"token": invitation["token"]})
        assert furthest(come_to_rest(sim)["joints"], start) < 0.002
        assert "error" not in push(page, {"token": invitation["token"]})
        await_joints(sim, lambda joints: furthest(joints, start) > 0.002, "the same messages to move it")


def test_a_rig_whose_mount_is_not_measured_cannot_be_armed(sim, steerable):
    edit(sim.folder / "rig.toml", "emulated = true", "emulated = true\nrehearsal = true")
    daemon = steerable()
    assert "mount" in daemon.run("teleop").stderr and not daemon.status()["armed"]


def test_arming_ends_with_its_process_a_stop_or_a_fault(sim, steerable):
    daemon = steerable()
    endings = [
        (lambda process, _: process.kill(), "has died"),
        (lambda *_: daemon.call("stop"), "was stopped"),
        (lambda _, operator: setattr(operator, "buttons", ["stop"]), "was stopped"),
        (lambda *_: sim.cue("arm", {"fault": {"code": 31}}), "collision"),
    ]
    for end, reason in endings:
        with teleop(daemon) as (process, invitation), device(invitation) as operator:
            operator.close_clutch()
            end(process, operator)
            assert process.wait(PATIENCE_S) != 0
            assert reason == "has died" or reason in process.stderr.read().decode()
            wait_for(lambda invitation=invitation: not is_listening(invitation), "the port to close")
            status = daemon.wait_until(lambda status: not status["busy"], "rest")
            assert not status["armed"] and status["state"] != "running"
            assert wait_for(lambda operator=operator: operator.error, "the device to be cut off")
    assert "faulted" in daemon.run("teleop").stderr


def test_the_operator_takes_the_cube_from_the_policy_and_hands_it_back(sim, steerable):
    edit(sim.task_file, "time_limit = 20.0", "time_limit = 40.0")
    daemon = steerable()
    with ExitStack() as stack:
        lift(sim, daemon)
        daemon.call("stop")
        # The policy goes on from where it is, with the cube in its hand.
        _, invitation = stack.enter_context(teleop(daemon))
        operator = stack.enter_context(device(invitation))
        operator.fingertips = OPEN_HAND
        assert "no policy has been taken over" in daemon.run("teleop", "--hand-back").stderr
        daemon.call("start", speed=0.3)
        operator.wait_until(lambda: operator.state["pilot"] == "policy")

        operator.close_clutch()
        grip = operator.state["commanded"][6:14]
        height = come_to_rest(sim)["cube"][2]
        operator.move_by([0, 0, 0.04])
        truth = wait_for(lambda: (truth := sim.truth())["cube"][2] > height + 0.03 and truth, "the cube to rise")
        assert is_lifted(truth) and daemon.status()["holding"]
        assert furthest(operator.state["commanded"][6:14], grip) < 0.01
        assert "close index" in operator.state["hint"]

        # Closing on it matches the grip, and then squeezes.
        for part in np.linspace(0, 1, 40):
            operator.fingertips = closing(part)
            operator.flush()
        assert "index" not in operator.state["hint"] and furthest(operator.state["commanded"][6:14], grip) > 0.02
        assert daemon.wait_ticks(400)["pilot"] == "operator"
        assert sim.truth()["cube"][2] > height + 0.02

        # The policy gets it back as it left it, since it has seen nothing else. Opening the clutch does not give it.
        operator.move_by([0, 0, -0.04])
        plans = daemon.status()["counts"]["plans"]
        come_to_rest(sim)
        operator.clutch = False
        await_pilot(daemon, "waiting")
        status = daemon.wait_ticks(100)
        assert (status["pilot"], status["counts"]["plans"]) == ("waiting", plans)
        operator.press("hand_back")
        status = daemon.wait_until(lambda status: status["counts"]["plans"] > plans or not status["armed"], "a plan")
        assert status["pilot"] == "policy", status["cause"]
        operator.close_clutch()
        assert daemon.run("teleop", "--hand-back").returncode == 0
        await_pilot(daemon, "policy")


def test_scripted_fingertips_pick_the_cube_up_and_put_it_down(sim, steerable):
    daemon = steerable()
    with teleop(daemon) as (_, invitation), device(invitation) as operator:

        def grasp(parts):
            for part in parts:
                operator.fingertips = closing(part)
                operator.flush()

        operator.close_clutch()
        grasp([*np.linspace(0, 1, 15), *np.linspace(1, 0.1, 15)])
        shift = np.array(sim.truth()["cube"][:3]) + PALM_FROM_CUBE - operator.state["palm"]["position"]
        operator.move_by([*shift[:2], 0])
        come_to_rest(sim)
        operator.move_by([0, 0, shift[2]], speed=0.08)
        come_to_rest(sim)
        grasp(np.linspace(0.1, 0.75, 25))
        operator.move_by([0, 0, 0.06])
        assert is_lifted(come_to_rest(sim)) and daemon.status()["holding"]
        operator.move_by([0, 0, -0.055])
        grasp(np.linspace(0.75, 0.1, 15))
        operator.move_by([0, 0, 0.06])
        assert not is_lifted(come_to_rest(sim)) and daemon.status()["pilot"] == "operator"


def test_an_address_beyond_loopback_gets_tls(steerable):
    daemon = steerable(listen="0.0.0.0:0")
    with teleop(daemon) as (_, invitation):
        assert invitation["url"].startswith("https://127.0.0.1:")
        trusting = ssl.create_default_context(
            cadata=ssl.get_server_certificate(("127.0.0.1", urlsplit(invitation["url"]).port))
        )
        with device(invitation, tls=trusting) as operator:
            operator.close_clutch()
        with pytest.raises(Ended, match="token is wrong"), device(invitation, tls=trusting, token="1"):
            pass
