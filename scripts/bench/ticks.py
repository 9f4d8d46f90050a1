"""Compares the daemon's tick lateness with that of bare FIFO threads, while inference saturates every core.

The bare threads are cyclictest's (Debian's rt-tests), one on each core, at the control thread's priority and period.
Both need real-time priority. It exits with 1 if the daemon's p99 is over twice theirs, or if it alone skipped a tick.
"""

import argparse
import itertools
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event

from station import TICK_S, Daemon, edit, episode, station

TICK_US = round(TICK_S * 1e6)
# Skips this close together in time had one cause. The daemon is asked every 50 ms, and may be slow to answer.
TOGETHER_S = 0.25


def bare_samples(log: str, began: float) -> list[tuple[float, int]]:
    """Each wake-up's time and its lateness in microseconds, from lines of `thread: cycle: lateness`."""
    samples, periods = [], Counter[str]()
    for thread, lateness in re.findall(r"^ *(\d+): *\d+: *(\d+)$", log, re.MULTILINE):
        periods[thread] += 1 + int(lateness) // TICK_US
        samples.append((began + periods[thread] * TICK_S, int(lateness)))
    return samples


def watch_skips(daemon: Daemon, ended: Event) -> list[float]:
    """When each skipped tick was noticed."""
    skips: list[float] = []
    while not ended.wait(0.05):
        skips += [time.monotonic()] * (daemon.status()["counts"]["skipped_ticks"] - len(skips))
    return skips


def jiffies() -> tuple[int, int]:
    """The machine's idle time, and all of its time."""
    spent = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return spent[3] + spent[4], sum(spent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60.0)
    parser.add_argument("--steps", type=int, default=100, help="denoising steps; fewer if the task is refused")
    args = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))

    with station() as sim, ExitStack() as stack:

        def start(*command: str, stdout: int | None = None) -> subprocess.Popen[bytes]:
            process = stack.enter_context(subprocess.Popen(command, stdout=stdout))
            stack.callback(process.kill)
            return process

        edit(sim.task_file, "steps = 10", f"steps = {args.steps}")
        # The daemon's figures cover its whole life, so these threads start first.
        log, began = sim.folder / "cyclictest.log", time.monotonic()
        options = f"--threads={len(cores)} --affinity={','.join(map(str, cores))} --interval={TICK_US} --distance=0"
        options += " --priority=49 --default-system --quiet --verbose"
        bare = start("cyclictest", *options.split(), stdout=stack.enter_context(log.open("wb")).fileno())
        daemon = stack.enter_context(closing(Daemon(sim.folder)))
        if not daemon.wait_until_up()["real_time"]:
            sys.exit("this needs real-time priority; raise `ulimit -r` to 49")
        ended = Event()
        watcher = stack.enter_context(ThreadPoolExecutor()).submit(watch_skips, daemon, ended)
        stack.callback(ended.set)
        daemon.enable()
        # They take what inference leaves, between plans and on the way home.
        for _ in cores:
            start("nice", "-n", "19", sys.executable, "-c", "while True: pass")

        before, end = jiffies(), time.monotonic() + args.seconds
        seeds = itertools.takewhile(lambda _: time.monotonic() < end, itertools.count())
        episodes = [episode(sim, daemon, seed) for seed in seeds]
        idle, spent = (after - earlier for after, earlier in zip(jiffies(), before, strict=True))
        ended.set()
        skips, status = watcher.result(), daemon.status()
        bare.send_signal(signal.SIGINT)
        bare.wait()
        samples = bare_samples(log.read_text(), began)

    stages = {stage["stage"]: stage for stage in status["stages"]}
    ours, plans = stages["lateness"], stages["plan"]
    bare_ms = [lateness / 1e3 for _, lateness in samples]
    percentiles = statistics.quantiles(bare_ms, n=100)
    # A stall of one period makes a thread skip or not, depending on where in its period it falls.
    stalls = [at for at, lateness in samples if lateness >= TICK_US // 4]
    shared = sum(any(abs(skip - stall) < TOGETHER_S for stall in stalls) for skip in skips)
    bare_skips = sum(lateness // TICK_US for _, lateness in samples) / len(cores)
    ratio = ours["p99_ms"] / percentiles[98]

    print("| Thread | Ticks | p50 ms | p99 ms | Max ms | Skipped |\n|---|---|---|---|---|---|")
    row = "| {} | {} | {:.3f} | {:.3f} | {:.3f} | {:g} |"
    print(row.format("rgbs control", ours["count"], ours["p50_ms"], ours["p99_ms"], ours["max_ms"], len(skips)))
    print(row.format("bare, per core", len(samples) // len(cores), *percentiles[49::49], max(bare_ms), bare_skips))
    print(f"\nThe daemon's p99 is {ratio:.2f} times the bare threads'.")
    print(f"Of its {len(skips)} skipped ticks, {shared} came when a bare thread was held up too.")
    print(f"{len(cores)} cores were {1 - idle / spent:.1%} busy; {plans['count']} plans of {plans['p50_ms']:.0f} ms.")
    print(f"{sum(success for success, _ in episodes)} of {len(episodes)} episodes succeeded.", end=" ")
    print(f"Pauses: {status['counts']['pauses']}. Faults: {[problem for _, problem in episodes if problem] or 0}.")
    sys.exit(ratio > 2 or shared < len(skips))


if __name__ == "__main__":
    main()
