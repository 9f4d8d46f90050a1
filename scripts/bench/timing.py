"""Times rgbs and its peers on the same seeded weights, taking turns."""

import statistics
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import openvino  # type: ignore[import-untyped]
from harness import PRECISIONS, STEPS, Bench, Figures, Plan, Result, Target, medians, own_table, progress, table
from networks import Network, Networks
from shapes import MODES, OTHER_SHAPES, PARTS, checkpoint

# Long enough for the last engine's threads to stop spinning.
PAUSE_S = 0.3
# A slow engine's turn is cut short after this.
TURN_S = 2.0
# Relative to the largest output. An engine that is further from PyTorch is not running the same network in f32.
AGREEMENT = 1e-3

RGBS = "rgbs"
PYTORCH = f"LeRobot {version('lerobot')}, PyTorch {version('torch')}"
ONNX_RUNTIME = f"ONNX Runtime {version('onnxruntime')}"
OPENVINO = f"OpenVINO {version('openvino')}"


class Entry(NamedTuple):
    engine: str
    plan: Plan


def rival(precision: str) -> Entry:
    """On a CPU without bf16 instructions, OpenVINO takes a request for bf16 and runs f32."""
    has_bf16 = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return Entry(OPENVINO, Plan("f32" if precision == "bf16" and not has_bf16 else precision))


def peer_turn(bench: Bench, source: Networks, entry: Entry, modes: Sequence[str]) -> Callable[[], Figures]:
    """Only a peer's networks are timed: one pass of the encoder, and the U-Net once a step."""
    makers: dict[str, Callable[[str], Network]] = {
        PYTORCH: source.pytorch,
        ONNX_RUNTIME: source.onnx_runtime,
        OPENVINO: lambda part: source.openvino(part, entry.plan.precision),
    }
    networks = {part: makers[entry.engine](part) for part in (*modes, "unet")}
    inputs = {part: source.example(part) for part in PARTS}
    for part, network in networks.items() if entry.plan.precision == "f32" else ():
        expected = source.pytorch(part)(*inputs[part])
        error = np.abs(network(*inputs[part]) - expected).max() / np.abs(expected).max()
        if not error < AGREEMENT:
            raise SystemExit(f"{entry.engine} is {error:.1e} from PyTorch on {part}: delete {source.folder}")

    def chunk_s(mode: str, steps: int) -> float:
        start = time.perf_counter()
        for part in [mode] + ["unet"] * steps:
            networks[part](*inputs[part])
        return time.perf_counter() - start

    def median_ms(mode: str) -> float:
        chunk_s(mode, 2)
        times: list[float] = []
        while len(times) < bench.runs and sum(times) < TURN_S:
            times.append(chunk_s(mode, entry.plan.steps))
        return statistics.median(times) * 1e3

    return lambda: {mode: median_ms(mode) for mode in modes}


def measure(bench: Bench, shape: str, entries: Sequence[Entry], modes: Sequence[str] = MODES) -> dict[Entry, Figures]:
    """Each entry's medians over the rounds."""
    source = Networks(checkpoint(bench.work, shape), bench)
    rounds: dict[Entry, list[Figures]] = {entry: [] for entry in entries}
    peers = {entry: peer_turn(bench, source, entry, modes) for entry in rounds if entry.engine != RGBS}
    for index in range(bench.rounds):
        for entry, turns in rounds.items():
            time.sleep(PAUSE_S)
            turns.append(peers[entry]() if entry in peers else bench.turn(source.folder, entry.plan))
            figures = ", ".join(f"{mode} {turns[-1][mode]:.1f} ms" for mode in modes)
            progress(f"{shape}, round {index + 1} of {bench.rounds}, {entry.engine}, {entry.plan}: {figures}")
    return {entry: medians(turns) for entry, turns in rounds.items()}


