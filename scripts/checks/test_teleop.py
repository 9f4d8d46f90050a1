"""Scripted devices steer the simulated rig through the real daemon: a lab's own, gloves on pyzmq, and the page."""

import cmath
import json
import math
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen
from xml.etree import ElementTree

import numpy as np
import pytest
import zmq
from PIL import Image
from playwright.sync_api import expect
from station import PATIENCE_S, Refused, come_to_rest, edit, furthest, is_lifted, lift, wait_for
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

SCRIPTS = Path(__file__).resolve().parents[1]
sys.path.append(str(SCRIPTS))
from teleop_client import Device, Ended

IWER = SCRIPTS / "node_modules/iwer/build/iwer.min.js"
# The index, middle and ring fingertips and the thumb's, from the wrist.
OPEN_HAND = [[0.172, 0.022, -0.019], [0.183, 0.0, -0.02], [0.173, -0.019, -0.019], [0.09, 0.085, -0.04]]
PINCH = [[0.118, 0.022, -0.068], *OPEN_HAND[1:3], [0.106, 0.028, -0.072]]
TRIPOD = [[0.09, 0.02, -0.083], [0.09, 0.002, -0.083], OPEN_HAND[2], [0.079, 0.011, -0.083]]
# Puts the cube between the fingertips of that grasp.
PALM_FROM_CUBE = [0.018, 0.019, 0.138]
INDEX = slice(7, 10)


@pytest.fixture
def ready(sim, start_daemon):
    """Starts a daemon with these lines in `[teleop]`, and enables it."""

    def start(*lines, listen="127.0.0.1:0"):
        with (sim.folder / "rig.toml").open("a") as rig:
            rig.write("\n".join(["", "[teleop]", f'listen = "{listen}"', *lines, ""]))
        daemon = start_daemon()
        daemon.enable()
        return daemon

    return start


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


def await_pilot(daemon, pilot):
    daemon.wait_until(lambda status: status["pilot"] == pilot, f"the pilot to be {pilot}")


def tip_gap(sim):
    """From the simulated index fingertip to the thumb's, by the URDF and nothing of ours."""
    joints = {
        joint[1].get("link"): joint
        for joint in ElementTree.parse(SCRIPTS.parent / "calibration/robot.urdf").iter("joint")
    }
    angles = sim.truth()["joints"][6:]

    def place(link):
        point = np.zeros(3)
        while link != "palm_lower":
            joint = joints[link]
            xyz, (roll, pitch, yaw) = (np.array(joint.find("origin").get(key).split(), float) for key in ("xyz", "rpy"))
            angle = angles[int(joint.get("name"))] if joint.get("type") == "revolute" else 0
            for turn, a, b in [(-angle, 0, 1), (roll, 1, 2), (pitch, 2, 0), (yaw, 0, 1)]:
                turned = complex(point[a], point[b]) * cmath.exp(1j * turn)
                point[a], point[b] = turned.real, turned.imag
            point, link = point + xyz, joint.find("parent").get("link")
        return point

    return math.dist(place("index_tip_head"), place("thumb_tip_head"))


def closing(part):
    """From a hand whose thumb is opposed to its open fingers, at 0, to a three-finger pinch."""
    wide = [[0.145, 0.022, -0.066], [0.145, 0.0, -0.066], OPEN_HAND[2], [0.024, 0.011, -0.078]]
    return (np.array(wide) * (1 - part) + np.array(TRIPOD) * part).tolist()


def pixels(data_url):
    with urlopen(data_url) as picture:
        return np.asarray(Image.open(picture).convert("RGBA"))


def await_joints(sim, holds, what):
    return wait_for(lambda: holds(sim.truth()["joints"]), what, period=0.05)


def test_a_device_moves_the_palm_and_fingers_only_while_it_holds_the_clutch(sim, ready):
    daemon = ready()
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


def test_nothing_moves_unarmed_without_the_token_or_from_another_origin(sim, ready):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    daemon = ready(listen=f"127.0.0.1:{port}")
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


def test_a_rig_whose_mount_is_not_measured_cannot_be_armed(sim, ready):
    edit(sim.folder / "rig.toml", "emulated = true", "emulated = true\nrehearsal = true")
    daemon = ready()
    assert "mount" in daemon.run("teleop").stderr and not daemon.status()["armed"]


def test_arming_ends_with_its_process_a_stop_or_a_fault(sim, ready):
    daemon = ready()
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


def test_the_operator_takes_the_cube_from_the_policy_and_hands_it_back(sim, ready):
    edit(sim.task_file, "time_limit = 20.0", "time_limit = 40.0")
    daemon = ready()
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


def test_scripted_fingertips_pick_the_cube_up_and_put_it_down(sim, ready):
    daemon = ready()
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


def test_an_address_beyond_loopback_gets_tls(ready):
    daemon = ready(listen="0.0.0.0:0")
    with teleop(daemon) as (_, invitation):
        assert invitation["url"].startswith("https://127.0.0.1:")
        trusting = ssl.create_default_context(
            cadata=ssl.get_server_certificate(("127.0.0.1", urlsplit(invitation["url"]).port))
        )
        with device(invitation, tls=trusting) as operator:
            operator.close_clutch()
        with pytest.raises(Ended, match="token is wrong"), device(invitation, tls=trusting, token="1"):
            pass


