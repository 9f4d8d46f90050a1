"""A device for `rgbs teleop`: the example to copy for a lab's own, and the scripted operator of the checks.

    rgbs teleop --json | python scripts/teleop_client.py

moves the palm once round a level circle of 6 cm. It needs the `websockets` package.
"""

import json
import math
import ssl
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.typing import Origin

PERIOD_S = 1 / 60
PATIENCE_S = 60.0


class Ended(Exception):
    """The daemon's own words."""


class Device:
    """Streams its attributes from a thread. Set them as the real device moves."""

    def __init__(self, socket_url: str, token: str, tls: ssl.SSLContext | None = None) -> None:
        self.tracked = True
        self.clutch = False
        # The wrist, in metres, with z up. Only its changes while the clutch is held count.
        self.position: Sequence[float] = (0.0, 0.0, 0.0)
        self.orientation: Sequence[float] = (0.0, 0.0, 0.0, 1.0)
        # One of these two, or neither.
        self.angles: Sequence[float] | None = None
        self.fingertips: Sequence[Sequence[float]] | None = None
        self.buttons: list[str] = []
        self.sequence = 0
        # The daemon's newest feedback, and why the connection has ended.
        self.state: dict[str, Any] = {}
        self.error: str | None = None

        page = Origin(socket_url.replace("ws", "http", 1).removesuffix("/input"))
        self._exits = ExitStack()
        self._socket = self._exits.enter_context(connect(socket_url, origin=page, ssl=tls, proxy=None))
        self._socket.send(json.dumps({"token": token}))
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._send, self._receive)]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        # The clutch must be seen released before it can close.
        self.wait_until(lambda: bool(self.state))
        self.flush()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()
        for thread in self._threads:
            thread.join()

    def message(self) -> dict[str, Any]:
        return {
            "sequence": self.sequence,
            "tracked": self.tracked,
            "clutch": self.clutch,
            "wrist": {"position": list(self.position), "orientation": list(self.orientation)},
            "angles": self.angles,
            "fingertips": self.fingertips,
            "buttons": self.buttons,
        }

    def flush(self) -> None:
        """Returns once the attributes have been sent as they are now."""
        sent = self.sequence + 2
        self.wait_until(lambda: self.sequence >= sent)

    def press(self, button: str) -> None:
        self.buttons = [button]
        self.flush()
        self.buttons = []
        self.flush()

    def close_clutch(self) -> None:
        """Releases it first, and returns once the robot follows."""
        self.clutch = False
        self.flush()
        self.wait_until(lambda: self.state["pilot"] in ("waiting", "policy"))
        self.clutch = True
        self.wait_until(lambda: self.state["pilot"] == "operator")

    def move_by(self, shift: Sequence[float], speed: float = 0.1) -> None:
        """Moves the wrist along a straight line, in metres and metres a second."""
        steps = max(1, round(math.hypot(*shift) / speed / PERIOD_S))
        for _ in range(steps):
            self.position = [now + by / steps for now, by in zip(self.position, shift, strict=True)]
            time.sleep(PERIOD_S)

    def wait_until(self, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not holds():
            if self.error:
                raise Ended(self.error)
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {PATIENCE_S:.0f} s; the daemon says: {self.state.get('hint')}")
            time.sleep(PERIOD_S / 4)

    def _send(self) -> None:
        with suppress(ConnectionClosed):
            while True:
                self._socket.send(json.dumps(self.message()))
                self.sequence += 1
                time.sleep(PERIOD_S)

    def _receive(self) -> None:
        with suppress(ConnectionClosed):
            for text in self._socket:
                message = json.loads(text)
                if "error" in message:
                    self.error = message["error"]
                else:
                    self.state = message
        self.error = self.error or "the connection was closed"


def main() -> None:
    invitation = json.loads(sys.stdin.readline())
    with Device(invitation["socket_url"], invitation["token"]) as device:
        device.close_clutch()
        for step in range(241):
            angle = math.tau * step / 240
            device.position = (0.03 * math.sin(angle), 0.03 * (1 - math.cos(angle)), 0.0)
            time.sleep(PERIOD_S)
        print(device.state["hint"], "The palm is at", device.state["palm"]["position"])


if __name__ == "__main__":
    main()
