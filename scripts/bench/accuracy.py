"""What lossy plans cost on trained weights: their joint errors beside OpenVINO int8's, and closed-loop success."""

import filecmp
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import PRECISIONS, STEPS, Bench, Plan, Result, Target, progress, table, write_rig
from lerobot.datasets import LeRobotDataset
from lerobot.policies.factory import make_pre_post_processors
from lerobot.utils.constants import OBS_STATE
from networks import Network, Networks
from safetensors.torch import load_file, save_file
from shapes import Array, Inputs, drafting
from timing import OPENVINO
from torch import Tensor
from train_unet import DEMO, PROGRESS

from lerobot_policy_rgbs.fusion import with_saliency
from lerobot_policy_rgbs.offsets import from_offsets

WIDE = "wide"
# The options of train_unet.py for each policy but the demo's own.
TRAINED: dict[str, dict[str, Any]] = {
    WIDE: {"steps": 220},
    "epsilon": {"steps": 1500, "widths": "64 128 256", "predict": "epsilon", "batch": 32, "rate": 2e-3},
}
POLICIES = ("demo", *TRAINED)
# The first seed and the number of scripted episodes. NNCF and `rgbs policy tune` see only the second set.
RECORDINGS = {"training": (1_000_000, 100), "calibration": (50_000, 6), "test": (60_000, 6)}
TEST_CASES = 48
# NNCF's default.
CALIBRATION_SAMPLES = 300
# The tuned plan is chosen on other moments than it is tested on, so it is asked to beat OpenVINO's error with room.
TOLERANCE_SHARE = 0.9
CLOSED_LOOP_SEED = 40_000
TASK = "pick-and-place"

type Tensors = dict[str, Tensor]


def recording(bench: Bench, name: str) -> Path:
    folder, (seed, episodes) = bench.work / "recordings" / name, RECORDINGS[name]
    if not folder.exists():
        progress(f"recording {episodes} scripted episodes in {folder}")
        with drafting(folder) as draft:
            bench.rgbs("demo", "--fast", "--expert", "--episodes", episodes, "--seed", seed, "--record", draft)
    return folder


def dataset(bench: Bench, name: str) -> Path:
    folder = bench.work / "recordings" / f"{name}-dataset"
    if not folder.exists():
        bench.rgbs("export", recording(bench, name), "--out", folder)
    return folder


def trained(bench: Bench, name: str) -> Path:
    folder = bench.work / "trained" / name
    if name not in TRAINED:
        weights = "model.safetensors"
        if not (folder.exists() and filecmp.cmp(DEMO / weights, folder / weights)):
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(DEMO, folder)
    elif not folder.exists() or json.loads((folder / PROGRESS).read_text())["step"] < TRAINED[name]["steps"]:
        options = " ".join(f"--{key} {value}" for key, value in TRAINED[name].items()).split()
        script = Path(__file__).with_name("train_unet.py")
        subprocess.run([sys.executable, script, dataset(bench, "training"), folder, *options], check=True, stdout=2)
    return folder


def one_by_one(network: Network) -> Network:
    """A U-Net that was compiled for one case, run on several."""

    def run(*inputs: Array) -> Array:
        return np.concatenate([network(*(x[n : n + 1] for x in inputs)).copy() for n in range(len(inputs[0]))])

    return run


