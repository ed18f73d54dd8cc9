"""The Hierarchical Voting Scheme: Eqs. 3 to 6."""

import torch
from torch import Tensor


def ranks(values: Tensor) -> Tensor:
    """1 for the smallest value, up to n for the largest. Of two equal values, the first wins."""
    order = values.argsort(stable=True)
    return torch.empty_like(order).scatter_(
        0, order, torch.arange(1, len(order) + 1, device=order.device)
    )


def normalized_ranks(losses: Tensor) -> Tensor:
    """Rank / count: Eq. 3 over the training set, and the local vote of Eq. 5 over a batch."""
    return ranks(losses) / len(losses)


def global_vote(past_ranks: list[Tensor]) -> Tensor:
    """Eq. 4: each sample's mean normalised rank over the last C epochs."""
    return sum(past_ranks[1:], start=past_ranks[0]) / len(past_ranks)


def hierarchical_vote(global_votes: Tensor, losses: Tensor) -> Tensor:
    """Eq. 6: a batch's global votes plus its local votes, from 0 to 2."""
    return global_votes + normalized_ranks(losses)
