"""The Muon optimiser: momentum, orthogonalised for each weight matrix.

`torch.optim.Muon` takes no convolution and works in bfloat16, which most CPUs only emulate.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from lerobot.optim import AdamConfig, OptimizerConfig, OptimizerParams
from torch import Tensor

# The quintic Newton-Schulz iteration with the coefficients and count that `torch.optim.Muon` uses.
QUINTIC = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
# From this many columns a row, iterating on the Gram matrix takes fewer operations.
WIDE = 1.5
# The usual root mean square of an Adam update. Matching it lets one learning rate serve both.
ADAM_UPDATE_RMS = 0.2


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with its singular values moved near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = QUINTIC
    x: Tensor = matrix / matrix.norm().clamp_min(1e-12)
    # A GPU may multiply in TF32, which is too coarse for the Gram matrix's small eigenvalues.
    if x.shape[1] < WIDE * x.shape[0] or not x.is_cpu:
        for _ in range(ITERATIONS):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
        return x
    # Each step multiplies by a polynomial of the Gram matrix, so the steps can be multiplied up at that smaller size.
    gram, factors = x @ x.T, list[Tensor]()
    for _ in range(ITERATIONS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.addmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal().add_(a)
    return reduce(torch.mm, reversed(factors)) @ x


class Muon(torch.optim.AdamW):
    """Muon for linear and convolution weights, and AdamW for biases and norms. The first beta is the momentum."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim > 1 and weight.grad is not None:
                    self._update(weight, weight.grad.flatten(1), group)
                    # AdamW passes over a parameter without a gradient.
                    weight.grad = None
        super().step(closure)

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, momentum = self.state[weight], group["betas"][0]
        if not state:
            # AdamW expects a `step` in every state that it restores.
            state.update(step=torch.zeros(()), exp_avg=gradient.new_zeros(gradient.shape))
        state["exp_avg"].lerp_(gradient, 1 - momentum)
        update = orthogonalise(gradient.lerp(state["exp_avg"], momentum))
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * ADAM_UPDATE_RMS * max(update.shape) ** 0.5)


@OptimizerConfig.register_subclass("rgbs_muon")
@dataclass
class MuonConfig(AdamConfig):  # type: ignore[no-untyped-call]
    def build(self, params: OptimizerParams) -> torch.optim.Optimizer:
        return Muon(params, self.lr, self.betas, self.eps, self.weight_decay, fused=self.fused)  # type: ignore[arg-type]
