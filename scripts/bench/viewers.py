"""What the live page costs the daemon: with no viewer, one, eight, and one that has stopped reading.

The policy runs in shadow, so every case has the same scene. A host that stalls makes any thread skip ticks, so
those of a second daemon, which nobody watches, are counted over the same seconds.
"""

import argparse
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from station import Daemon, Sim, edit, station
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

CASES = {"None": 0, "One": 1, "Eight": 8, "One, stalled": 1}


def processor_seconds(daemon: Daemon) -> tuple[float, float]:
    """Of all its threads, and of the one that serves the page."""
    page = 0.0
    for task in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        # The threads that answer commands come and go.
        with suppress(OSError):
            if (task / "comm").read_text() == "web\n":
                page += int((task / "schedstat").read_text().split()[0]) / 1e9
    return daemon.processor_seconds(), page


def skipped(*daemons: Daemon) -> list[int]:
    return [daemon.status()["counts"]["skipped_ticks"] for daemon in daemons]


def measure(sim: Sim, unwatched: Daemon, case: str, seconds: float) -> str:
    with closing(Daemon(sim.folder)) as daemon, ExitStack() as stack:
        daemon.enable()
        daemon.call("start", shadow=True)
        url = daemon.status()["view"].replace("http", "ws") + "live"
        # The stalled viewer goes on asking, and its queue of one soon stops it reading from its socket.
        viewers = [
            stack.enter_context(connect(url, max_queue=1, close_timeout=0, proxy=None)) for _ in range(CASES[case])
        ]
        sizes: list[int] = []
        began = time.monotonic()
        before, skipped_before = processor_seconds(daemon), skipped(daemon, unwatched)
        while (elapsed := time.monotonic() - began) < seconds:
            with suppress(ConnectionClosed):
                for viewer in viewers:
                    viewer.send("next")
            if case in ("One", "Eight"):
                sizes += [len(viewer.recv()) for viewer in viewers]
            else:
                time.sleep(0.25)
        total, page = (
            (after - earlier) / elapsed for after, earlier in zip(processor_seconds(daemon), before, strict=True)
        )
        ours, theirs = (now - then for now, then in zip(skipped(daemon, unwatched), skipped_before, strict=True))
        status, memory = daemon.status(), daemon.resident_bytes() / 1e6
    if status["state"] == "faulted":
        return f"| {case} | The run faulted, so free the machine: {status['cause']['what']} |"
    each = elapsed * max(CASES[case], 1)
    return (
        f"| {case} | {len(sizes) / each:.1f} | {sum(sizes) / each / 1e6:.2f} | {page:.1%} | {total:.1%} | {memory:.0f} "
        f"| {ours} | {theirs} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20.0)
    args = parser.parse_args()
    print("| Viewers | Pictures/s each | MB/s each | Page's thread | Whole daemon | Resident MB ", end="")
    print("| Skipped ticks | By an unwatched daemon |\n" + "|---" * 8 + "|")
    with station() as sim, station() as second, closing(Daemon(second.folder)) as unwatched:
        unwatched.wait_until_up()
        edit(sim.folder / "rig.toml", "width = 320\nheight = 240", "width = 640\nheight = 480")
        edit(sim.task_file, "time_limit = 20.0", "time_limit = 3600.0")
        for case in CASES:
            print(measure(sim, unwatched, case, args.seconds), flush=True)


if __name__ == "__main__":
    main()
