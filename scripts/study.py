#!/usr/bin/env python3
"""The paper's simulated study: records demonstrations, trains each policy, runs the trials and prints the tables.

Run it again to resume: each finished stage is kept in the work folder. RGBS_BIN names an `rgbs` that is
already built. Options that this script does not know go to `lerobot-train`, for every policy.
"""

import argparse
import csv
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from training import ROOT, Settings, demonstrations, paper_recipe, recipe, rgbs, run_script, train

type Row = dict[str, str]

# Nothing was trained or chosen on these starts.
FIRST_TRIAL_SEED = 50_000
# Twice what a demonstration takes. Failures last this long, so it sets what the trials cost.
TIME_LIMIT_S = 10.0
CONDITIONS = ("clear", "fixed-mask")


class Method(NamedTuple):
    head: str
    fusion: str
    # The paper's success rates in percent, clear and occluded, by the offset of S in pixels.
    paper: dict[int, tuple[float, float] | None]

    @property
    def name(self) -> str:
        return f"{self.head}-{self.fusion}"


# RGB-S comes first, so the others are compared with it. docs/study.md names the source of the paper's figures.
STUDY = {
    "pick-and-place": [
        Method("diffusion", "rgbs", {0: (78.5, 39.7), 25: (66.9, 32.2), 50: (70.2, 24.0), 100: (62.0, 9.9)}),
        Method("diffusion", "vision_only", {0: (71.9, 7.4)}),
        Method("diffusion", "concat", {0: (72.7, 14.9)}),
        Method("diffusion", "cross_attention", {0: (42.1, 34.7)}),
        Method("diffusion", "binary", {0: (65.3, 27.3)}),
        Method("act", "rgbs", {0: None}),
        Method("mlp", "rgbs", {0: None}),
    ],
    "cube-push": [
        Method("diffusion", "rgbs", {0: (90.0, 43.3)}),
        Method("diffusion", "vision_only", {0: (96.7, 25.0)}),
    ],
    "rotate-cross": [
        Method("diffusion", "rgbs", {0: (88.0, 50.0)}),
        Method("diffusion", "vision_only", {0: (78.0, 26.0)}),
    ],
}


def conditions(offset: int) -> tuple[str, str]:
    return (f"offset-{offset}", f"fixed-mask+offset-{offset}") if offset else CONDITIONS


def plan(task: str, methods: list[Method], starts: int) -> str:
    header = {"format": 1, "task": task, "starts": starts, "seed": FIRST_TRIAL_SEED, "time_limit": TIME_LIMIT_S}
    tables: list[dict[str, object]] = [header | {"conditions": CONDITIONS}]
    for method in methods:
        met = [condition for offset in method.paper for condition in conditions(offset)]
        folder = f"{method.name}/checkpoints/last/pretrained_model"
        tables.append({"name": method.name, "folder": folder, "conditions": met})
    # JSON's numbers, strings and lists are also TOML's.
    lines = ["".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items()) for table in tables]
    return "\n[[policy]]\n".join(lines)


def table(results: Path, methods: list[Method]) -> str:
    def rows(name: str, *keys: str) -> dict[tuple[str, ...], Row]:
        with (results / name).open() as file:
            return {tuple(row[key] for key in keys): row for row in csv.DictReader(file)}

    cells = rows("cells.csv", "policy", "condition")
    lines = ["| Head | Fusion | Clear | Occluded | The paper's, % |", "|---|---|---:|---:|---:|"]
    for method in methods:
        for offset, paper in method.paper.items():
            ours = [rate(cells[method.name, condition]) for condition in conditions(offset)]
            fusion = f"`{method.fusion}`" + f", S off by {offset} px" * bool(offset)
            theirs = f"{paper[0]} / {paper[1]}" if paper else ""
            lines.append(f"| `{method.head}` | {fusion} | {' | '.join(ours)} | {theirs} |")
    pairs = rows("pairs.csv", "policy", "condition", "other_policy", "other_condition")
    lines += ["", f"| `{methods[0].name}` less | Clear | Occluded |", "|---|---:|---:|"]
    for other in methods[1:]:
        margins = [margin(pairs[methods[0].name, condition, other.name, condition]) for condition in CONDITIONS]
        lines.append(f"| `{other.name}` | {' | '.join(margins)} |")
    return "\n".join(lines)


def rate(cell: Row) -> str:
    return "{:.0f}% ({:.0f} to {:.0f})".format(*(100 * float(cell[key]) for key in ("rate", "low", "high")))


def margin(pair: Row) -> str:
    return f"{100 * float(pair['difference']):+.0f} points (p = {float(pair['p']):.2g})"


def require_same_budget(work: Path, budget: dict[str, object]) -> None:
    """Finished stages are kept, so other settings on resuming would reach only some of the policies."""
    path = work / "budget.json"
    if not path.exists():
        work.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(budget))
    if (begun := json.loads(path.read_text())) != budget:
        sys.exit(f"error: {work} was begun with {begun}, not {budget}: repeat those options, or name another --work")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--size", choices=["small", "paper"], default="small", help="`paper` needs a GPU (small)")
    parser.add_argument("--work", type=Path, help="work folder (runs/study-SIZE)")
    parser.add_argument("--tasks", nargs="+", choices=STUDY, default=list(STUDY), help="(all)")
    parser.add_argument("--episodes", type=int, default=200, help="demonstrations of each task (200)")
    parser.add_argument("--starts", type=int, default=100, help="trials in each cell (100)")
    parser.add_argument("--jobs", type=int, help="trainings at once (one a core; for `paper`, 1)")
    parser.add_argument("--device", default="cpu", help="for the trials; `cuda` needs an rgbs built with it (cpu)")
    args, options = parser.parse_known_args()
    is_small = args.size == "small"
    work = (args.work or ROOT / f"runs/study-{args.size}").resolve()
    require_same_budget(work, {"size": args.size, "episodes": args.episodes, "options": options})
    jobs = args.jobs or (len(os.sched_getaffinity(0)) if is_small else 1)
    if jobs > 1:
        os.environ.setdefault("OMP_NUM_THREADS", "1")

    def record(task: str) -> Path:
        return demonstrations(work / task, task, args.episodes, 64 if is_small else 224)

    def learn(task: str, method: Method) -> None:
        settings: Settings = (recipe if is_small else paper_recipe)(method.head, method.fusion)
        train(datasets[task], work / task / method.name, settings, options)

    with ThreadPoolExecutor(jobs) as pool:
        datasets = dict(zip(args.tasks, pool.map(record, args.tasks), strict=True))
        list(pool.map(lambda job: learn(*job), [(task, method) for task in args.tasks for method in STUDY[task]]))
    tables = []
    for task in args.tasks:
        path, results = work / task / "plan.toml", work / task / "results"
        path.write_text(plan(task, STUDY[task], args.starts))
        rgbs("eval", "run", path, "--sim", "--out", results, "--device", args.device)
        tables.append(f"### `{task}`\n\n{table(results, STUDY[task])}\n")
    print(*tables, sep="\n")


if __name__ == "__main__":
    run_script(main)
