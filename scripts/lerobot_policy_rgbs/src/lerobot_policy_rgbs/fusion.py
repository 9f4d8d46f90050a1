"""Every way in which touch joins vision, for all heads. docs/fusion.md defines them.

Each works on one observation at a time, so a robot encodes each observation once.
"""

from typing import Any, NamedTuple

import torch
from lerobot.policies.diffusion.modeling_diffusion import SpatialSoftmax
from torch import Tensor, nn
from torch.nn import functional

from .backbone import Backbone
from .saliency import draw_saliency
from .settings import ATTENTION_HEADS, RAW_TOUCH, TOUCH, RgbsSettings

type Batch = dict[str, Tensor]
type Statistics = dict[str, dict[str, Any]]

# In normalised units. Under ImageNet's statistics it is magenta, which few scenes hold.
OVERLAY_COLOUR = (2.0, -2.0, 2.0)
# A node's scale is at least this many times its noise, so that one which is never pressed stays near zero.
NOISE_MARGIN = 8.0
# A scaled reading above this is a contact: that is over four times the noise.
PRESSED = 0.5
CONTRASTIVE_TEMPERATURE = 0.1


def with_saliency(config: RgbsSettings, batch: Batch) -> Batch:
    """A copy with S after each image's normalised RGB, or painted on it. A resize or crop then takes them as one."""
    batch = dict(batch)
    for image_key, blob_key in config.blob_keys.items():
        image = batch[image_key]
        *frames, _, height, width = image.shape
        # LeRobot's processor gives a lone observation's image a batch axis, but not its blobs.
        saliency = draw_saliency(batch[blob_key], height, width).view(*frames, 1, height, width)
        if config.fusion == "binary":
            saliency = saliency > config.contact_threshold
        if config.fusion == "overlay":
            batch[image_key] = image.lerp(image.new_tensor(OVERLAY_COLOUR).view(3, 1, 1), saliency.to(image.dtype))
        else:
            batch[image_key] = torch.cat([image, saliency.to(image.dtype)], dim=-3)
    if config.fusion in RAW_TOUCH:
        batch[TOUCH] = batch[TOUCH].reshape(*batch[next(iter(config.image_features))].shape[:-3], -1)
    return batch


def extra_width(config: RgbsSettings) -> int:
    """The length of the vector that the fusion gives the head beside the visual features."""
    cameras = len(config.image_features)
    vectors = {"concat": 1, "clip": 1, "cross_attention": 1 + cameras, "late": cameras}.get(config.fusion, 0)
    return vectors * config.touch_dim


class View(NamedTuple):
    """What one backbone saw. The first axis is the observations, and within each, that backbone's cameras."""

    images: Tensor
    maps: Tensor


class Fused(NamedTuple):
    # [observations, vectors, width]
    features: Tensor
    # [observations, extra_width]
    extra: Tensor
    # What training adds to the head's loss.
    loss: Tensor


