"""The Diffusion Policies that are timed, and their networks as LeRobot builds them."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class
from numpy.typing import NDArray
from torch import Tensor, nn

import lerobot_policy_rgbs  # noqa: F401

sys.path.append(str(Path(__file__).resolve().parents[1] / "fixtures"))
from random_policy import RandomPolicy, configure

type Array = NDArray[Any]
type Inputs = tuple[Array, ...]

SHAPES: dict[str, dict[str, Any]] = {
    "paper": dict(size=(224, 224), n_obs_steps=5, horizon=24, n_action_steps=16, down_dims=(512, 1024, 2048)),
    "compact": dict(size=(128, 128), n_obs_steps=2, horizon=16, n_action_steps=8, down_dims=(128, 256, 512)),
}
# No kernel was tuned on these.
OTHER_SHAPES: dict[str, dict[str, Any]] = {
    "long": dict(cameras=("a", "b", "c"), size=(96, 128), use_separate_rgb_encoder_per_camera=True, joints=14)
    | dict(n_obs_steps=2, horizon=64, n_action_steps=32, down_dims=(256, 512, 1024)),
    "grouped": dict(cameras=("a",), size=(96, 96), crop_shape=(84, 84), use_group_norm=True, joints=2)
    | dict(n_obs_steps=2, horizon=8, n_action_steps=4, down_dims=(192, 384, 768)),
    "deep": dict(size=(120, 160), vision_backbone="resnet34", joints=7, kernel_size=3)
    | dict(n_obs_steps=3, horizon=48, n_action_steps=16, down_dims=(96, 200, 320, 456)),
}
MODES = ("warm", "cold")
# The encoder on the newest frames, the encoder on the whole history, and one step of the U-Net.
PARTS = ("warm", "cold", "unet")


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """A folder whose files move into `folder` once all are written, the smallest last: a model is known by that one."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="draft-", dir=folder.parent) as name:
        draft = Path(name)
        yield draft
        folder.mkdir(exist_ok=True)
        for path in sorted(draft.iterdir(), key=lambda path: -path.stat().st_size):
            path.replace(folder / path.name)


def checkpoint(work: Path, shape: str) -> Path:
    folder = work / shape
    if not (folder / "model.safetensors").exists():
        settings: dict[str, Any] = {"use_separate_rgb_encoder_per_camera": False} | (SHAPES | OTHER_SHAPES)[shape]
        with drafting(folder) as draft:
            RandomPolicy(configure(**settings)).save(draft)
    return folder


class Encoders(nn.Module):
    """Takes a batch of frames for each encoder, so that one call serves a shared encoder and separate ones alike."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoders = encoder if isinstance(encoder, nn.ModuleList) else nn.ModuleList([encoder])

    def forward(self, *frames: Tensor) -> Tensor:
        return torch.cat([encoder(batch) for encoder, batch in zip(self.encoders, frames, strict=True)])


@dataclass
class Modules:
    folder: Path

    @cached_property
    def config(self) -> Any:
        return PreTrainedConfig.from_pretrained(self.folder)

    @cached_property
    def policy(self) -> Any:
        return get_policy_class(self.config.type).from_pretrained(self.folder).eval()

    def module(self, part: str) -> Any:
        model = self.policy.diffusion
        return model.unet if part == "unet" else Encoders(model.rgb_encoder).eval()

    def example(self, part: str) -> Inputs:
        config, random = self.config, np.random.default_rng(0)
        cameras = len(config.image_features)

        def normal(*shape: int) -> Array:
            return random.standard_normal(shape, dtype=np.float32)

        if part == "unet":
            width = config.robot_state_feature.shape[0] + cameras * 2 * config.spatial_softmax_num_keypoints
            plan = normal(1, config.horizon, *config.action_feature.shape)
            return plan, np.array([50]), normal(1, config.n_obs_steps * width)
        colours, *size = next(iter(config.image_features.values())).shape
        colours += getattr(config, "fusion", None) == "rgbs"
        encoders = cameras if config.use_separate_rgb_encoder_per_camera else 1
        batch = cameras // encoders * (config.n_obs_steps if part == "cold" else 1)
        return tuple(normal(batch, colours, *size) for _ in range(encoders))
