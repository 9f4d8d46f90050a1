"""The RGB-S Diffusion Policy: LeRobot's, with the saliency map appended to each image."""

from pathlib import Path
from typing import Any, Self

import torch
from lerobot.datasets import LeRobotDatasetMetadata
from lerobot.distributed import is_main_process
from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy, DiffusionRgbEncoder
from lerobot.utils.constants import ACTION, OBS_IMAGES, OBS_STATE
from torch import Tensor
from torch.nn import functional

from .configuration_rgbs_diffusion import RgbsDiffusionConfig
from .encoder import load_backbone, truncate, use_channels_last, widen
from .saliency import draw_saliency

MANIFEST = "rgbs.json"
ARM_JOINTS = 6

type Batch = dict[str, Tensor]


class RgbsDiffusionPolicy(DiffusionPolicy):
    config_class = RgbsDiffusionConfig
    name = "rgbs_diffusion"
    config: RgbsDiffusionConfig

    def __init__(
        self,
        config: RgbsDiffusionConfig,
        dataset_meta: LeRobotDatasetMetadata | None = None,
        from_checkpoint: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(config, **kwargs)
        for encoder in [module for module in self.modules() if isinstance(module, DiffusionRgbEncoder)]:
            if config.backbone_weights_repo and not (from_checkpoint or config.pretrained_path):
                load_backbone(encoder, config.backbone_weights_repo)
            truncate(encoder, config)
            use_channels_last(encoder)
            if config.fusion == "rgbs":
                widen(encoder)
        self.manifest = _read_manifest(Path(dataset_meta.root, "meta")) if dataset_meta else None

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

    def get_optim_params(self) -> list[dict[str, Any]]:  # type: ignore[override]
        backbone = [parameter for name, parameter in self.named_parameters() if ".backbone." in name]
        rest = [parameter for name, parameter in self.named_parameters() if ".backbone." not in name]
        return [{"params": rest}, {"params": backbone, "lr": self.config.optimizer_lr * self.config.backbone_lr_scale}]

    def select_action(self, batch: Batch, *, noise: Tensor | None = None) -> Tensor:
        return super().select_action(self.with_saliency(batch), noise=noise)

    def predict_action_chunk(self, batch: Batch, *, noise: Tensor | None = None) -> Tensor:
        # `select_action` calls this with its images already drawn on and stacked.
        if OBS_IMAGES not in batch:
            batch = self._with_history(self.with_saliency(batch))
        return super().predict_action_chunk(batch, noise=noise)

    def forward(self, batch: Batch) -> tuple[Tensor, None]:
        """The denoising loss. With the default settings it is LeRobot's."""
        config, model = self.config, self.diffusion
        batch = self._with_history(self.with_saliency(batch))
        batch[OBS_IMAGES] = torch.stack([batch[key] for key in config.image_features], dim=-4)
        condition, actions, padded = (
            tensor.repeat_interleave(config.noise_draws, dim=0)
            for tensor in (model._prepare_global_conditioning(batch), batch[ACTION], batch["action_is_pad"])
        )
        noise = torch.randn_like(actions)
        timesteps = torch.randint(config.num_train_timesteps, (len(actions),), device=actions.device)
        noised = model.noise_scheduler.add_noise(actions, noise, timesteps)  # type: ignore[arg-type]
        output = model.unet(noised, timesteps, condition)
        target = noise if config.prediction_type == "epsilon" else actions
        if config.huber_delta is None:
            error = functional.mse_loss(output, target, reduction="none")
        else:
            error = functional.smooth_l1_loss(output, target, reduction="none", beta=config.huber_delta)
        weight = torch.ones_like(error)
        weight[..., :ARM_JOINTS] = config.arm_loss_weight
        if config.do_mask_loss_for_padding:
            weight[padded] = 0
        return (error * weight).sum() / weight.sum().clamp_min(1), None

    def with_saliency(self, batch: Batch) -> Batch:
        """A copy with S after each image's normalised RGB. The encoder then resizes and crops them as one."""
        batch = dict(batch)
        for image_key, blob_key in self.config.blob_keys.items():
            image = batch[image_key]
            *frames, _, height, width = image.shape
            # LeRobot's processor gives a lone observation's image a batch axis, but not its blobs.
            saliency = draw_saliency(batch[blob_key], height, width).view(*frames, 1, height, width)
            batch[image_key] = torch.cat([image, saliency.to(image.dtype)], dim=-3)
        return batch

    def _with_history(self, batch: Batch) -> Batch:
        """Single observations, which a history of one loads, gain the time axis."""
        if batch[OBS_STATE].ndim > 2:
            return batch
        return batch | {key: batch[key].unsqueeze(1) for key in self.config.input_features or {} if key in batch}


def _read_manifest(folder: Path) -> bytes | None:
    """A dataset that was not exported by `rgbs` has none; `rgbs policy import` then writes it."""
    path = folder / MANIFEST
    return path.read_bytes() if path.exists() else None