class Fusion(nn.Module):
    """The layers that a fusion adds, shared by all cameras. `width` is that of the head's visual features."""

    touch_scale: Tensor
    pos_grid: Tensor

    def __init__(self, config: RgbsSettings, backbone: Backbone, width: int, statistics: Statistics | None) -> None:
        super().__init__()
        self.kind, self.contrastive_weight = config.fusion, config.contrastive_weight
        self.keypoint_noise = config.keypoint_noise
        nodes, dim = config.length(TOUCH), config.touch_dim
        if self.kind in RAW_TOUCH:
            # A checkpoint brings its own.
            self.register_buffer(
                "touch_scale", touch_scale(statistics.get(TOUCH, {})) if statistics else torch.ones(nodes)
            )
            self.touch = nn.Sequential(nn.Linear(nodes, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim))
        match self.kind:
            case "film":
                self.film = zeroed(nn.Linear(dim, 2 * width))
            case "clip":
                self.align_vision, self.align_touch = nn.Linear(width, dim), nn.Linear(dim, dim)
            case "cross_attention":
                self.node_gain, self.node_embedding = (nn.Parameter(torch.randn(nodes, dim)) for _ in range(2))
                self.to_nodes = Attention(width, dim, dim, width)
                zeroed(self.to_nodes.out)
                self.to_cells = Attention(dim, backbone.map_shape[0] + 2, dim, dim)
                self.register_buffer("pos_grid", SpatialSoftmax(backbone.map_shape).get_buffer("pos_grid"))
            case "late":
                self.saliency, shape = saliency_network(3, config.image_size)
                self.pool = SpatialSoftmax(shape, dim // 2)
                self.out = nn.Linear(dim + shape[0], dim)
            case "intermediate":
                self.saliency, shape = saliency_network(1 + max(backbone.middle_stage, 1), config.image_size)
                self.join = zeroed(nn.Conv2d(shape[0], backbone.middle_shape[0], 1))

    def jitter(self, places: Tensor) -> Tensor:
        """In training. The head then reads the hand's pose from the joints, and not from what an occluder can move."""
        return (
            places + self.keypoint_noise * torch.randn_like(places) if self.training and self.keypoint_noise else places
        )

    def view(self, backbone: Backbone, images: Tensor) -> View:
        """Runs the backbone on images that are drawn on, resized and cropped."""
        if self.kind == "intermediate":
            return View(images, backbone(images[:, :3], self.join(self.saliency(images[:, 3:]))))
        return View(images, backbone(images[:, :3] if self.kind == "late" else images))

    def forward(self, features: Tensor, views: list[View], touch: Tensor | None) -> Fused:
        """`features` are what the head has made of the views' maps, and `touch` is `[observations, nodes]`."""
        count = len(features)
        extras, loss = [features.new_zeros(count, 0)], features.new_zeros(())
        if self.kind == "late":
            for view in views:
                maps = self.saliency(view.images[:, 3:])
                # Keypoints say where, and each channel's peak says how hard.
                pooled = torch.cat([self.pool(maps).flatten(1), maps.amax((2, 3))], dim=1)
                extras.append(self.out(pooled).relu().view(count, -1))
        if self.kind in RAW_TOUCH:
            assert touch is not None
            scaled = torch.asinh(touch.clamp_min(0) / self.touch_scale)
            felt = self.touch(scaled)
            if self.kind == "film":
                scale, shift = self.film(felt)[:, None].chunk(2, dim=-1)
                features = features * (1 + scale) + shift
            else:
                extras.append(felt)
            if self.kind == "clip":
                pressed = scaled.amax(1) > PRESSED
                pairs = self.align_vision(features[pressed].mean(1)), self.align_touch(felt[pressed])
                loss = self.contrastive_weight * contrastive_loss(*pairs)
            if self.kind == "cross_attention":
                features = features + self.to_nodes(features, scaled[..., None] * self.node_gain + self.node_embedding)
                for view in views:
                    cells = view.maps.flatten(2).transpose(1, 2)
                    cells = torch.cat([cells, self.pos_grid + self.jitter(cells.new_zeros(len(cells), 1, 2))], dim=-1)
                    queries = felt.repeat_interleave(len(cells) // count, dim=0)[:, None]
                    extras.append(self.to_cells(queries, cells).view(count, -1))
        return Fused(features, torch.cat(extras, dim=1), loss)


class Attention(nn.Module):
    """Multi-head attention from `[batch, queries, query_width]` to `[batch, items, item_width]`."""

    def __init__(self, query_width: int, item_width: int, dim: int, out_width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, dim) for width in (query_width, item_width, item_width))
        self.out = nn.Linear(dim, out_width)

    def forward(self, queries: Tensor, items: Tensor) -> Tensor:
        query, key, value = (
            x.unflatten(-1, (ATTENTION_HEADS, -1)).transpose(1, 2)
            for x in (self.query(queries), self.key(items), self.value(items))
        )
        result: Tensor = self.out(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return result


def touch_scale(statistics: dict[str, Any]) -> Tensor:
    """Each node's usual reading, in its own unit. Only noise takes a reading below zero, so that measures the noise."""
    names = ["mean", "std", "q01"]
    if not statistics.keys() >= set(names):
        raise ValueError(f"`{TOUCH}` has the statistics {list(statistics)}, expected {names}: use `rgbs export`")
    mean, deviation, low = (torch.as_tensor(statistics[name], dtype=torch.float32) for name in names)
    scale = torch.maximum(torch.hypot(mean, deviation), -NOISE_MARGIN * low)
    # A node that always read zero takes the largest.
    return scale.where(scale > 0, float(scale.max()) or 1.0)


def saliency_network(depth: int, size: tuple[int, ...]) -> tuple[nn.Sequential, tuple[int, ...]]:
    """Each layer halves the map, as the ResNet's do. Also gives the shape of the result."""
    layers, channels = nn.Sequential(), 1
    for level in range(depth):
        conv = zeroed(nn.Conv2d(channels, 16 << level, 3, stride=2, padding=1))
        # S is small and sparse, and would fade under PyTorch's default weights and biases.
        nn.init.kaiming_normal_(conv.weight)
        layers.extend([conv, nn.ReLU()])
        channels, size = conv.out_channels, tuple((side + 1) // 2 for side in size)
    return layers, (channels, *size)


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def contrastive_loss(vision: Tensor, touch: Tensor) -> Tensor:
    """CLIP's: each row is to pick out its partner, in both directions. Zero for no rows."""
    logits = functional.normalize(vision) @ functional.normalize(touch).T / CONTRASTIVE_TEMPERATURE
    return -(logits.log_softmax(0) + logits.log_softmax(1)).diagonal().sum() / max(2 * len(logits), 1)
