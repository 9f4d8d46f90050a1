"""Blobs to the S channel, as `crates/saliency` draws it."""

import math

import torch
from torch import Tensor

# A Gaussian is drawn only where it exceeds this, as in `crates/saliency`.
CUTOFF = 1e-5
REACH_SIGMAS = math.sqrt(-2 * math.log(CUTOFF))


def draw_saliency(blobs: Tensor, height: int, width: int) -> Tensor:
    """Maps `[..., height, width]` from blobs `[..., nodes * 4]`, each (u, v, amplitude, sigma) in pixels."""
    nodes = blobs.reshape(-1, blobs.shape[-1] // 4, 4).float()
    maps = nodes.new_zeros(len(nodes) * height * width)
    image, node = torch.nonzero((nodes[..., 2] > CUTOFF) & (nodes[..., 3] > 0), as_tuple=True)
    if len(image):
        u, v, amplitude, sigma = nodes[image, node, :, None].unbind(1)
        reach = math.ceil(REACH_SIGMAS * sigma.max().item())
        x, across = _profile(u, sigma, reach, width)
        y, down = _profile(v, sigma, reach, height)
        pixels = ((image[:, None] * height + y) * width)[:, :, None] + x[:, None, :]
        values = (amplitude * down)[:, :, None] * across[:, None, :]
        maps.scatter_reduce_(0, pixels.flatten(), values.flatten(), "amax")
    return maps.view(*blobs.shape[:-1], height, width)


def _profile(centre: Tensor, sigma: Tensor, reach: int, size: int) -> tuple[Tensor, Tensor]:
    """Each blob's pixels along one axis, and its bell there. A window at the edge slides into the image."""
    span = min(2 * reach + 1, size)
    pixels = (centre.round().long() - reach).clamp(0, size - span) + torch.arange(span, device=centre.device)
    bell = torch.exp(-0.5 * ((pixels - centre) / sigma) ** 2)
    # The far tails would be denormal numbers, which slow a CPU's convolutions.
    return pixels, bell * (bell > CUTOFF)
