"""Observations to one vector each, for Diffusion Policy and BC-MLP: LeRobot's keypoint encoder with a fusion."""

import torch
from lerobot.policies.diffusion.modeling_diffusion import DiffusionRgbEncoder, SpatialSoftmax
from lerobot.utils.constants import OBS_ENV_STATE, OBS_IMAGES, OBS_STATE
from torch import Tensor

from .backbone import Backbone
from .fusion import Batch, Fusion
from .settings import TOUCH, RgbsSettings


def adapt(encoder: DiffusionRgbEncoder, config: RgbsSettings, repo: str | None) -> Backbone:
    """Gives it our backbone, in place and with the same tensor names, and fits the spatial softmax to that."""
    encoder.backbone = backbone = Backbone(encoder.backbone, config, repo)
    encoder.pool = SpatialSoftmax(backbone.map_shape, encoder.feature_dim // 2)
    return backbone


def encode(encoders: list[DiffusionRgbEncoder], fusion: Fusion, batch: Batch) -> tuple[Tensor, Tensor]:
    """`[batch, history * width]` and the fusion's loss, with one encoder for all cameras or one for each."""
    state, images = batch[OBS_STATE], batch[OBS_IMAGES].flatten(0, 1)
    views, features = [], []
    for encoder, group in zip(encoders, images.chunk(len(encoders), dim=1), strict=True):
        assert isinstance(encoder.backbone, Backbone)
        views.append(fusion.view(encoder.backbone, _resize_and_crop(encoder, group.flatten(0, 1))))
        keypoints = fusion.jitter(encoder.pool(views[-1].maps)).flatten(1)
        features.append(encoder.out(keypoints).relu().unflatten(0, group.shape[:2]))
    touch = batch[TOUCH].flatten(0, 1) if TOUCH in batch else None
    fused = fusion(torch.cat(features, dim=1), views, touch)
    parts = [state.flatten(0, 1), fused.features.flatten(1), fused.extra]
    if OBS_ENV_STATE in batch:
        parts.append(batch[OBS_ENV_STATE].flatten(0, 1))
    return torch.cat(parts, dim=1).view(len(state), -1), fused.loss


def _resize_and_crop(encoder: DiffusionRgbEncoder, images: Tensor) -> Tensor:
    if encoder.resize:
        images = encoder.resize(images)
    if encoder.do_crop:
        images = (encoder.maybe_random_crop if encoder.training else encoder.center_crop)(images)
    return images
