"""Kills, suspends and stops the real daemon at random moments of a grasp, restarts it, and watches the simulator.

It exits with 1 if the arm jumped, the cube was dropped, or anything moved after the restart.
"""

import argparse
import random
import signal
import sys
import time
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from threading import Event
from typing import Any

from station import CUBE_ON_TABLE_M, TICK_S, Daemon, Refused, Sim, come_to_rest, edit, follow, furthest, station

SIGNALS = (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM)
# The grasp begins when a finger has closed this far. Squeezing, lifting and carrying take the time that follows.
CLOSING_RAD = 0.2
GRASP_S = 1.5
# Nearer the mark than this the policy puts the cube down, which is no drop.
NEAR_MARK_M = 0.05
# Past the gap at which the daemon halts, with real-time priority and without.
SUSPENSION_S = {True: 0.2, False: 0.7}
# A cube that was this high was held, and one that then sinks this far has slipped.
SLIP_M = 0.01
# At rest: the arm's targets are 32-bit, and a finger's goal is in steps of 1.5 mrad.
STILL_ARM_RAD, STILL_FINGER_RAD = 0.001, 0.01


@dataclass
class Trial:
    was_held: bool
    # The largest step between the arm's targets, as a part of what the speed limit allows in a tick.
    step: float
    slip_m: float
    arm_rad: float
    finger_rad: float

    def failures(self) -> list[str]:
        found = {
            "jump": self.step > 1.001,
            "dropped cube": self.slip_m > SLIP_M,
            "motion after the restart": self.arm_rad > STILL_ARM_RAD or self.finger_rad > STILL_FINGER_RAD,
        }
        return [name for name, happened in found.items() if happened]


@contextmanager
def watching(sim: Sim) -> Iterator[list[Any]]:
    """A list that gains the simulator's truth about once a tick."""
    seen, ended = [sim.truth()], Event()

    def watch() -> None:
        while not ended.wait(TICK_S / 2):
            seen.append(sim.truth())

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        try:
            yield seen
        finally:
            ended.set()
            watcher.result()
            seen.append(sim.truth())


def largest_step(seen: list[Any]) -> float:
    """Counted in targets, not in time, so that a late look at the simulator is no jump."""
    arms = [truth["arm"] for truth in seen if truth["arm"]["target"]]
    pairs = zip(arms, arms[1:], strict=False)
    return max(furthest(a["target"], b["target"]) / max(b["targets"] - a["targets"], 1) for a, b in pairs)


def trial(seed: int, interruption: signal.Signals, moment_s: float) -> Trial | None:
    """None if the run ended before the moment came."""
    with station(seed) as sim, ExitStack() as daemons:
        speed = tomllib.loads((sim.folder / "rig.toml").read_text())["limits"]["arm"]["speed"]
        edit(sim.task_file, "time_limit = 20.0", "time_limit = 8.0")
        daemon = daemons.enter_context(closing(Daemon(sim.folder)))
        daemon.enable()
        open_hand = sim.truth()["joints"][6:]
        try:
            real_time = daemon.call("start", seed=seed)["real_time"]
        except Refused:
            return None
        if not (grasp := follow(sim, daemon, lambda now: furthest(now["joints"][6:], open_hand) > CLOSING_RAD)):
            return None
        due = grasp["arm"]["targets"] + moment_s / TICK_S
        if not follow(sim, daemon, lambda now: now["arm"]["targets"] >= due or now["distance_m"] < NEAR_MARK_M, 0.005):
            return None

        with watching(sim) as seen:
            daemon.process.send_signal(interruption)
            if interruption == signal.SIGSTOP:
                time.sleep(SUSPENSION_S[real_time])
            elif (code := daemon.process.wait()) != (0 if interruption == signal.SIGTERM else -signal.SIGKILL):
                raise ChildProcessError(f"after {interruption.name} the daemon exited with {code}")
            rest, rested_at = come_to_rest(sim), len(seen)
            if interruption == signal.SIGSTOP:
                daemon.process.send_signal(signal.SIGCONT)
                daemon.wait_until(lambda status: status["state"] == "faulted" and not status["busy"], "a halt")
            else:
                daemon = daemons.enter_context(closing(Daemon(sim.folder)))
            daemon.enable()
            daemon.wait_ticks(75)

    heights = [truth["cube"][2] for truth in seen]
    was_held = heights[0] > CUBE_ON_TABLE_M + SLIP_M
    return Trial(
        was_held=was_held,
        step=largest_step(seen) / (speed * TICK_S),
        slip_m=heights[0] - min(heights) if was_held else 0.0,
        arm_rad=max(furthest(rest["joints"][:6], truth["joints"][:6]) for truth in seen[rested_at:]),
        finger_rad=max(furthest(rest["joints"][6:], truth["joints"][6:]) for truth in seen[rested_at:]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first trial, so that one can be run again")
    args = parser.parse_args()

    trials = []
    for seed in range(args.seed, args.seed + args.trials):
        interruption, moment_s = SIGNALS[seed % len(SIGNALS)], random.Random(seed).uniform(0, GRASP_S)
        # The policy misses now and then, and there is no grasp to interrupt.
        attempts = (trial(seed + 1000 * attempt, interruption, moment_s) for attempt in range(5))
        result = next(filter(None, attempts), None) or sys.exit(f"seed {seed}: the run never got as far as the moment")
        trials.append(result)
        print(
            f"seed {seed:3}  {interruption.name} at {moment_s:.2f} s  {'held' if result.was_held else '    '}  "
            f"step {result.step:.2f}  slip {result.slip_m * 1e3:4.1f} mm  arm {result.arm_rad * 1e3:.2f} mrad  "
            f"fingers {result.finger_rad * 1e3:4.1f} mrad  {', '.join(result.failures()) or 'ok'}",
            flush=True,
        )
    failed = sum(bool(result.failures()) for result in trials)
    print(
        f"{failed} of {len(trials)} trials failed; the cube was in the air in {sum(t.was_held for t in trials)}. "
        f"At worst: a step of {max(t.step for t in trials):.2f} of the limit, "
        f"a slip of {max(t.slip_m for t in trials) * 1e3:.1f} mm, and after the restart "
        f"{max(t.arm_rad for t in trials) * 1e3:.2f} mrad at the arm and "
        f"{max(t.finger_rad for t in trials) * 1e3:.1f} mrad at a finger."
    )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
