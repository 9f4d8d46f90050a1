"""Times `rgbs policy bench` beside LeRobot's PyTorch, ONNX Runtime and OpenVINO, and prints a Markdown table.

All run the same weights in f32 with the same threads, and take turns. docs/speed.md has the method.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import openvino  # type: ignore[import-untyped]
import torch
from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy
from numpy.typing import NDArray

sys.path.append(str(Path(__file__).resolve().parents[1] / "fixtures"))
from random_policy import RandomPolicy, configure

SHAPES: dict[str, dict[str, Any]] = {
    "paper": dict(size=(224, 224), n_obs_steps=5, horizon=24, n_action_steps=16, down_dims=(512, 1024, 2048)),
    "compact": dict(size=(128, 128), n_obs_steps=2, horizon=16, n_action_steps=8, down_dims=(128, 256, 512)),
}
STEPS = 10
MODES = ("warm", "cold")
WARM_UP_RUNS = 2
# Long enough for the last engine's threads to stop spinning.
PAUSE_S = 0.5
# Relative to the largest output. An engine that is further from PyTorch is not running the same network in f32.
AGREEMENT = 1e-3

type Array = NDArray[Any]
type Network = Callable[..., Array]
type Turn = Callable[[int], dict[str, float]]


def load(folder: Path) -> Any:
    return DiffusionPolicy.from_pretrained(folder).diffusion.eval()


def examples(model: Any) -> dict[str, tuple[Array, ...]]:
    """The inputs of the encoder for the newest frames and for the whole history, and of one U-Net step."""
    config, random = model.config, np.random.default_rng(0)
    images = [feature.shape for feature in config.image_features.values()]
    condition = config.n_obs_steps * (config.robot_state_feature.shape[0] + len(images) * model.rgb_encoder.feature_dim)

    def normal(shape: tuple[int, ...]) -> Array:
        return random.standard_normal(shape, dtype=np.float32)

    return {
        "warm": (normal((len(images), *images[0])),),
        "cold": (normal((len(images) * config.n_obs_steps, *images[0])),),
        "unet": (normal((1, config.horizon, *config.action_feature.shape)), np.array([50]), normal((1, condition))),
    }


def module(model: Any, part: str) -> Any:
    return model.unet if part == "unet" else model.rgb_encoder


def prepare(shape: str, work: Path) -> Path:
    """The checkpoint and its ONNX files, which are made once."""
    folder, draft = work / shape, work / f"{shape}.draft"
    if not folder.exists():
        print(f"{shape}: exporting to {folder}", file=sys.stderr)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        checkpoint = RandomPolicy(configure(use_separate_rgb_encoder_per_camera=False, **SHAPES[shape]))
        checkpoint.save(draft)
        for part, inputs in examples(checkpoint.policy.diffusion).items():
            network, tensors = module(checkpoint.policy.diffusion, part), tuple(map(torch.from_numpy, inputs))
            torch.onnx.export(network, tensors, draft / f"{part}.onnx", dynamo=True, verbose=False)
        draft.rename(folder)
    return folder


def pytorch_network(model: Any, part: str) -> Network:
    @torch.inference_mode()
    def run(*inputs: Array) -> Array:
        return np.asarray(module(model, part)(*map(torch.from_numpy, inputs)))

    return run


def onnx_runtime_network(path: Path, threads: int) -> Network:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Each session has its own threads, and the encoder's would otherwise spin on while the U-Net runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]
    return lambda *inputs: np.asarray(session.run(None, dict(zip(names, inputs, strict=True)))[0])


def openvino_network(path: Path, threads: int) -> Network:
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda *inputs: np.asarray(request.infer(inputs, share_inputs=True, share_outputs=True)[0])


@dataclass
class Peer:
    """Only its networks are timed: one pass of the encoder, and the U-Net once a step."""

    networks: dict[str, Network]
    inputs: dict[str, tuple[Array, ...]]

    def chunk_ms(self, mode: str) -> float:
        start = time.perf_counter()
        for part in [mode] + ["unet"] * STEPS:
            self.networks[part](*self.inputs[part])
        return (time.perf_counter() - start) * 1e3

    def turn(self, runs: int) -> dict[str, float]:
        times = {mode: [self.chunk_ms(mode) for _ in range(WARM_UP_RUNS + runs)] for mode in MODES}
        return {mode: statistics.median(times[mode][WARM_UP_RUNS:]) for mode in MODES}


def rgbs_turn(binary: str, folder: Path, threads: int, runs: int) -> dict[str, float]:
    options = f"--json --sampler ddim --steps {STEPS} --precision f32 --threads {threads} --runs {runs}"
    report = json.loads(subprocess.check_output([binary, "policy", "bench", folder, *options.split()]))
    return {mode: report[f"{mode}_ms"]["p50"] for mode in MODES}


def engines(binary: str, folder: Path, threads: int) -> dict[str, Turn]:
    model = load(folder)
    inputs = examples(model)
    makers: dict[str, Callable[[str], Network]] = {
        f"LeRobot {version('lerobot')}, PyTorch {version('torch')}": partial(pytorch_network, model),
        f"ONNX Runtime {version('onnxruntime')}": lambda part: onnx_runtime_network(folder / f"{part}.onnx", threads),
        f"OpenVINO {version('openvino')}": lambda part: openvino_network(folder / f"{part}.onnx", threads),
    }
    expected = {part: pytorch_network(model, part)(*inputs[part]) for part in inputs}
    turns: dict[str, Turn] = {"rgbs": partial(rgbs_turn, binary, folder, threads)}
    for name, make in makers.items():
        networks = {part: make(part) for part in inputs}
        for part, network in networks.items():
            error = np.abs(network(*inputs[part]) - expected[part]).max() / np.abs(expected[part]).max()
            if not error < AGREEMENT:
                raise SystemExit(f"{name} is {error:.1e} from PyTorch on {folder / part}.onnx: delete {folder}")
        turns[name] = Peer(networks, inputs).turn
    return turns


def measure(shape: str, turns: dict[str, Turn], rounds: int, runs: int) -> dict[str, dict[str, float]]:
    """For each column, each engine's median over the rounds."""
    results: dict[str, list[dict[str, float]]] = {name: [] for name in turns}
    for index in range(rounds):
        for name, turn in turns.items():
            time.sleep(PAUSE_S)
            results[name].append(turn(runs))
            figures = ", ".join(f"{mode} {ms:.1f} ms" for mode, ms in results[name][-1].items())
            print(f"{shape}, round {index + 1} of {rounds}, {name}: {figures}", file=sys.stderr)
    return {
        f"{shape} {mode}": {name: statistics.median(result[mode] for result in results[name]) for name in turns}
        for mode in MODES
    }


