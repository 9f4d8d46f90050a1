"""Times LeRobot's ACT at its default size, in rgbs and in OpenVINO, on the same seeded weights and taking turns."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import PRECISIONS, Bench, Plan, Result, Target, progress, table
from networks import Networks
from shapes import Array, Inputs, drafting
from timing import AGREEMENT, OPENVINO, PAUSE_S, RGBS, Entry, rival
from torch import Tensor, nn

# isort: split
from random_policy import STATE, RandomPolicy, configure

# ACT resizes nothing, so its two cameras' size is the dataset's: the paper's, and a RealSense's whole frame.
SIZES = {"224x224": (224, 224), "640x480": (480, 640)}
# All of it runs once a chunk, and `Networks` knows such a part by this name.
PART = "warm"


class Whole(nn.Module):
    """LeRobot's inference with the cameras as one batch. Its own loop would export as one node for each token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, state: Tensor, images: Tensor) -> Any:
        model = self.model
        maps = model.encoder_img_feat_input_proj(model.backbone(images)["feature_map"])
        latent = model.encoder_latent_input_proj(state.new_zeros(1, model.config.latent_dim))
        tokens = torch.cat([latent, model.encoder_robot_state_input_proj(state), maps.movedim(1, 3).flatten(0, 2)])
        grid = model.encoder_cam_feat_pos_embed(maps)[0].flatten(1).T
        positions = torch.cat([model.encoder_1d_feature_pos_embed.weight, *[grid] * len(maps)])[:, None]
        memory, queries = model.encoder(tokens[:, None], pos_embed=positions), model.decoder_pos_embed.weight[:, None]
        return model.action_head(model.decoder(torch.zeros_like(queries), memory, queries, positions)[:, 0])


class ActNetwork(Networks):
    def module(self, part: str) -> Any:
        return Whole(self.policy.model).eval()

    def example(self, part: str) -> Inputs:
        cameras, random = list(self.config.image_features.values()), np.random.default_rng(0)
        shapes = (1, *self.config.robot_state_feature.shape), (len(cameras), *cameras[0].shape)
        return tuple(random.standard_normal(shape, dtype=np.float32) for shape in shapes)

    def lerobots_chunk(self) -> Array:
        state, images = map(torch.from_numpy, self.example(PART))
        batch = dict(zip(self.config.image_features, images.split(1), strict=True)) | {STATE: state}
        return np.asarray(self.policy.predict_action_chunk(batch)[0])


def source(bench: Bench, size: str) -> ActNetwork:
    folder = bench.work / f"act-{size}"
    if not (folder / "model.safetensors").exists():
        with drafting(folder) as draft:
            RandomPolicy(configure("act", size=SIZES[size])).save(draft)
    return ActNetwork(folder, bench)


def openvino_turn(bench: Bench, act: ActNetwork, precision: str) -> Callable[[], float]:
    """Only the network is timed, while rgbs also turns the frames' bytes into its input."""
    run = partial(act.openvino(PART, precision), *act.example(PART))
    if precision == "f32":
        expected = act.lerobots_chunk()
        if not (error := np.abs(run() - expected).max() / np.abs(expected).max()) < AGREEMENT:
            raise SystemExit(f"{OPENVINO} is {error:.1e} from LeRobot's ACT: delete {act.folder}")

    def once_ms() -> float:
        start = time.perf_counter()
        run()
        return (time.perf_counter() - start) * 1e3

    return lambda: statistics.median([once_ms() for _ in range(1 + bench.runs)][1:])


def measure(bench: Bench, size: str) -> dict[Entry, float]:
    """Each entry's median over the rounds, in milliseconds."""
    act, turns = source(bench, size), dict[Entry, Callable[[], float]]()

    def our_turn(plan: Plan) -> float:
        return bench.turn(act.folder, plan)["warm"]

    for precision in PRECISIONS:
        turns[Entry(RGBS, Plan(precision))] = partial(our_turn, Plan(precision))
        if (peer := rival(precision)) not in turns:
            turns[peer] = openvino_turn(bench, act, peer.plan.precision)
    times: dict[Entry, list[float]] = {entry: [] for entry in turns}
    for index in range(bench.rounds):
        for entry, turn in turns.items():
            time.sleep(PAUSE_S)
            times[entry].append(turn())
            who = f"{entry.engine}, {entry.plan.precision}"
            progress(f"ACT {size}, round {index + 1} of {bench.rounds}, {who}: {times[entry][-1]:.1f} ms")
    return {entry: statistics.median(found) for entry, found in times.items()}


def act(bench: Bench) -> Result:
    rows, targets = [], []
    for size in SIZES:
        found, ratios = measure(bench, size), []
        for precision in PRECISIONS:
            ours, peer = found[Entry(RGBS, Plan(precision))], rival(precision)
            ratios.append(found[peer] / ours)
            instead = "" if peer.plan.precision == precision else f" in {peer.plan.precision}"
            rows.append([size, precision, f"{ours:.1f}", f"{found[peer]:.1f}{instead}", f"{ratios[-1]:.2f}x"])
        targets.append(Target(f"ACT, {size}: against OpenVINO, the least of all precisions", min(ratios), 1))
    caption = "Milliseconds for one chunk of 100 rows from two cameras."
    return Result(f"{caption}\n\n{table(['Images', 'Precision', RGBS, OPENVINO, 'Ratio'], rows, labels=2)}", targets)
