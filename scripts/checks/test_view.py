"""The live page in headless Chromium, served by the daemon on the simulated rig and by the demo."""

import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import zlib
from contextlib import ExitStack, closing, contextmanager
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from PIL import Image
from playwright.sync_api import expect
from station import PATIENCE_S, TASK, begin_episode, edit, retry, wait_for

DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=PATIENCE_S * 1000)

# The colours of a camera's picture under the overlay's nodes.
UNDER_NODES = """card => {
  const picture = card.querySelector(".picture").getContext("2d");
  const nodes = card.querySelector(".nodes").getAttribute("d").matchAll(/M(\\S+) ([^L]+)/g);
  return [...nodes].map(([, u, v]) => [...picture.getImageData(Math.round(u), Math.round(v), 1, 1).data]);
}"""
BRIGHTEST = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
  .reduce((most, level, i) => (i % 4 === 0 ? Math.max(most, level) : most), 0)"""
MEANS = """canvases => canvases.map((canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
  .data.reduce((sum, level, i, all) => sum + (i % 4 === 0 ? (4 * level) / all.length : 0), 0))"""


@contextmanager
def visit(browser, url, device=DESKTOP, loses_daemon=False):
    """A page that may ask no other address for anything, and may log no error."""
    with closing(browser.new_context(**device)) as context:
        page, addresses, errors = context.new_page(), [], []
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("request", lambda request: addresses.append(request.url))
        page.on("websocket", lambda live: addresses.append(live.url.replace("ws:", "http:")))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(url)
        expect(page.locator("body")).to_have_attribute("data-link", "live")
        yield page
    assert [address for address in addresses if not address.startswith(url)] == []
    assert [error for error in errors if not (loses_daemon and error.startswith("WebSocket connection to"))] == []


def configure(sim, table):
    with (sim.folder / "rig.toml").open("a") as rig:
        rig.write(f"\n[view]\n{table}\n")


def test_the_daemon_s_page_needs_its_key_which_outlasts_a_restart(sim, start_daemon):
    first = start_daemon()
    bare, key = first.wait_until_up()["view"].rstrip("/").rsplit("/", 1)
    for path in ["", "live", "question", f"{'0' * len(key)}/question"]:
        with pytest.raises(HTTPError, match="404") as refusal:
            urlopen(f"{bare}/{path}")
        assert b"rgbs status" in refusal.value.read()
    assert urlopen(f"{bare}/{key}/question").read() == b"null"
    assert (sim.folder / "state/view.json").stat().st_mode & 0o007 == 0
    first.close()
    assert len(key) == 32 and start_daemon().wait_until_up()["view"].endswith(f"/{key}/")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_the_page_shows_the_rig_a_run_and_a_fault(browser, sim, daemon):
    with visit(browser, daemon.status()["view"]) as page:
        expect(page.locator("#state")).to_have_text("Observing")
        expect(page.locator("#task")).to_have_text(TASK)
        expect(page.locator(".camera .name")).to_have_text(["left", "right"])
        expect(page.locator(".camera .source")).to_have_text(["64 × 64 · preview"] * 2)
        expect(page.locator("#hand .node")).to_have_count(44)
        expect(page.locator("#hardest")).to_have_text("no contact")
        expect(page.locator("#devices tr")).to_have_count(9)
        expect(page.locator("#devices tr").first.locator("td")).to_have_text([re.compile(r"^\d+$")] * 2 + ["35"])
        angles = [float(text.replace("−", "-")) for text in page.locator(".angle").all_text_contents()]
        assert angles == pytest.approx(sim.truth()["joints"], abs=0.02)
        for card in page.locator(".camera").all():
            # The simulator paints fingertips blue and its table tan. Some taxels are hidden, or on the outline.
            assert sum(blue > red + 30 for red, _, blue, _ in card.evaluate(UNDER_NODES)[:32]) >= 16
            red, green, blue, s = card.locator(".input canvas").evaluate_all(MEANS)
            assert red > green > blue > 50 and s < 1
        assert fits(page) and page.locator("#fault").is_hidden()

        page.get_by_label("Skeleton").uncheck()
        expect(page.locator(".fingers").first).to_be_hidden()
        begin_episode(sim, daemon, seed=0)
        expect(page.locator("#marks")).to_contain_text("following the policy")
        expect(page.locator(".camera .source").first).to_contain_text("observation")
        expect(page.locator("#stages")).to_contain_text("Plan")
        expect(page.locator("#joints path.planned").first).to_have_attribute("d", re.compile("L"))

        sim.cue("hand", {"fault": {"heat": {"motor": 5, "celsius": 65}}})
        expect(page.locator("#state")).to_have_text("Faulted")
        cause = daemon.status()["cause"]
        expect(page.locator("#fault")).to_contain_text("motor 5 is at 65 °C")
        expect(page.locator("#fault-remedy")).to_have_text(cause["remedy"].replace("`", "") + " Then run rgbs clear.")
        expect(page.locator("#devices [data-health=faulted] td").last).to_have_text("65")
        page.set_viewport_size(PHONE["viewport"])
        assert fits(page)


def test_names_from_files_stay_text(browser, sim, start_daemon):
    name = "<img src=x onerror=alert(1)><b>&amp;" + "W" * 80
    sim.task_file.rename(sim.task_file.with_stem(name))
    edit(sim.folder / "rig.toml", f'task = "{TASK}"', f'task = "{name}"')
    edit(sim.folder / "calibration/nodes.toml", "index_0", name)
    # A third camera, which the simulator does not have and so names in a fault too.
    cameras = sim.folder / "calibration/cameras.toml"
    cameras.write_text(
        cameras.read_text()
        + "\n[[camera]]"
        + cameras.read_text().split("[[camera]]")[-1].replace('"right"', f'"{name}"')
    )
    with (sim.folder / "rig.toml").open("a") as rig:
        rig.write(f'\n[[camera]]\nname = "{name}"\nwidth = 320\nheight = 240\nrate_hz = 30\n')
    daemon = start_daemon()
    daemon.wait_until(lambda status: status["task"] or any("not loaded" in w for w in status["warnings"]), "the task")
    with visit(browser, daemon.status()["view"], PHONE) as page:
        expect(page.locator(".camera .name")).to_have_text(["left", "right", name])
        expect(page.locator("#devices th").last).to_have_text(f"Camera 3 ({name})")
        expect(page.locator("#hand title").first).to_contain_text(name)
        # On a busy machine it may be refused as too slow, and then it is named in a warning.
        expect(page.locator("#task, #warnings").filter(has_text=name).first).to_be_visible()
        assert page.locator("img[src=x], b:not([class])").count() == 0 and fits(page)


def test_it_is_plain_when_a_camera_or_the_daemon_is_silent(browser, sim, start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        configure(sim, f'address = "localhost:{port}"')
        without_page = start_daemon()
        status = without_page.wait_until_up()
    assert status["view"] is None and any(f"cannot listen on 127.0.0.1:{port}" in w for w in status["warnings"])
    without_page.close()

    daemon = start_daemon()
    url = daemon.wait_until_up()["view"]
    assert url.startswith(f"http://127.0.0.1:{port}/") and url in daemon.run("status").stdout
    with visit(browser, url, loses_daemon=True) as page:
        sim.cue("left", "vanish")
        expect(page.locator(".camera .flag").first).to_contain_text(re.compile("No (new )?picture"))
        expect(page.locator("#devices [data-health=silent] th")).to_have_text("Camera 1 (left)")
        sim.cue("left", "healthy")
        expect(page.locator(".camera .flag").first).to_be_hidden()

        daemon.process.send_signal(signal.SIGSTOP)
        expect(page.locator("#state")).to_have_text("Stale")
        expect(page.locator("#live")).to_have_css("opacity", "0.35")
        daemon.close()
        expect(page.locator("#state")).to_have_text("Disconnected")
        expect(page.locator("#link")).to_contain_text(re.compile(r"The daemon has stopped.* \d+ s old"))
        start_daemon()
        expect(page.locator("#state")).to_have_text("Observing")
        expect(page.locator("#link")).to_be_hidden()


def test_blinded_trials_show_nothing_that_tells_their_policies_apart(browser, sim, daemon):
    own = sim.folder / "policies" / TASK
    other = shutil.copytree(own, own.with_name("other"))
    edit(other / "rgbs.json", '"crop": 1.0', '"crop": 0.9')
    retry(lambda: daemon.call("trials", step="begin", task=TASK, conditions=[]))
    for folder in own, other:
        retry(lambda folder=folder: daemon.call("trials", step="add", folder=str(folder)))
    with visit(browser, daemon.status()["view"], PHONE) as page:
        expect(page.locator("#marks")).to_have_text("blinded trials")
        expect(page.locator(".nodes").first).to_have_attribute("d", re.compile("M"))
        expect(page.locator(".outside").first).to_have_attribute("d", "")
        assert page.locator(".input:visible, #stages tr").count() == 0


def test_the_page_can_be_turned_off(sim, start_daemon):
    configure(sim, "enabled = false")
    status = start_daemon().wait_until_up()
    assert status["view"] is None and not any("page" in warning for warning in status["warnings"])


@pytest.mark.parametrize("clock", [[], ["--fast"]], ids=["real time", "fast"])
def test_the_demo_s_page_lives_through_its_episodes(browser, clock):
    command = [os.environ["RGBS_BIN"], "demo", "--expert", "--episodes", "1000", "--view", "127.0.0.1:0", *clock]
    with ExitStack() as stack:
        demo = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(demo.kill)
        page = stack.enter_context(visit(browser, re.search(r"http://\S+", demo.stderr.readline())[0]))
        sockets = []
        page.on("websocket", sockets.append)
        first = re.search(r"seed \d+\b", page.locator("#marks").text_content())[0]
        expect(page.locator("#hand .touching").first).to_be_visible()
        wait_for(lambda: page.locator(".input canvas").nth(3).evaluate(BRIGHTEST) > 60, "a blob in S", period=0.1)
        expect(page.locator("#marks")).not_to_contain_text(re.compile(first + r"\b"))
        expect(page.locator(".camera .source").first).to_contain_text("observation")
        assert sockets == []


class Clicker:
    """A scripted operator at the page, who knows from the simulator where each fingertip truly is."""

    def __init__(self, page, sim):
        self.page, self.sim = page, sim

    def question(self):
        """Once the page shows it."""
        asked = wait_for(lambda: self.page.request.get(self.page.url + "question").json(), "a question", period=0.1)
        expect(self.page.locator("#interview")).to_have_attribute("data-question", str(asked["id"]))
        expect(self.page.locator("#prompt")).to_have_text(asked["prompt"])
        expect(self.page.locator("#which .asked")).to_have_attribute("data-finger", asked["finger"])
        expect(self.page.locator(".nodes").first).to_have_attribute("d", "")
        assert self.page.locator("#live").is_hidden() and fits(self.page)
        return asked

    def answer(self, act):
        with self.page.expect_response("**/answer") as reply:
            act()
        assert reply.value.status == 204
        return json.loads(reply.value.request.post_data)

    def press(self, name):
        return self.answer(self.page.get_by_role("button", name=name).click)

    def point_out(self, count, point):
        """Answers that many questions, and says how many of them had their fingertip in the frame."""
        pointed = 0
        for _ in range(count):
            asked = self.question()
            png = self.page.request.get(f"{self.page.url}question/{asked['id']}/frame.png").body()
            frame = Image.open(io.BytesIO(png))
            sight = self.sim.call("sight", camera=asked["camera"], checksum=zlib.crc32(frame.tobytes()))
            pixel = sight["fingertips"][["index", "middle", "ring", "thumb"].index(asked["finger"])]
            if pixel is None:
                self.press("Cannot see it")
                continue
            box = self.page.locator("#frame").bounding_box()
            zoom = box["width"] / frame.width
            sent = point(box["x"] + (pixel[0] + 0.5) * zoom, box["y"] + (pixel[1] + 0.5) * zoom, zoom)
            assert sent["click"] == pytest.approx(pixel, abs=0.5 / zoom)
            pointed += 1
        return pointed

    def double_click(self, x, y, zoom):
        self.page.mouse.move(x, y)
        expect(self.page.locator("#loupe")).to_be_visible()
        return self.answer(lambda: self.page.mouse.dblclick(x, y))

    def tap_beside_and_nudge(self, x, y, zoom):
        self.page.touchscreen.tap(x + zoom, y)
        expect(self.page.locator("#loupe")).to_be_visible()
        self.page.locator("#frame").press("ArrowLeft")
        return self.press("Confirm mark")


def test_clicks_at_either_width_arrive_in_the_camera_s_own_pixels(browser, sim, daemon):
    daemon.enable()
    words = ["calibrate", "verify", "--yes", "--json", "--camera", "left", "--poses", "3", "--seed", "1"]
    with ExitStack() as stack:
        verify = subprocess.Popen([os.environ["RGBS_BIN"], *words], env=daemon.env, stdout=subprocess.PIPE)
        stack.enter_context(verify)
        stack.callback(verify.kill)
        url = daemon.status()["view"]
        with visit(browser, url) as page:
            clicker = Clicker(page, sim)
            assert clicker.question()["done"] == 0 and page.get_by_role("button", name="Undo").is_disabled()
            assert clicker.answer(lambda: page.locator("#frame").click(position={"x": 9, "y": 9}))["click"][0] < 4
            assert clicker.question()["done"] == 1 and clicker.press("Undo") == "undo"
            assert clicker.question()["done"] == 0 and clicker.press("Cannot see it") == "hidden"
            clicks = clicker.point_out(4, clicker.double_click)
        with visit(browser, url, PHONE) as page:
            clicker = Clicker(page, sim)
            taps = clicker.point_out(4, clicker.tap_beside_and_nudge)
            check = json.loads(verify.communicate(timeout=PATIENCE_S)[0])["cameras"]["left"]
            expect(page.locator(".nodes").first).to_have_attribute("d", re.compile("M"))
    assert clicks > 0 and taps > 0 and check["clicks"] == clicks + taps
    assert verify.returncode == 0 and check["error_px"] < 1
