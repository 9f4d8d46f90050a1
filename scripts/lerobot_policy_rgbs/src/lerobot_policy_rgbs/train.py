"""`lerobot-train` for a small policy on a CPU: the same options, samples and checkpoints, in less time.

python -m lerobot_policy_rgbs.train --policy.type=rgbs_diffusion ...
"""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from lerobot.configs.train import TrainPipelineConfig
from lerobot.datasets import LeRobotDataset, make_train_eval_datasets
from lerobot.policies import PreTrainedPolicy, make_policy
from lerobot.scripts import lerobot_train

from .cpu_layers import use_cpu_layers
from .policy import RgbsPolicy

# Samples beyond this are decoded each time. The demo's 19,000 take about 0.5 GB.
MAX_KEPT_BYTES = 4 << 30

type Sample = dict[str, Any]


class KeptSamples:
    """Decodes each sample once. Images are kept as bytes, which LeRobot's training scales back itself."""

    def __init__(self, decode: Callable[[list[int]], list[Sample]], cameras: list[str]) -> None:
        self.decode, self.cameras = decode, cameras
        self.kept: dict[int, Sample] = {}
        self.bytes = 0

    def __call__(self, indices: list[int]) -> list[Sample]:
        missing = [index for index in indices if index not in self.kept]
        fresh = dict(zip(missing, self.decode(missing), strict=True))
        for index, sample in fresh.items():
            for camera in self.cameras:
                if sample[camera].is_floating_point():
                    sample[camera] = (sample[camera] * 255).round().to(torch.uint8)
            if self.bytes < MAX_KEPT_BYTES:
                self.bytes += sum(value.nbytes for value in sample.values() if isinstance(value, torch.Tensor))
                self.kept[index] = sample
        return [fresh.get(index) or self.kept[index] for index in indices]


def _datasets(config: TrainPipelineConfig) -> Any:
    dataset, held_out = make_train_eval_datasets(config)
    # Each worker would keep its own copy, and a random transform must be drawn afresh.
    repeats = isinstance(dataset, LeRobotDataset) and not (config.num_workers or dataset.image_transforms)
    if repeats and not dataset.meta.depth_keys:
        reader: Any = dataset.reader  # type: ignore[union-attr]
        reader.get_items = KeptSamples(reader.get_items, dataset.meta.camera_keys)
    return dataset, held_out


def _policy(**options: Any) -> PreTrainedPolicy:
    policy = make_policy(**options)
    if isinstance(policy, RgbsPolicy) and policy.config.device == "cpu":
        use_cpu_layers(policy)
    return policy


if __name__ == "__main__":
    # A dead unit's momentum decays into denormal numbers, which slow some processors several times over.
    torch.set_flush_denormal(True)
    # LeRobot gives a plugin no hook for either.
    with patch.multiple(lerobot_train, make_train_eval_datasets=_datasets, make_policy=_policy):
        lerobot_train.main()
