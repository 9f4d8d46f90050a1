"""Plans whose first `joints` columns are offsets from the newest state, all in normalised units.

A head that gives positions must first learn to copy the state, and its error in that moves the robot. Rows that lie
fewer periods ahead have smaller offsets, and are the ones that get executed, so they are magnified.
"""

import torch
from torch import Tensor

# An offset this many periods ahead is not magnified.
UNIT_OFFSET_PERIODS = 16


def to_offsets(actions: Tensor, state: Tensor, joints: int, past_rows: int = 0) -> Tensor:
    """From `[batch, rows, actions]` and `[batch, state]`. The present is row `past_rows`."""
    offsets = (actions[..., :joints] - state[:, None, :joints]) / _reach(actions, past_rows)
    return torch.cat([offsets, actions[..., joints:]], dim=-1)


def from_offsets(rows: Tensor, state: Tensor, joints: int) -> Tensor:
    """Of rows from the present on."""
    return torch.cat([state[:, None, :joints] + _reach(rows, 0) * rows[..., :joints], rows[..., joints:]], dim=-1)


def _reach(rows: Tensor, past_rows: int) -> Tensor:
    periods = (torch.arange(rows.shape[1], device=rows.device) - past_rows).abs() + 1
    return (periods / UNIT_OFFSET_PERIODS).sqrt()[:, None]