class Gloves:
    """Streams as the Manus client does: both gloves' angles, then their skeletons, to three decimals."""

    def __init__(self):
        self.tips, self.is_live, self.is_on = OPEN_HAND, True, True
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"tcp://127.0.0.1:{free.getsockname()[1]}"

    @contextmanager
    def streaming(self):
        self.is_on = True
        thread = threading.Thread(target=self.stream)
        thread.start()
        try:
            yield
        finally:
            self.is_on = False
            thread.join()

    def stream(self):
        def skeleton(glove, tips, tremor):
            places = dict(zip((5, 10, 20, 24), tips, strict=True))
            nodes = [places.get(node, (0, 0, 0)) for node in range(25)]
            return ",".join([glove, *(f"{n:.3f}" for x, y, z in nodes for n in (-y, z, x, tremor, 0, 0, 1))])

        with zmq.Context() as context, context.socket(zmq.PUSH) as push:
            push.linger = 0
            push.bind(self.address)
            count = 0
            while self.is_on:
                count += 1
                left, right = count % 7 / 1000, self.is_live * (count % 5) / 1000
                if push.poll(0, zmq.POLLOUT):
                    push.send_string(",".join(["12.500"] * 40))
                    push.send_string(skeleton("ffee01", PINCH, left) + "," + skeleton("a1b2c3d", self.tips, right))
                time.sleep(1 / 60)

    @property
    def setting(self):
        return f'manus = {{ address = "{self.address}", glove = "0x0A1B2C3D", nodes = "integrated" }}'


class Headset:
    """The page in Chromium, under iwer's Quest 3. `run` sees it as `device`, and can `slide` a part of it."""

    def __init__(self, page):
        self.page, self.errors = page, []
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("pageerror", lambda error: self.errors.append(error))
        setup = """
            globalThis.device = new IWER.XRDevice(IWER.metaQuest3);
            device.installRuntime({ forceInstall: true });
            // iwer marks every pose as a guess. A headset does so only when it has lost track.
            globalThis.isGuessing = false;
            Object.defineProperty(XRPose.prototype, "emulatedPosition", { get: () => isGuessing });
            globalThis.frames_ = async (count, each) => {
                for (let at = 1; at <= count; at++) {
                    await new Promise((resolve) => device.activeSession.requestAnimationFrame(resolve));
                    each?.(at / count);
                }
            };
            globalThis.slide = (part, axis, by) => frames_(15, () => (part.position[axis] += by / 15));
            const Real = WebSocket;
            globalThis.WebSocket = class extends Real {
                constructor(url) {
                    super(url);
                    globalThis.socket = this;
                    this.addEventListener("message", (event) => (globalThis.feedback = JSON.parse(event.data)));
                }
            };
        """
        page.add_init_script(IWER.read_text() + setup)

    def run(self, script):
        return self.page.evaluate(f"async () => {{ {script} }}")

    def start(self):
        self.page.get_by_role("button", name="Start").click()

    def shows(self, text):
        expect(self.page.get_by_role("status")).to_contain_text(text, timeout=PATIENCE_S * 1000)

    def await_palm(self, goal):
        self.page.wait_for_function(
            "(goal) => Math.hypot(...feedback.palm.position.map((x, axis) => x - goal[axis])) < 0.002", arg=goal
        )


@pytest.fixture
def headset(browser):
    with browser.new_context(viewport={"width": 480, "height": 360}) as context:
        headset = Headset(context.new_page())
        yield headset
        assert not headset.errors


