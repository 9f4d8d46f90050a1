"""Turns LeRobot's image encoder into the RGB-S one, in place and with the same tensor names."""

import torch
from huggingface_hub import hf_hub_download
from lerobot.policies.diffusion.modeling_diffusion import DiffusionRgbEncoder, SpatialSoftmax
from lerobot.policies.utils import get_output_shape
from safetensors.torch import load_file
from torch import nn

from .configuration_rgbs_diffusion import RgbsDiffusionConfig

# A ResNet's children, which LeRobot numbers in this order.
STEM = ("conv1", "bn1", "relu", "maxpool")
STAGES = ("layer1", "layer2", "layer3", "layer4")


def load_backbone(encoder: DiffusionRgbEncoder, repo: str) -> None:
    """Fills a whole three-channel backbone from a Hugging Face model with torchvision's tensor names."""
    named = nn.ModuleDict(dict(zip(STEM + STAGES, encoder.backbone, strict=True)))
    weights = load_file(hf_hub_download(repo, "model.safetensors"))
    named.load_state_dict({name: tensor for name, tensor in weights.items() if not name.startswith("fc.")})


def truncate(encoder: DiffusionRgbEncoder, config: RgbsDiffusionConfig) -> None:
    """Drops the later stages, and fits the spatial softmax to the larger map."""
    del encoder.backbone[len(STEM) + config.backbone_stages :]
    channels, *size = next(iter(config.image_features.values())).shape
    image = (1, channels, *(config.crop_shape or config.resize_shape or size))
    # In training mode the trial image would move BatchNorm's statistics.
    shape = get_output_shape(encoder.backbone.eval(), image)[1:]
    encoder.backbone.train()
    encoder.pool = SpatialSoftmax(shape, config.spatial_softmax_num_keypoints)


def widen(encoder: DiffusionRgbEncoder) -> None:
    """Adds the fourth input channel. It starts at zero, so the encoder still computes what it did."""
    stem = encoder.backbone[0]
    assert isinstance(stem, nn.Conv2d)
    rgb = stem.weight.detach()
    stem.weight = nn.Parameter(torch.cat([rgb, torch.zeros_like(rgb[:, :1])], dim=1))
    stem.in_channels += 1


def use_channels_last(encoder: DiffusionRgbEncoder) -> None:
    """The faster layout for convolution and pooling. It spreads from the input, so saved weights keep theirs."""
    encoder.backbone.register_forward_pre_hook(lambda _, args: args[0].contiguous(memory_format=torch.channels_last))
