"""The headset's page steers the simulated rig through the real daemon: with hands, controllers and gloves."""

import cmath
import math
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen
from xml.etree import ElementTree

import numpy as np
import pytest
import zmq
from PIL import Image
from playwright.sync_api import expect
from station import PATIENCE_S, come_to_rest, wait_for
from steering import OPEN_HAND, await_joints, await_pilot

SCRIPTS = Path(__file__).resolve().parents[1]
IWER = SCRIPTS / "node_modules/iwer/build/iwer.min.js"
PINCH = [[0.118, 0.022, -0.068], *OPEN_HAND[1:3], [0.106, 0.028, -0.072]]
INDEX = slice(7, 10)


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


def pixels(data_url):
    with urlopen(data_url) as picture:
        return np.asarray(Image.open(picture).convert("RGBA"))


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


def test_the_page_steers_with_hands_alone(sim, steerable, headset):
    daemon = steerable()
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


def test_the_page_steers_with_controllers_where_the_operator_faces(sim, steerable, headset):
    daemon = steerable("scale = 0.5")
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


def test_the_page_takes_the_wrist_from_a_controller_and_the_fingers_from_a_glove(sim, steerable, headset):
    gloves = Gloves()
    daemon = steerable(gloves.setting)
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
