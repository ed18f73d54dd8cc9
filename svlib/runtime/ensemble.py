"""Several networks, scored as one."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


class Ensemble(nn.Module):
    """The mean of its members' logits. It shares their weights, and starts in their mode."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.ensemble_members = nn.ModuleList(members)
        self.training = members[0].training

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([net(inputs).float() for net in self.ensemble_members]).mean(0)


def count_members(weight_names: Iterable[str]) -> int:
    """How many networks a state_dict holds if it is an Ensemble's, and otherwise 0."""
    paths = [name.split(".") for name in weight_names]
    return len({path[1] for path in paths if path[0] == "ensemble_members"})
