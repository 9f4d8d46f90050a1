"""Takes docs/images/view.png: the live page while the built-in policy carries the cube on the simulated rig.

The daemon's messages are kept, and then given to the page unchanged, so that it stands still at the grasp.
It needs chromium and pngquant on PATH, and looks best with the Inter typeface installed.
"""

import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

from playwright.sync_api import WebSocketRoute, sync_playwright
from station import CUBE_ON_TABLE_M, Daemon, Refused, Sim, begin_episode, edit, station
from websockets.sync.client import connect

PICTURE = Path(__file__).resolve().parents[2] / "docs/images/view.png"
CARRIED_M = CUBE_ON_TABLE_M + 0.06


def watch_a_grasp(sim: Sim, daemon: Daemon, url: str) -> list[bytes]:
    """The messages up to the cube's being carried, in the first episode that gets there without a pause."""
    for seed in range(20):
        # Slowly, so that the way to the grasp fills the joints' plots.
        try:
            begin_episode(sim, daemon, seed, speed=0.6)
        except Refused:
            continue
        with connect(url.replace("http", "ws") + "live", proxy=None) as viewer:
            messages = []
            while True:
                viewer.send("next")
                messages.append(last := viewer.recv(decode=False))
                report = json.loads(last[4 : 4 + int.from_bytes(last[:4], "little")])["report"]
                if report["cause"] or report["state"] != "running":
                    break
                if sim.truth()["cube"][2] > CARRIED_M:
                    return messages
    raise RuntimeError("the policy never carried the cube without a pause; free the machine")


def photograph(url: str, messages: list[bytes]) -> bytes:
    def replay(viewer: WebSocketRoute) -> None:
        viewer.on_message(lambda _: viewer.send(messages.pop(0)) if messages else None)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 800}, device_scale_factor=1.5)
        # Or it would soon say that the data is stale.
        page.add_init_script("performance.now = () => 0")
        page.route_web_socket("**/live", replay)
        page.goto(url)
        while messages:
            page.wait_for_timeout(100)
        page.wait_for_timeout(2000)
        return page.screenshot(full_page=True)


def main() -> None:
    with station() as sim:
        edit(sim.folder / "rig.toml", "width = 320\nheight = 240", "width = 640\nheight = 480")
        with closing(Daemon(sim.folder)) as daemon:
            url = daemon.wait_until_up()["view"]
            messages = watch_a_grasp(sim, daemon, url)
            daemon.call("stop")
            screenshot = photograph(url, messages)
    PICTURE.parent.mkdir(exist_ok=True)
    PICTURE.write_bytes(subprocess.check_output(["pngquant", "--speed=1", "--nofs", "--strip", "-"], input=screenshot))
    print(f"{PICTURE}: {PICTURE.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main()