def compare(bench: Bench, shapes: Sequence[str], others: Sequence[str]) -> tuple[dict[str, dict[Entry, Figures]], str]:
    """rgbs beside OpenVINO in each precision, and beside the `others` in f32."""
    pairs = []
    for precision in PRECISIONS:
        ours = Entry(RGBS, Plan(precision))
        peers = [*(Entry(other, ours.plan) for other in others if precision == "f32"), rival(precision)]
        pairs += [(entry, ours) for entry in [ours, *peers]]
    found = {shape: measure(bench, shape, [entry for entry, _ in pairs]) for shape in shapes}

    def row(entry: Entry, ours: Entry) -> list[str]:
        times = [(found[shape][entry][mode], found[shape][ours][mode]) for shape in shapes for mode in MODES]
        cells = [f"{ms:.1f}" if entry == ours else f"{ms:.1f} ({ms / our_ms:.2f}x)" for ms, our_ms in times]
        instead = "" if entry.plan == ours.plan else f", which runs {entry.plan.precision}"
        return [ours.plan.precision, entry.engine + instead, *cells]

    head = ["Precision", "Engine", *(f"{shape} {mode}" for shape in shapes for mode in MODES)]
    caption = f"Milliseconds for one chunk of {STEPS} DDIM steps, and in brackets the ratio to rgbs."
    return found, f"{caption}\n\n{table(head, [row(*pair) for pair in pairs], labels=2)}"


def ratio(figures: dict[Entry, Figures], precision: str, mode: str, peer: Entry | None = None) -> float:
    return figures[peer or rival(precision)][mode] / figures[Entry(RGBS, Plan(precision))][mode]


def least_ratio(figures: dict[Entry, Figures]) -> float:
    return min(ratio(figures, precision, mode) for precision in PRECISIONS for mode in MODES)


def main_shape(bench: Bench, shape: str) -> Result:
    found, markdown = compare(bench, [shape], [PYTORCH, ONNX_RUNTIME])
    figures = found[shape]
    onnx = min(ratio(figures, "f32", mode, Entry(ONNX_RUNTIME, Plan("f32"))) for mode in MODES)
    best, bound = {"paper": ("int8", 1.5), "compact": ("bf16", 2)}[shape]
    targets = [
        Target(f"{shape}: against OpenVINO, the least of all precisions, warm and cold", least_ratio(figures), 1),
        Target(f"{shape}: against ONNX Runtime, the lesser of warm and cold", onnx, 1),
        Target(f"{shape}: against OpenVINO, warm in {best}", ratio(figures, best, "warm"), bound),
    ]
    ours = {precision: figures[Entry(RGBS, Plan(precision))] for precision in PRECISIONS}
    for precision, own in ours.items():
        share = 100 * own["plan_gb_per_s"] / own["memory_gb_per_s"]
        if shape == "paper":
            targets.append(Target(f"paper: the U-Net's share of the memory's bandwidth in {precision}", share, 85, "%"))
    extra = max(own["resident_mb"] - own["weights_mb"] for own in ours.values())
    targets.append(Target(f"{shape}: resident memory beyond the weights, the most", extra, 300, " MB", at_most=True))
    return Result(f"{markdown}\n\n{own_table(f'rgbs, {shape}', ours)}", targets)


def other_shapes(bench: Bench) -> Result:
    found, markdown = compare(bench, list(OTHER_SHAPES), [])
    what = "against OpenVINO, the least of all precisions, warm and cold"
    return Result(markdown, [Target(f"{shape}: {what}", least_ratio(found[shape]), 1) for shape in found])


def tuned_plan(bench: Bench, plan: Plan) -> Result:
    ours, quantised, pytorch = Entry(RGBS, plan), rival("int8"), Entry(PYTORCH, Plan("f32"))
    entries = [ours, quantised, Entry(OPENVINO, Plan("int8", plan.sampler, plan.steps)), pytorch]
    times = {entry: figures["warm"] for entry, figures in measure(bench, "paper", entries, ["warm"]).items()}
    rows = [[entry.engine, str(entry.plan), f"{ms:.1f}", f"{ms / times[ours]:.2f}x"] for entry, ms in times.items()]
    targets = [
        Target(f"Tuned plan: against OpenVINO int8 at {STEPS} steps", times[quantised] / times[ours], 2),
        Target("Tuned plan: against LeRobot's PyTorch", times[pytorch] / times[ours], 40),
    ]
    return Result(table(["Engine", "Plan", "paper warm, ms", "Ratio to rgbs"], rows, labels=2), targets)
