"""small-vote+: weigh each given label against the network's own running opinion."""

from torch import Tensor


def posterior(q: Tensor, labels: Tensor, transition: Tensor) -> Tensor:
    """Bayes' rule: the belief in each true class, given an opinion q of it and the given label."""
    joint = q * transition.T[labels]
    return joint / joint.sum(1, keepdim=True)