def table(columns: dict[str, dict[str, float]]) -> str:
    lines = [["Engine", *columns], ["---"] + ["---:"] * len(columns)]
    for name in next(iter(columns.values())):
        ratio = "" if name == "rgbs" else " ({:.2f}x)"
        lines.append([name, *(f"{ms[name]:.1f}" + ratio.format(ms[name] / ms["rgbs"]) for ms in columns.values())])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--rgbs", default=os.environ.get("RGBS_BIN", "target/release/rgbs"), help="the binary")
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache/rgbs/bench", help="keeps 2.5 GB of models")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="what to time")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every engine")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each engine")
    parser.add_argument("--runs", type=int, default=5, help="timed chunks in a turn, warm and cold each")
    parser.add_argument("--export-only", action="store_true", help="make the models, and time nothing")
    args = parser.parse_args()
    if min(args.threads, args.rounds, args.runs) < 1:
        parser.error("--threads, --rounds and --runs must be at least 1")
    if not (args.export_only or shutil.which(args.rgbs)):
        parser.error(f"{args.rgbs} is not a program: run `cargo build --release`, or pass --rgbs")
    torch.set_num_threads(args.threads)
    folders = {shape: prepare(shape, args.work) for shape in args.shapes}
    if args.export_only:
        return
    columns: dict[str, dict[str, float]] = {}
    for shape, folder in folders.items():
        columns |= measure(shape, engines(args.rgbs, folder, args.threads), args.rounds, args.runs)
    print(f"Milliseconds for one chunk: f32, {STEPS} DDIM steps, {args.threads} threads,", end=" ")
    print(f"{openvino.Core().get_property('CPU', 'FULL_DEVICE_NAME').strip()}. In brackets, the ratio to rgbs.\n")
    print(table(columns))


if __name__ == "__main__":
    main()
