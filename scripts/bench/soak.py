"""Runs episodes back to back through the real daemon, and reports memory, pauses, faults and successes.

It exits with 1 if anything paused or faulted, or if memory grew once it had settled, which takes six minutes.
"""

import argparse
import itertools
import sys
import time
from contextlib import closing

from station import Daemon, episode, station

# The daemon holds its last 31 s for fault recordings. An unbroken run fills that further than any episodes can.
FILLING_S = 35.0
# As that buffer turns over, the allocator's arenas grow ever more slowly. Growth is measured from here on.
SETTLING_MINUTES = 6.0
MAX_GROWTH_MIB = 2.0
# A rig that is refused this often in a row needs an operator.
MAX_PROBLEMS_IN_A_ROW = 10


def resident_mib(daemon: Daemon) -> float:
    return daemon.resident_bytes() / 2**20


def fill_fault_buffer(daemon: Daemon) -> None:
    """In shadow, so nothing moves. Each run ends at the task's time limit."""
    end = time.monotonic() + FILLING_S
    while time.monotonic() < end:
        if daemon.status()["state"] == "ready":
            daemon.call("start", shadow=True)
        time.sleep(0.1)
    daemon.call("stop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30.0)
    parser.add_argument("--seed", type=int, default=0, help="of the first episode")
    args = parser.parse_args()

    memory: list[float] = []
    settled = None
    successes = faults = pauses = in_a_row = reported = 0
    with station() as sim, closing(Daemon(sim.folder)) as daemon:
        daemon.enable()
        fill_fault_buffer(daemon)
        began = time.monotonic()
        print("minutes  resident MiB  episodes  successes  pauses  faults  skipped ticks", flush=True)
        for seed in itertools.count(args.seed):
            success, problem = episode(sim, daemon, seed)
            status, minutes = daemon.status(), (time.monotonic() - began) / 60
            counts = status["counts"]
            memory.append(resident_mib(daemon))
            if settled is None and minutes >= SETTLING_MINUTES:
                settled = memory[-1]
            if problem:
                print(f"{minutes:7.1f}  seed {seed}: {problem}", flush=True)
            elif counts["pauses"] > pauses:
                cause = status["cause"]["what"] if status["cause"] else "on the way home"
                print(f"{minutes:7.1f}  seed {seed} paused: {cause}", flush=True)
            successes, faults, pauses = successes + success, faults + bool(problem), counts["pauses"]
            in_a_row = in_a_row + 1 if problem else 0
            is_over = minutes >= args.minutes or in_a_row == MAX_PROBLEMS_IN_A_ROW
            if is_over or minutes >= reported:
                reported = int(minutes) + 1
                print(
                    f"{minutes:7.1f} {memory[-1]:13.1f} {len(memory):9} {successes:10} {pauses:7} {faults:7} "
                    f"{counts['skipped_ticks']:14}",
                    flush=True,
                )
            if is_over:
                break

    start = f"{settled:.1f} MiB once settled" if settled else "too short a run to settle"
    print(f"success:  {successes} of {len(memory)} episodes ({successes / len(memory):.0%}) in {minutes:.1f} minutes")
    print(f"memory:   {start}, {memory[-1]:.1f} MiB at the end, {max(memory):.1f} at most")
    print(f"trouble:  {pauses} pauses, {faults} faults; {counts['skipped_ticks']} of {counts['ticks']} ticks skipped")
    print(f"priority: {'real-time' if status['real_time'] else 'ordinary, so deadlines were wider'}")
    sys.exit(bool(pauses or faults or (settled and memory[-1] - settled > MAX_GROWTH_MIB)))


if __name__ == "__main__":
    main()
