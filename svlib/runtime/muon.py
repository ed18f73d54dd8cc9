"""Muon (Jordan et al., 2024), as `fast-cnn` uses it.

torch.optim.Muon takes no 4-D filters, and works in bf16 even where that must be emulated.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.6
FILTER_RATE, BIAS_RATE = 12, 3  # times the learning rate, which is that of the linear layers


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values pushed towards 1 by Newton-Schulz rounds."""
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


class Muon(torch.optim.Optimizer):
    """Filters step as far along their gradient's faint directions as along its strong ones.

    Each must be followed by batch norm, since its length is reset. Other weights take Adam's steps.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float = 0.01) -> None:
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if weight.ndim == 4:
                    self._muon(weight, weight.grad, FILTER_RATE * group["lr"])
                else:
                    rate = BIAS_RATE if weight.ndim == 1 else 1
                    self._adam(weight, weight.grad, rate * group["lr"])

    def _muon(self, filters: Tensor, gradient: Tensor, lr: float) -> None:
        state = self.state[filters]
        state["velocity"] = gradient + MOMENTUM * state.get("velocity", 0)
        ahead = gradient + MOMENTUM * state["velocity"]  # Nesterov's momentum
        # Batch norm ignores their length, which would only grow, and so shrink every later step.
        filters.mul_(len(filters) ** 0.5 / (filters.norm() + 1e-7))
        filters.sub_(orthogonalised(ahead.flatten(1)).view(filters.shape), alpha=lr)

    def _adam(self, weight: Tensor, gradient: Tensor, lr: float) -> None:
        state = self.state[weight]
        state["step"] = step = state.get("step", 0) + 1
        state["mean"] = 0.9 * state.get("mean", 0) + 0.1 * gradient
        state["square"] = 0.999 * state.get("square", 0) + 0.001 * gradient**2
        spread = (state["square"] / (1 - 0.999**step)).sqrt() + 1e-8
        weight.addcdiv_(state["mean"], spread, value=-lr / (1 - 0.9**step))
