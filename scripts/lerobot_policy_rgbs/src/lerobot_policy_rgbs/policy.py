"""What every head shares: the manifest, the batch's layout and the weighting of the loss."""

from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from lerobot.datasets import LeRobotDatasetMetadata
from lerobot.distributed import is_main_process
from lerobot.policies import PreTrainedPolicy
from lerobot.utils.constants import OBS_IMAGES, OBS_STATE
from torch import Tensor
from torch.nn import functional

from .fusion import Batch, Statistics, with_saliency
from .offsets import UNIT_OFFSET_PERIODS
from .settings import RgbsSettings

MANIFEST = "rgbs.json"
ARM_JOINTS = 6


class RgbsPolicy(PreTrainedPolicy):
    config_class: ClassVar[type[Any]] = RgbsSettings
    name = "rgbs"
    config: RgbsSettings

    def __init__(
        self,
        config: RgbsSettings,
        dataset_stats: Statistics | None = None,
        dataset_meta: LeRobotDatasetMetadata | None = None,
        from_checkpoint: bool = False,
        **_: Any,
    ) -> None:
        # The constructor of a LeRobot policy in between would build its own network, only for it to be replaced.
        PreTrainedPolicy.__init__(self, config)
        config.validate_features()
        self.manifest = _read_manifest(Path(dataset_meta.root, "meta")) if dataset_meta else None
        if from_checkpoint or config.pretrained_path:
            self.build(None, None)
        else:
            self.build(config.backbone_weights_repo, dataset_stats)
        if config.relative_joints:
            # For `rgbs`. One that does not know of offsets refuses the tensor, where it would pass over the setting.
            self.register_buffer("offset_periods", torch.tensor([float(UNIT_OFFSET_PERIODS)]))
        self.reset()  # type: ignore[no-untyped-call]

    def build(self, repo: str | None, statistics: Statistics | None) -> None:
        """Makes the network. A new one takes its backbone from `repo`, and its scale of touch from `statistics`."""
        raise NotImplementedError

    @classmethod
    def from_pretrained(cls, pretrained_name_or_path: str | Path, **kwargs: Any) -> Self:
        policy = super().from_pretrained(pretrained_name_or_path, from_checkpoint=True, **kwargs)
        # When training goes on, the dataset's manifest is the one that holds.
        policy.manifest = policy.manifest or _read_manifest(Path(pretrained_name_or_path))
        return policy

    def _save_pretrained(self, save_directory: Path) -> None:
        super()._save_pretrained(save_directory)
        if self.manifest and is_main_process():
            (save_directory / MANIFEST).write_bytes(self.manifest)

    def parameter_groups(self, backbone_lr: float) -> list[dict[str, Any]]:
        backbone = [parameter for name, parameter in self.named_parameters() if ".backbone." in name]
        rest = [parameter for name, parameter in self.named_parameters() if ".backbone." not in name]
        return [{"params": rest}, {"params": backbone, "lr": backbone_lr}]

    def window(self, batch: Batch) -> Batch:
        """The inputs as `[batch, history, ...]`, with the images drawn on and stacked. A history of one has no axis."""
        batch = with_saliency(self.config, batch)
        window = {key: batch[key] for key in self.config.vector_keys}
        window[OBS_IMAGES] = torch.stack([batch[key] for key in self.config.image_features], dim=-4)
        return window if batch[OBS_STATE].ndim > 2 else {key: value.unsqueeze(1) for key, value in window.items()}

    def weighted_mean(self, error: Tensor, padded: Tensor | None) -> Tensor:
        """Of `[batch, rows, joints]`, without the padded rows."""
        weight = torch.ones_like(error)
        weight[..., :ARM_JOINTS] = self.config.arm_loss_weight
        if padded is not None:
            weight[padded] = 0
        return (error * weight).sum() / weight.sum().clamp_min(1)


def squared_or_huber(output: Tensor, target: Tensor, huber_delta: float | None) -> Tensor:
    if huber_delta is None:
        return functional.mse_loss(output, target, reduction="none")
    return functional.smooth_l1_loss(output, target, reduction="none", beta=huber_delta)


def _read_manifest(folder: Path) -> bytes | None:
    """A dataset that was not exported by `rgbs` has none; `rgbs policy import` then writes it."""
    path = folder / MANIFEST
    return path.read_bytes() if path.exists() else None
