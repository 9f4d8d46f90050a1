"""The ResNet of every head, under the tensor names that LeRobot gives it in that head."""

from collections import OrderedDict

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from .settings import FOUR_CHANNELS, RgbsSettings

# A ResNet's children, in order.
STEM = ("conv1", "bn1", "relu", "maxpool")
STAGES = ("layer1", "layer2", "layer3", "layer4")


class Backbone(nn.Sequential):
    """A three-channel ResNet, filled from `repo`, cut after `backbone_stages`, and widened if the fusion needs it."""

    def __init__(self, resnet: nn.Module, config: RgbsSettings, repo: str | None) -> None:
        children = list(resnet.named_children())[: len(STEM + STAGES)]
        if repo:
            weights = load_file(hf_hub_download(repo, "model.safetensors"))
            named = nn.ModuleDict({name: child for name, (_, child) in zip(STEM + STAGES, children, strict=True)})
            named.load_state_dict({name: tensor for name, tensor in weights.items() if not name.startswith("fc.")})
        super().__init__(OrderedDict(children[: len(STEM) + config.backbone_stages]))
        if config.fusion in FOUR_CHANNELS:
            self._widen(zero=config.fusion != "no_zero_init")

        # Intermediate fusion joins at the input of this stage, counted from 0.
        self.middle_stage = config.backbone_stages // 2
        # In training mode the trial image would move BatchNorm's statistics.
        with torch.no_grad():
            x, shapes = torch.zeros(1, 3 + (config.fusion in FOUR_CHANNELS), *config.image_size), []
            for layer in self.eval():
                x = layer(x)
                shapes.append(tuple(x.shape[1:]))
        self.train()
        self.middle_shape, self.map_shape = shapes[len(STEM) + self.middle_stage - 1], shapes[-1]

    def _widen(self, zero: bool) -> None:
        """With zeros for the fourth channel, the backbone still computes what it did."""
        stem = self[0]
        assert isinstance(stem, nn.Conv2d)
        rgb = stem.weight.detach()
        fourth = torch.zeros_like(rgb[:, :1]) if zero else torch.randn_like(rgb[:, :1]) * rgb.std()
        stem.weight = nn.Parameter(torch.cat([rgb, fourth], dim=1))
        stem.in_channels += 1

    def forward(self, input: Tensor, middle: Tensor | None = None) -> Tensor:
        conv, norm, relu, pool, *stages = self
        # Channels last is the faster layout, and spreads from the input, so saved weights keep theirs.
        # ReLU and pooling commute, and in this order ReLU has a quarter of the work.
        x: Tensor = relu(pool(norm(conv(input.contiguous(memory_format=torch.channels_last)))))
        for index, stage in enumerate(stages):
            x = stage(x + middle if middle is not None and index == self.middle_stage else x)
        return x
