"""What the live page costs the daemon: with no viewer, one, eight, and one that has stopped reading.

The policy runs in shadow, so every case has the same scene. Each has a daemon of its own, whose figures cover its life.
"""

import argparse
import os
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from station import Daemon, Sim, edit, station
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

CASES = {"None": 0, "One": 1, "Eight": 8, "One, stalled": 1}


def processor_seconds(pid: int) -> tuple[float, float]:
    """Of all its threads, and of the one that serves the page."""
    total = page = 0.0
    for task in Path(f"/proc/{pid}/task").iterdir():
        # The threads that answer commands come and go.
        with suppress(OSError):
            seconds = int((task / "schedstat").read_text().split()[0]) / 1e9
            total += seconds
            page += seconds if (task / "comm").read_text() == "web\n" else 0.0
    return total, page


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure(sim: Sim, case: str, seconds: float) -> str:
    with closing(Daemon(sim.folder)) as daemon, ExitStack() as stack:
        daemon.enable()
        url = daemon.call("start", shadow=True)["view"].replace("http", "ws") + "live"
        # The stalled viewer goes on asking, and its queue of one soon stops it reading from its socket.
        viewers = [
            stack.enter_context(connect(url, max_queue=1, close_timeout=0, proxy=None)) for _ in range(CASES[case])
        ]
        sizes: list[int] = []
        pid, began = daemon.process.pid, time.monotonic()
        before = processor_seconds(pid)
        while (elapsed := time.monotonic() - began) < seconds:
            with suppress(ConnectionClosed):
                for viewer in viewers:
                    viewer.send("next")
            if case in ("One", "Eight"):
                sizes += [len(viewer.recv()) for viewer in viewers]
            else:
                time.sleep(0.25)
        total, page = (
            (after - earlier) / elapsed for after, earlier in zip(processor_seconds(pid), before, strict=True)
        )
        status, memory = daemon.status(), resident_mb(pid)
    if status["state"] == "faulted":
        return f"| {case} | The run faulted, so free the machine: {status['cause']['what']} |"
    late = next(stage for stage in status["stages"] if stage["stage"] == "lateness")
    each = elapsed * max(CASES[case], 1)
    return (
        f"| {case} | {len(sizes) / each:.1f} | {sum(sizes) / each / 1e6:.2f} | {page:.1%} | {total:.1%} | {memory:.0f} "
        f"| {late['p99_ms']:.2f} | {status['counts']['skipped_ticks']} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20.0)
    args = parser.parse_args()
    print("| Viewers | Pictures/s each | MB/s each | Page's thread | Whole daemon | Resident MB ", end="")
    print("| Tick lateness p99 ms | Skipped ticks |\n" + "|---" * 8 + "|")
    with station() as sim:
        edit(sim.folder / "rig.toml", "width = 320\nheight = 240", "width = 640\nheight = 480")
        edit(sim.task_file, "time_limit = 20.0", "time_limit = 3600.0")
        for case in CASES:
            print(measure(sim, case, args.seconds), flush=True)


if __name__ == "__main__":
    main()
