"""Measures rgbs beside LeRobot's PyTorch, ONNX Runtime, OpenVINO and NumPy, and prints the tables of docs/speed.md."""

import argparse
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import accuracy
import openvino  # type: ignore[import-untyped]
import timing
import torch
from act import act
from harness import Bench, Result, progress, table
from touch import touch

PARTS: dict[str, tuple[str, Callable[[Bench], Result]]] = {
    "paper": ("The paper's shape", lambda bench: timing.main_shape(bench, "paper")),
    "compact": ("The compact shape", lambda bench: timing.main_shape(bench, "compact")),
    "others": ("Shapes that nothing was tuned on", timing.other_shapes),
    "act": ("ACT at LeRobot's default size", act),
    "tuned": ("The tuned plan", lambda bench: timing.tuned_plan(bench, accuracy.tuned(bench, accuracy.WIDE))),
    "errors": ("Errors on trained weights", accuracy.errors),
    "loop": ("Closed loop", accuracy.closed_loop),
    "touch": ("Before the network", touch),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--rgbs", default=os.environ.get("RGBS_BIN", "target/release/rgbs"), help="the binary")
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache/rgbs/bench", help="keeps 7 GB of models")
    parser.add_argument("--parts", "--shapes", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every engine")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each engine")
    parser.add_argument("--runs", type=int, default=5, help="timed chunks in a turn, warm and cold each")
    parser.add_argument("--episodes", type=int, default=100, help="for each plan in closed loop")
    parser.add_argument("--avx2", action="store_true", help="time rgbs and OpenVINO with nothing wider than AVX2")
    args = parser.parse_args()
    if min(args.threads, args.rounds, args.runs, args.episodes) < 1:
        parser.error("--threads, --rounds, --runs and --episodes must be at least 1")
    if not shutil.which(args.rgbs):
        parser.error(f"{args.rgbs} is not a program: run `cargo build --release`, or pass --rgbs")
    if args.avx2:
        # oneDNN reads this when it first makes a kernel. ONNX Runtime has no such setting, and keeps its advantage.
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    torch.set_num_threads(args.threads)
    bench = Bench(args.rgbs, args.work, args.threads, args.rounds, args.runs, args.episodes, args.avx2)

    cpu = openvino.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    print(f"Measured on {cpu} with {args.threads} threads{', held to AVX2' * args.avx2}.")
    targets = []
    for title, measure in (PARTS[part] for part in args.parts):
        start = time.monotonic()
        result = measure(bench)
        progress(f"{title}: done in {time.monotonic() - start:.0f} s")
        print(f"\n### {title}\n\n{result.markdown}", flush=True)
        targets += [target.row() for target in result.targets]
    print(f"\n### Targets\n\n{table(['Figure', 'Target', 'Measured', 'Verdict'], targets)}")


if __name__ == "__main__":
    main()
