"""Times rgbs on a GPU beside LeRobot's modules under torch.compile and a CUDA graph, and prints docs/gpu.md's table."""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import torch
from harness import STEPS, Bench, Figures, Plan, medians, own_table, progress, table
from shapes import MODES, OTHER_SHAPES, SHAPES, Modules, checkpoint
from torch import Tensor

# PyTorch's precisions, and the one of rgbs that each is compared with. TF32, its default, is coarser than f32.
RIVALS = {"f32": "f32", "tf32": "f32", "bf16": "bf16"}
# Of the compiled networks with the plain ones in the same precision, relative to the largest output.
AGREEMENT = {"f32": 1e-3, "tf32": 2e-2, "bf16": 2e-1}
WARM_UP_RUNS = 3


@cache
@torch.no_grad()
def graphs(folder: Path, precision: str, mode: str) -> dict[str, Callable[[], None]]:
    """A whole chunk as one graph, warm and cold. Each precision needs a process of its own for these settings."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    # Freezing folds BatchNorm, and lays the weights out once.
    options = {"freezing": True, "max_autotune": mode == "max-autotune"}
    dtype, source = torch.bfloat16 if precision == "bf16" else torch.float32, Modules(folder)

    def compiled(part: str) -> Callable[[], Tensor]:
        module = source.module(part).to("cuda", dtype)
        inputs = [torch.from_numpy(x).cuda() for x in source.example(part)]
        inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
        if part == "unet":
            # LeRobot's waves are always f32.
            module.diffusion_step_encoder[0].register_forward_hook(lambda _, __, waves: waves.to(dtype))
        else:
            module = module.to(memory_format=torch.channels_last)
            inputs = [x.contiguous(memory_format=torch.channels_last) for x in inputs]
        expected = module(*inputs)
        run = partial(torch.compile(module, fullgraph=True, dynamic=False, options=options), *inputs)
        error = max(float((run() - expected).abs().max() / expected.abs().max()) for _ in range(WARM_UP_RUNS))
        if not error < AGREEMENT[precision]:
            raise RuntimeError(f"the compiled {part} of {folder} is off by {error:.1e} in {precision}")
        return run

    def captured(*parts: Callable[[], Tensor]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for part in parts:
                part()
        # The graph reads the parts' tensors, so it must keep them.
        return partial(lambda _: graph.replay(), parts)

    unet = compiled("unet")
    return {part: captured(compiled(part), *[unet] * STEPS) for part in MODES}


def pytorch_turn(folder: Path, precision: str, mode: str, runs: int) -> Figures:
    def chunk_ms(replay: Callable[[], None]) -> float:
        start = time.perf_counter()
        replay()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3

    replays = graphs(folder, precision, mode).items()
    return {part: statistics.median(chunk_ms(replay) for _ in range(runs)) for part, replay in replays}


def measure(bench: Bench, shapes: list[str], mode: str) -> dict[tuple[str, str, str], Figures]:
    """Medians over the rounds, by shape, engine and precision."""
    turns: dict[tuple[str, str, str], Callable[[], Figures]] = {}
    compiling = []
    for shape in shapes:
        folder = checkpoint(bench.work, shape)
        for precision, ours in RIVALS.items():
            process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            submit = partial(process.submit, pytorch_turn, folder, precision, mode, bench.runs)
            compiling.append(submit())
            turns[shape, "rgbs", ours] = partial(bench.turn, folder, Plan(ours), "--device=cuda")
            turns[shape, "PyTorch", precision] = partial(lambda submit: submit().result(), submit)
    for done, future in enumerate(compiling, 1):
        future.result()
        progress(f"compiled {done} of {len(compiling)}")
    rounds = [{entry: turn() for entry, turn in turns.items()} for _ in range(bench.rounds)]
    return {entry: medians([each[entry] for each in rounds]) for entry in turns}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    known = [*SHAPES, *OTHER_SHAPES]
    parser.add_argument("--rgbs", default=os.environ.get("RGBS_BIN", "target/release/rgbs"), help="built with `cuda`")
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache/rgbs/bench", help="keeps the checkpoints")
    parser.add_argument("--shapes", nargs="+", choices=known, default=known, help="what to time")
    parser.add_argument("--mode", choices=["default", "max-autotune"], default="default", help="torch.compile's")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    bench = Bench(args.rgbs, args.work, len(os.sched_getaffinity(0)), rounds=3, runs=50, episodes=0, avx2=False)
    found = measure(bench, args.shapes, args.mode)

    def row(shape: str, precision: str) -> list[str]:
        ours, theirs = found[shape, "rgbs", RIVALS[precision]], found[shape, "PyTorch", precision]
        times = [(f"{ours[part]:.2f}", f"{theirs[part]:.2f} ({theirs[part] / ours[part]:.2f}x)") for part in MODES]
        return [shape, "f32, PyTorch in TF32" if precision == "tf32" else precision, *times[0], *times[1]]

    print(f"Measured on {torch.cuda.get_device_name()}, with PyTorch {torch.__version__} in mode {args.mode}.\n")
    head = ["Shape", "Precision", "rgbs warm", "PyTorch warm", "rgbs cold", "PyTorch cold"]
    print(table(head, [row(shape, precision) for shape in args.shapes for precision in RIVALS], labels=2), end="\n\n")
    ours = {f"{shape}, {precision}": own for (shape, engine, precision), own in found.items() if engine == "rgbs"}
    print(own_table("rgbs", ours))


if __name__ == "__main__":
    main()
