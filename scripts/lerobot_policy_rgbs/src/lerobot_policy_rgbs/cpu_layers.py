"""Layers that compute what PyTorch's do, to rounding, and train faster on a CPU at a small policy's sizes."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

# Winograd's F(4, 3): four outputs of a three-tap filter from six products.
TILE, PRODUCTS = 4, 6
FROM_INPUT = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
FROM_TAPS = torch.tensor([[6.0, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
TO_OUTPUT = torch.tensor([[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
# The transforms are dense across a map's side, so on larger maps they cost what the products save.
WINOGRAD_SIDES = (8, 12, 16)


def use_cpu_layers(network: nn.Module) -> None:
    """In place. The tensors and their names stay as they are."""
    faster = {nn.Conv1d: ProductConv1d, nn.Conv2d: WinogradConv2d, nn.Mish: SigmoidMish}
    for module in network.modules():
        module.__class__ = faster.get(type(module), type(module))


class WinogradConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        count, channels, height, width = input.shape
        window = (self.kernel_size, self.stride, self.padding, self.dilation, self.groups, self.bias is None)
        plain = window == ((3, 3), (1, 1), (1, 1), (1, 1), 1, True) and not torch.is_autocast_enabled("cpu")
        if not (plain and height in WINOGRAD_SIDES and width in WINOGRAD_SIDES):
            return super().forward(input)
        (spread_down, gather_down), (spread_across, gather_across) = _transforms(height), _transforms(width)
        taps = (torch.kron(FROM_TAPS, FROM_TAPS) @ self.weight.reshape(-1, 9).T).unflatten(1, (-1, channels)).mT
        x = _each(spread_down, input.permute(0, 2, 3, 1).reshape(count, height, -1))
        x = x.view(count, PRODUCTS, -1, width, channels).permute(1, 3, 0, 2, 4).reshape(PRODUCTS, width, -1)
        x = torch.bmm(_each(spread_across, x).view(PRODUCTS**2, -1, channels), taps)
        x = _each(gather_across, x.view(PRODUCTS, len(spread_across), -1))
        x = x.view(PRODUCTS, width, count, -1, self.out_channels).permute(2, 0, 3, 1, 4)
        x = _each(gather_down, x.reshape(count, len(spread_down), -1))
        return x.view(count, height, width, -1).permute(0, 3, 1, 2)


@cache
def _transforms(side: int) -> tuple[Tensor, Tensor]:
    """From a padded line of pixels to every tile's six values, ordered by value and then tile, and back."""
    tiles = side // TILE
    spread, gather = torch.zeros(PRODUCTS, tiles, side + 2), torch.zeros(side, PRODUCTS, tiles)
    for tile, start in enumerate(range(0, side, TILE)):
        spread[:, tile, start : start + PRODUCTS] = FROM_INPUT
        gather[start : start + TILE, :, tile] = TO_OUTPUT
    return spread[..., 1:-1].flatten(0, 1).contiguous(), gather.flatten(1)


def _each(matrix: Tensor, batch: Tensor) -> Tensor:
    """`matrix @ batch`, without the copies that `@` would make."""
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)


class ProductConv1d(nn.Conv1d):
    """One matrix product. Over a few rows, PyTorch's convolution spends as long again on layouts."""

    def forward(self, input: Tensor) -> Tensor:
        (taps,), (stride,), margin = self.kernel_size, self.stride, int(self.padding[0])
        rows = functional.pad(input.mT, (0, 0, margin, margin))
        starts = rows.shape[1] - taps + 1
        windows = torch.cat([rows[:, tap : tap + starts : stride] for tap in range(taps)], dim=2)
        return functional.linear(windows, self.weight.mT.flatten(1), self.bias).mT.contiguous()


class SigmoidMish(nn.Mish):
    """One exponential in place of three transcendental functions."""

    def forward(self, input: Tensor) -> Tensor:
        square = torch.sigmoid(-input).square()
        return input * (1 - square) / (1 + square)
