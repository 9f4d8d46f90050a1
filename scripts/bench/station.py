"""Runs `rgbs sim` and `rgbs daemon` as processes of their own. The binary's path is in RGBS_BIN."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from socket import AF_UNIX
from socket import socket as Socket
from typing import Any

TASK = "pick-and-place"
TICK_S = 0.004
# The height of the cube's centre when it lies on the table.
CUBE_ON_TABLE_M = 0.0275
# Only something that hangs takes this long, however busy the machine is.
PATIENCE_S = 60.0
# Without real-time priority an emulated rig has wider deadlines, which a busy or virtual machine can keep.
UNPRIVILEGED = ["prlimit", "--rtprio=0:0"]
if os.geteuid() == 0:
    # Root without its capabilities has an ordinary user's rights, and can still read the binary and the rig.
    UNPRIVILEGED += ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


class Refused(Exception):
    """The server's own words."""


def wait_for[T](found: Callable[[], T | None], what: str, period: float = 0.01) -> T:
    """The first true value that `found` gives."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := found()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_S:.0f} s for {what}")
        time.sleep(period)
    return value


def retry[T](attempt: Callable[[], T]) -> T:
    for _ in range(9):
        with suppress(Refused):
            return attempt()
        time.sleep(0.2)
    return attempt()


class Server:
    """A process that answers lines of JSON on a Unix socket."""

    process: subprocess.Popen[bytes]
    socket: Path

    def connect(self) -> Socket:
        connection = Socket(AF_UNIX)
        try:
            connection.connect(str(self.socket))
        except OSError:
            connection.close()
            raise
        connection.settimeout(PATIENCE_S)
        return connection

    def call(self, command: str, **fields: Any) -> Any:
        with self.connect() as connection, connection.makefile("rb") as replies:
            connection.sendall(json.dumps({"command": command, **fields}).encode() + b"\n")
            reply = json.loads(replies.readline())
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["ok"]

    def close(self) -> None:
        with self.process:
            self.process.kill()


class Sim(Server):
    def __init__(self, folder: Path, seed: int = 0, options: Sequence[str] = ()) -> None:
        self.folder = folder
        self.task_file = folder / "tasks" / f"{TASK}.toml"
        command = [os.environ["RGBS_BIN"], "sim", "--dir", str(folder), "--seed", str(seed), *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self.process.stdout
        self.ready = json.loads(self.process.stdout.readline())
        self.socket = Path(self.ready["socket"])

    def cue(self, device: str, cue: Any) -> None:
        self.call("cue", device=device, cue=cue)

    def truth(self) -> Any:
        return self.call("score")


class Daemon(Server):
    """Drives the rig in `folder`, and keeps its socket, state and log there."""

    def __init__(self, folder: Path, prefix: Sequence[str] = (), stderr: int | None = None, **variables: str) -> None:
        self.socket, self.log = folder / "control.sock", folder / "daemon.log"
        # Whatever service this runs under must not take the daemon for itself.
        inherited = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "JOURNAL_STREAM", "STATE_DIRECTORY")
        self.env = {name: value for name, value in os.environ.items() if name not in inherited}
        self.env |= {"RGBS_SOCKET": str(self.socket), "NO_COLOR": "1"}
        command = [*prefix, os.environ["RGBS_BIN"], "daemon", "--rig", str(folder / "rig.toml")]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, env=self.env | variables, stderr=stderr or log)

    def status(self) -> Any:
        return self.call("status")

    def processor_seconds(self) -> float:
        """Of all its threads, those that have ended too."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def wait_until(self, holds: Callable[[Any], Any], what: str) -> Any:
        """The first status for which it holds."""

        def look() -> Any:
            if self.process.poll() is not None:
                raise ChildProcessError(f"the daemon exited with {self.process.returncode}: {self.log.read_text()}")
            try:
                status = self.status()
            except (FileNotFoundError, ConnectionRefusedError):
                return None
            return status if holds(status) else None

        return wait_for(look, what)

    def wait_until_up(self) -> Any:
        return self.wait_until(lambda status: status["state"] != "offline", "every device to send data")

    def wait_ticks(self, count: int) -> Any:
        """Lets time pass as the daemon sees it."""
        end = self.status()["counts"]["ticks"] + count
        return self.wait_until(lambda status: status["counts"]["ticks"] >= end, f"{count} ticks")

    def load_task(self) -> None:
        """A busy host can make the task look too slow at start-up."""
        if not self.wait_until_up()["task"]:
            retry(lambda: self.call("task_switch", name=TASK))

    def enable(self) -> None:
        """Brings it to `ready` with a task, whatever a busy host has done to it."""
        self.load_task()
        retry(lambda: (self.call("clear"), self.call("enable")))

    def run(self, *words: str) -> subprocess.CompletedProcess[str]:
        """`rgbs WORDS`, as an operator would type it."""
        command = [os.environ["RGBS_BIN"], *words]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=PATIENCE_S)


@contextmanager
def station(seed: int = 0) -> Iterator[Sim]:
    """A simulated rig in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="rgbs-") as folder, closing(Sim(Path(folder), seed)) as sim:
        yield sim


def begin_episode(sim: Sim, daemon: Daemon, seed: int, **options: Any) -> None:
    """Empties the hand, goes home, puts the cube where `seed` has it, and starts."""
    daemon.enable()
    if daemon.call("stop")["holding"]:
        daemon.call("release")
    daemon.call("home")
    sim.call("reset", seed=seed)
    daemon.call("start", seed=seed, **options)


def follow(sim: Sim, daemon: Daemon, done: Callable[[Any], Any], period: float = 0.02) -> Any:
    """The simulator's truth once `done` holds for it, or None if the run ends first."""
    while daemon.status()["state"] in ("running", "paused"):
        if done(truth := sim.truth()):
            return truth
        time.sleep(period)
    return None


def episode(sim: Sim, daemon: Daemon, seed: int) -> tuple[bool, str | None]:
    """Whether it succeeded, and the fault or refusal that it met."""
    try:
        begin_episode(sim, daemon, seed)
    except Refused as refusal:
        return False, str(refusal)
    success = follow(sim, daemon, lambda truth: truth["success"], period=0.1) is not None
    status = daemon.call("stop")
    return success, status["cause"]["what"] if status["state"] == "faulted" else None


def lift(sim: Sim, daemon: Daemon) -> None:
    """Returns while the cube is on its way up. The policy misses now and then, so it may take a few episodes."""
    for seed in range(8):
        begin_episode(sim, daemon, seed)
        if follow(sim, daemon, is_lifted, period=0.005):
            return
    raise RuntimeError("the policy never lifted the cube")


def come_to_rest(sim: Sim) -> Any:
    def rested() -> Any:
        before = sim.truth()
        time.sleep(0.2)
        after = sim.truth()
        return after if furthest(before["joints"], after["joints"]) < 0.0005 else None

    return wait_for(rested, "the robot to rest", period=0)


def is_lifted(truth: Any) -> bool:
    return bool(truth["cube"][2] > CUBE_ON_TABLE_M + 0.02)


def furthest(a: Sequence[float], b: Sequence[float]) -> float:
    return max(abs(x - y) for x, y in zip(a, b, strict=True))


def edit(path: Path, old: str, new: str) -> None:
    text = path.read_text()
    if old not in text:
        raise ValueError(f"{path} does not hold {old!r}")
    path.write_text(text.replace(old, new))
