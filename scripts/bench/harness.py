"""What the parts of peers.py share: the settings, the binary, and the form of a result."""

import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PRECISIONS = ("f32", "bf16", "int8")
STEPS = 10

type Figures = dict[str, float]


class Plan(NamedTuple):
    precision: str
    sampler: str = "ddim"
    steps: int = STEPS
    deep_every: int = 1

    def __str__(self) -> str:
        deep = f", deep every {self.deep_every}" * (self.deep_every > 1)
        return f"{self.precision}, {self.steps} {self.sampler} step{'s' * (self.steps > 1)}{deep}"

    def options(self) -> list[str]:
        return [f"--{key.replace('_', '-')}={value}" for key, value in self._asdict().items()]


class Target(NamedTuple):
    what: str
    found: float
    bound: float
    unit: str = "x"
    at_most: bool = False

    def row(self) -> list[str]:
        met = self.found <= self.bound if self.at_most else self.found >= self.bound
        goal = f"{'at most' if self.at_most else 'at least'} {self.bound:g}{self.unit}"
        found = f"{self.found:.{2 if self.unit == 'x' else 0}f}{self.unit}"
        return [self.what, goal, found, "met" if met else "**missed**"]


class Result(NamedTuple):
    markdown: str
    targets: list[Target]


@dataclass(frozen=True)
class Bench:
    binary: str
    work: Path
    threads: int
    rounds: int
    runs: int
    episodes: int
    avx2: bool

    def rgbs(self, *words: object) -> Any:
        done = subprocess.run([self.binary, *map(str, words), "--json"], capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"rgbs {' '.join(map(str, words))} failed:\n{done.stderr}")
        return json.loads(done.stdout)

    def policy(self, command: str, folder: Path, plan: Plan, *words: object) -> Any:
        held = ["--instruction-set=avx2"] if self.avx2 else []
        return self.rgbs("policy", command, folder, *plan.options(), "--threads", self.threads, *held, *words)

    def turn(self, folder: Path, plan: Plan) -> Figures:
        report = self.policy("bench", folder, plan, "--runs", self.runs)
        figures = {key: value for key, value in report.items() if isinstance(value, float)}
        return figures | {part: report[f"{part}_ms"]["p50"] for part in ("warm", "cold", "encode", "plan")}


def medians(turns: Sequence[Figures]) -> Figures:
    return {key: statistics.median(turn[key] for turn in turns) for key in turns[0]}


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def table(head: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are text, and the rest figures."""
    rule = ["---"] * labels + ["---:"] * (len(head) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])


def own_table(title: str, turns: dict[str, Figures]) -> str:
    """What only rgbs reports."""
    keys = {"Encode ms": "encode", "Plan ms": "plan", "Load ms": "load_ms", "Weights MB": "weights_mb"}
    keys |= {"Resident MB": "resident_mb", "Plan GB/s": "plan_gb_per_s", "Memory GB/s": "memory_gb_per_s"}

    def cell(value: float) -> str:
        return f"{value:.{(value < 100) + (value < 10)}f}"

    return table([title, *keys], [[label, *(cell(own[key]) for key in keys.values())] for label, own in turns.items()])


def write_rig(folder: Path) -> Path:
    """The simulated rig's files, without a policy."""
    shutil.copytree(ROOT / "crates/rgbs/src/builtin", folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "calibration", folder / "calibration", dirs_exist_ok=True)
    return folder / "rig.toml"