def test_the_page_steers_with_hands_alone(sim, ready, headset):
    daemon = ready()
    invitation = daemon.call("teleop_arm")
    headset.page.goto(invitation["url"])
    headset.run("device.primaryInputMode = 'hand'")
    headset.page.fill("#token", "00000000" if invitation["token"] != "00000000" else "11111111")
    headset.start()
    headset.shows("token is wrong")
    headset.page.fill("#token", f" {invitation['token'][:4]} {invitation['token'][4:]} ")
    headset.start()
    headset.shows("Hold the clutch to steer")
    assert headset.run("return device.activeSession.environmentBlendMode") == "alpha-blend"
    daemon.call("teleop_poll", text="<b>Take 3</b>")
    headset.shows("<b>Take 3</b>")

    start, (x, y, z) = come_to_rest(sim)["joints"], headset.run("return feedback.palm.position")
    headset.run("device.hands.left.poseId = 'point'")
    headset.shows("You steer")
    headset.run("await slide(device.hands.right, 'x', -0.05); await slide(device.hands.right, 'y', 0.03)")
    headset.await_palm([x, y + 0.05, z + 0.03])
    await_joints(sim, lambda joints: joints[0] > start[0] + 0.08, "the arm to turn left")

    pinch = "await frames_(20, (part) => device.hands.right.updatePinchValue({}))"
    headset.run(";".join(pinch.format(part) for part in ("part", "1 - part")))
    opened = come_to_rest(sim)["joints"]
    headset.run(pinch.format("part"))
    wait_for(lambda: tip_gap(sim) < 0.03, "the fingertips to meet", period=0.05)
    assert sum(sim.truth()["joints"][INDEX]) > sum(opened[INDEX]) + 0.4
    panel = headset.run("await frames_(1); return device.appCanvas.toDataURL()")
    assert np.isclose(pixels(panel), [6, 214, 160, 255], atol=40).all(axis=-1).any(), "no green heading is drawn"

    for mishap, hint in [
        ("device.recenter()", "recentred"),
        ("device.hands.right.position.z -= 3", "jumped"),
        ("device.hands.left.connected = false; await frames_(3); device.hands.left.connected = true", "Tracking"),
        ("isGuessing = true; await frames_(3); isGuessing = false", "Tracking"),
        ("socket.close()", "Release the clutch"),
    ]:
        headset.run(mishap)
        headset.shows(hint)
        await_pilot(daemon, "waiting")
        headset.run("await frames_(25)")
        assert daemon.status()["pilot"] == "waiting"
        headset.run("device.hands.left.poseId = 'default'")
        headset.shows("Hold the clutch to steer")
        headset.run("device.hands.left.poseId = 'point'")
        headset.shows("You steer")

    headset.run("device.hands.left.poseId = 'default'; device.hands.left.updatePinchValue(1)")
    assert wait_for(lambda: daemon.call("teleop_poll")["pressed"], "the gesture") == ["keep"]
    daemon.call("stop")
    wait_for(lambda: any(word in headset.page.text_content("#state") for word in ("Ended", "No connection")), "the end")


def test_the_page_steers_with_controllers_where_the_operator_faces(sim, ready, headset):
    daemon = ready("scale = 0.5")
    invitation = daemon.call("teleop_arm")
    headset.page.goto(f"{invitation['url']}#{invitation['token']}")
    headset.start()
    headset.shows("Hold the clutch to steer")
    assert invitation["token"] not in headset.page.url
    start, (x, y, z) = come_to_rest(sim)["joints"], headset.run("return feedback.palm.position")

    # A quarter turn to the left, after which forward is the room's -x.
    headset.run("device.quaternion.set(0, Math.SQRT1_2, 0, Math.SQRT1_2); await frames_(2)")
    headset.run("device.controllers.right.updateButtonValue('squeeze', 1)")
    headset.shows("You steer")
    headset.run("await slide(device.controllers.right, 'x', -0.08)")
    headset.await_palm([x + 0.04, y, z])
    await_joints(sim, lambda joints: joints[1] > start[1] + 0.05, "the arm to reach forward")
    headset.run("await frames_(15, (part) => device.controllers.right.updateButtonValue('trigger', part))")
    wait_for(lambda: tip_gap(sim) < 0.04, "the fingertips to meet", period=0.05)

    for press, button in [
        ("right.updateButtonValue('a-button', 1)", "keep"),
        ("left.updateButtonValue('y-button', 1)", "redo"),
        ("left.updateAxes('thumbstick', 0, 1)", "home"),
        ("left.updateAxes('thumbstick', 0, -1)", "hand_back"),
    ]:
        headset.run(f"device.controllers.{press}")
        assert wait_for(lambda: daemon.call("teleop_poll")["pressed"], button) == [button]
    # The click is over before the page has reconnected.
    click = "device.controllers.right.updateButtonValue('thumbstick', {}); await frames_(2)"
    headset.run(f"socket.close(); {click.format(1)}; {click.format(0)}")
    daemon.wait_until(lambda status: not status["armed"], "the stop")


def test_the_page_takes_the_wrist_from_a_controller_and_the_fingers_from_a_glove(sim, ready, headset):
    gloves = Gloves()
    daemon = ready(gloves.setting)
    invitation = daemon.call("teleop_arm")
    headset.page.goto(f"{invitation['url']}#{invitation['token']}")
    headset.start()
    headset.shows("The glove is silent")
    start = come_to_rest(sim)["joints"]

    def close_clutch():
        headset.run("device.controllers.left.updateButtonValue('squeeze', 0)")
        headset.shows("Hold the clutch to steer")
        headset.run("device.controllers.left.updateButtonValue('squeeze', 1)")
        headset.shows("You steer")

    with gloves.streaming():
        close_clutch()
        headset.run("await slide(device.controllers.right, 'x', 0.05)")
        await_joints(sim, lambda joints: joints[0] < start[0] - 0.08, "the arm to turn right")
        assert tip_gap(sim) > 0.15
        gloves.tips = PINCH
        wait_for(lambda: tip_gap(sim) < 0.03, "the fingertips to meet", period=0.05)
        gloves.is_live = False
        headset.shows("The glove is frozen")
        await_pilot(daemon, "waiting")
    headset.shows("The glove is silent")
    gloves.is_live = True
    with gloves.streaming():
        close_clutch()
