"""Muon (Jordan et al., 2024), as `fast-cnn` uses it.

torch.optim.Muon takes no 4-D filters, and works in bf16 even where that must be emulated.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from svlib.runtime.device import fast_dtype

MOMENTUM = 0.6
FILTER_RATE, BIAS_RATE = 12, 3  # times the learning rate, which is that of the linear layers


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values pushed towards 1 by Newton-Schulz rounds."""
    x = matrix / (matrix.norm() + 1e-7)
    if fast_dtype(x.device) == torch.bfloat16:
        x = x.bfloat16()
    for _ in range(3):
        gram = x @ x.T
        polynomial = gram.addmm(gram, gram, beta=-4.775, alpha=2.0315)
        x = x.addmm(polynomial, x, beta=3.4445)
    return x.to(matrix.dtype)


class Muon(torch.optim.Adam):
    """Filters step as far along their gradient's faint directions as along its strong ones.

    Each must be followed by batch norm, since its length is reset. Other weights take Adam's steps.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float = 0.01) -> None:
        groups: dict[int, list[Tensor]] = {FILTER_RATE: [], BIAS_RATE: [], 1: []}
        for weight in weights:
            groups[{4: FILTER_RATE, 1: BIAS_RATE}.get(weight.ndim, 1)].append(weight)
        super().__init__([{"params": ws, "scale": k, "lr": k * lr} for k, ws in groups.items()])

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for filters in group["params"]:
            if filters.grad is not None:
                self._move(filters, filters.grad, group["lr"])
                filters.grad = None  # so that Adam passes it by
        super().step()

    def _move(self, filters: Tensor, gradient: Tensor, lr: float) -> None:
        state = self.state[filters]
        if not state:
            state.update(velocity=torch.zeros_like(filters), step=torch.zeros(()))
        velocity = torch.add(gradient, state["velocity"], alpha=MOMENTUM, out=state["velocity"])
        ahead = gradient.add(velocity, alpha=MOMENTUM)  # Nesterov's momentum
        # Batch norm ignores their length, which would only grow, and so shrink every later step.
        filters.mul_(len(filters) ** 0.5 / (filters.norm() + 1e-7))
        filters.sub_(orthogonalised(ahead.flatten(1)).view(filters.shape), alpha=lr)