@dataclass
class Trained:
    bench: Bench
    networks: Networks

    def cached(self, name: str, make: Callable[[], Tensors]) -> Path:
        path = self.networks.folder / f"{name}.cases"
        if not path.exists():
            progress(f"computing {path}")
            with drafting(path.parent) as draft:
                save_file({key: value.contiguous() for key, value in make().items()}, draft / path.name)
        return path

    def cases(self, name: str, count: int) -> Tensors:
        """Evenly spaced moments of a recording with seeded noise, as `rgbs policy infer` reads them."""
        config = self.networks.config
        frames: Any = LeRobotDataset("rgbs/demo", root=dataset(self.bench, name))
        moments = np.linspace(0, len(frames) - 1, count).astype(int).tolist()
        ages = range(config.n_obs_steps - 1, -1, -1)
        rows = [frames[now - min(age, int(frames[now]["frame_index"]))] for now in moments for age in ages]
        cases = {
            key: torch.stack([row[key] for row in rows]).unflatten(0, (count, -1)) for key in config.input_features
        }
        for image, blobs in config.blob_keys.items():
            cases[image] = (cases[image] * 255).round().to(torch.uint8).movedim(2, -1)
            cases[blobs] = cases[blobs].unflatten(-1, (-1, 4))
        shape = (count, config.horizon, *config.action_feature.shape)
        return cases | {"noise": torch.randn(shape, generator=torch.Generator().manual_seed(0))}

    @cached_property
    def processors(self) -> tuple[Any, Any]:
        return make_pre_post_processors(self.networks.config, pretrained_path=str(self.networks.folder))

    def encoder_inputs(self, cases: Tensors) -> tuple[Tensor, Array]:
        """The normalised state and frames of every observation."""
        config = self.networks.config
        batch = {key: cases[key].flatten(0, 1) for key in config.input_features}
        for image, blobs in config.blob_keys.items():
            batch[image], batch[blobs] = batch[image].movedim(-1, 1) / 255, batch[blobs].flatten(1)
        batch = with_saliency(config, self.processors[0](batch))
        return batch[OBS_STATE], torch.stack([batch[key] for key in config.image_features], dim=1).contiguous().numpy()

    def actions(self, cases: Tensors, encoder: Network, unet: Network) -> Tensor:
        """LeRobot's processors and sampler, in f32, around any engine's networks."""
        config, scheduler = self.networks.config, self.networks.policy.diffusion.noise_scheduler
        (state, frames), plan = self.encoder_inputs(cases), cases["noise"]
        features = np.stack([encoder(cameras).flatten() for cameras in frames])
        condition = np.concatenate([state.numpy(), features], axis=1).reshape(len(plan), -1)
        scheduler.set_timesteps(STEPS)
        for timestep in scheduler.timesteps:
            output = unet(plan.numpy(), np.full(len(plan), int(timestep)), condition)
            plan = scheduler.step(torch.from_numpy(output), timestep, plan).prev_sample
        rows, newest = plan[:, config.n_obs_steps - 1 :], state.unflatten(0, (len(plan), -1))[:, -1]
        executed: Tensor = self.processors[1](
            from_offsets(rows, newest, config.relative_joints)[:, : config.n_action_steps]
        )
        return executed

    def calibration(self, part: str) -> list[Inputs]:
        """What each network is really given: frames, and for the U-Net every step of whole f32 plans."""
        if part != "unet":
            cases = self.cases("calibration", CALIBRATION_SAMPLES // self.networks.config.n_obs_steps)
            return [(cameras,) for cameras in self.encoder_inputs(cases)[1]]
        seen: list[Inputs] = []

        def watched(*inputs: Array) -> Array:
            seen.extend(tuple(x[n : n + 1] for x in inputs) for n in range(len(inputs[0])))
            return self.networks.pytorch(part)(*inputs)

        self.actions(self.cases("calibration", CALIBRATION_SAMPLES // STEPS), self.networks.pytorch("warm"), watched)
        return seen

    @cached_property
    def test_file(self) -> Path:
        """The test cases, with PyTorch's `action` for them."""

        def make() -> Tensors:
            cases = self.cases("test", TEST_CASES)
            return cases | {"action": self.actions(cases, *map(self.networks.pytorch, ("warm", "unet")))}

        return self.cached("test", make)

    def error(self, path: Path) -> tuple[float, float]:
        """The root mean square and the largest, in radians."""
        miss = (load_file(path)["action"] - load_file(self.test_file)["action"]).double()
        return miss.square().mean().sqrt().item(), miss.abs().max().item()

    def openvino_error(self) -> tuple[float, float]:
        def make() -> Tensors:
            encoder, unet = (self.networks.openvino(part, "int8", self.calibration) for part in ("warm", "unet"))
            return {"action": self.actions(load_file(self.test_file), encoder, one_by_one(unet))}

        return self.error(self.cached(f"openvino-{self.networks.int8_name}", make))

    def rgbs_error(self, plan: Plan) -> tuple[float, float]:
        progress(f"{self.networks.folder.name}: the error of {plan}")
        with tempfile.NamedTemporaryFile() as output:
            self.bench.policy("infer", self.networks.folder, plan, "--input", self.test_file, "--output", output.name)
            return self.error(Path(output.name))


def load(bench: Bench, name: str) -> Trained:
    return Trained(bench, Networks(trained(bench, name), bench))


@cache
def tuned(bench: Bench, name: str) -> Plan:
    """What `rgbs policy tune` chooses when its tolerance is set by OpenVINO int8's error."""
    policy = load(bench, name)
    tolerance = min(TOLERANCE_SHARE * policy.openvino_error()[0], 0.1)
    progress(f"{name}: tuning to {tolerance:.5f} rad")
    with tempfile.TemporaryDirectory() as folder:
        rig = write_rig(Path(folder))
        (rig.parent / "policies").mkdir()
        (rig.parent / "policies" / TASK).symlink_to(policy.networks.folder.resolve())
        words = ["--recording", recording(bench, "calibration"), "--tolerance", tolerance, "--moments", 16]
        chosen = bench.rgbs("policy", "tune", TASK, "--rig", rig, "--threads", bench.threads, *words)["chosen"]
    return Plan(*(chosen[key] for key in Plan._fields))


def errors(bench: Bench) -> Result:
    columns, targets = {}, []
    for name in POLICIES:
        policy, plan = load(bench, name), tuned(bench, name)
        theirs, ours = policy.openvino_error(), policy.rgbs_error(plan)
        found = [*(policy.rgbs_error(Plan(precision)) for precision in PRECISIONS), theirs, ours]
        columns[name] = [*(f"{1e3 * rms:.3f} ({1e3 * most:.2f})" for rms, most in found), str(plan)]
        targets.append(
            Target(f"Tuned plan: its RMS error over OpenVINO int8's, {name}", ours[0] / theirs[0], 1, "x", True)
        )
    labels = [*(f"rgbs, {Plan(precision)}" for precision in PRECISIONS), f"{OPENVINO}, {Plan('int8')}"]
    rows = zip([*labels, "rgbs, tuned", "The tuned plan"], *columns.values(), strict=True)
    caption = (
        f"Joint error against PyTorch's f32 over {TEST_CASES} plans, in mrad: the RMS, and in brackets the largest."
    )
    return Result(f"{caption}\n\n{table(['Plan', *columns], rows)}", targets)


def closed_loop(bench: Bench) -> Result:
    own = [*map(Plan, PRECISIONS), tuned(bench, "demo")]
    plans = [*own, tuned(bench, WIDE)]
    origins = [""] * len(PRECISIONS) + [" (tuned on it)", f" (tuned on `{WIDE}`)"]

    def success(plan: Plan) -> float:
        progress(f"{bench.episodes} episodes with {plan}")
        report = bench.rgbs("demo", "--fast", "--episodes", bench.episodes, "--seed", CLOSED_LOOP_SEED, *plan.options())
        return float(100 * report["successes"] / bench.episodes)

    # On a simulated clock the outcomes do not depend on the load.
    with ThreadPoolExecutor(bench.threads) as pool:
        rates = list(pool.map(success, plans))
    rows = [[f"{plan}{origin}", f"{rate:.0f}%"] for plan, origin, rate in zip(plans, origins, rates, strict=True)]
    losses = {"in bf16, int8 or its own tuned plan": rates[1 : len(own)], f"with the plan of `{WIDE}`": rates[-1:]}
    targets = [
        Target(f"Closed loop: the demo's loss of success {how}", rates[0] - min(found), 5, " points", at_most=True)
        for how, found in losses.items()
    ]
    return Result(table(["The demo's policy", f"Success in {bench.episodes} episodes"], rows), targets)
