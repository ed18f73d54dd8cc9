"""`mlp`'s first layer. Without it, a table's largest column drowns the others."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Standardise(nn.Flatten):
    """It changes no value until `fit` has seen the training rows."""

    centre: Tensor
    spread: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(columns))
        self.register_buffer("spread", torch.ones(columns))

    def fit(self, rows: np.ndarray) -> None:
        # By its deviation alone, a column of rare values would single out its rows for memorising.
        spread = np.maximum(rows.std(0, dtype=float), np.ptp(rows, 0) / 4)
        self.centre.copy_(torch.tensor(rows.mean(0, dtype=float)))
        self.spread.copy_(torch.tensor(np.where(spread > 0, spread, 1)))

    def forward(self, inputs: Tensor) -> Tensor:
        return (super().forward(inputs) - self.centre) / self.spread

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Weights from 0.1.0 have neither, and were trained on the rows as they came."""
        state.setdefault(f"{prefix}centre", torch.zeros_like(self.centre))
        state.setdefault(f"{prefix}spread", torch.ones_like(self.spread))
        super()._load_from_state_dict(state, prefix, *rest)


def is_standardised(model: object, shape: tuple[int, ...]) -> bool:
    """Only rows are: an image's pixels share a scale already."""
    return model == "mlp" and len(shape) == 1
