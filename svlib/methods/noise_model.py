"""The noise model: from opinions and given labels to a transition matrix and beliefs.

It is ours, not the paper's, and serves small-vote+ and the audit alike. Notebook 07 derives it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

SHARPNESS = (1.0, 1.4, 2.0, 2.8, 4.0)  # the powers of an opinion that a fit tries
EM_STEPS = 9
USUAL_RATE = 0.2  # what a blend leans to, where the labels cannot tell noise from overlap


def posterior(q: Tensor, labels: Tensor, transition: Tensor) -> Tensor:
    """Bayes' rule: the belief in each true class, given an opinion q of it and the given label."""
    joint = q * transition.T[labels]
    return joint / joint.sum(1, keepdim=True)


def sharpen(log_q: Tensor, sharpness: float) -> Tensor:
    return (sharpness * log_q).log_softmax(1).clamp(min=-40).exp()  # no class is quite impossible


def count_transitions(belief: Tensor, labels: Tensor) -> Tensor:
    """T[true, given], by counting. A class with few samples leans on the overall noise rate."""
    classes = belief.shape[1]
    counts = belief.new_zeros(classes, classes).index_add_(0, labels, belief).T
    rate = (1 - counts.trace() / counts.sum()).clamp(1e-5, 0.5)
    prior = torch.eye(classes, device=belief.device) * (1 - rate * classes / (classes - 1))
    counts = counts + classes * (prior + rate / (classes - 1))
    return counts / counts.sum(1, keepdim=True)


def fit_transition(q: Tensor, labels: Tensor) -> tuple[float, Tensor]:
    """EM, from the best guesses: the labels' mean log-likelihood under q and T, and T."""
    belief = torch.zeros_like(q).scatter_(1, q.argmax(1, keepdim=True), 1)
    for _ in range(EM_STEPS):
        transition = count_transitions(belief, labels)
        # Take each sample's own count back out: with many classes, it would vouch for itself.
        own = belief / (belief.sum(0) + len(transition))
        joint = q * (transition.T[labels] - own).clamp(min=1e-9)
        likelihood = joint.sum(1, keepdim=True)
        belief = joint / likelihood
    return likelihood.log().mean().item(), transition


def fit_noise(log_q: Tensor, labels: Tensor) -> Tensor:
    """The transition matrix under which the given labels are likeliest, at any sharpness.

    A network errs mostly where it is unsure, but noise strikes just as often where it is sure.
    Fitting the sharpness too is what tells the two apart.
    """
    fits = (fit_transition(sharpen(log_q, sharpness), labels) for sharpness in SHARPNESS)
    _, transition = max(fits, key=lambda fit: fit[0])
    transition = transition.maximum(plain_confusions(log_q, labels))
    return transition / transition.sum(1, keepdim=True)


def plain_confusions(log_q: Tensor, labels: Tensor) -> Tensor:
    """A floor for T: mistakes that are common even where the network is surest.

    Given enough data, a network learns that a 3 is "60% 3, 40% 4". That explains the labels with
    no noise at all, so the likelihood alone would let it stand.
    """
    classes, (sureness, guess) = log_q.shape[1], log_q.max(1)
    order = sureness.argsort(descending=True, stable=True)
    by_class = order[guess[order].argsort(stable=True)].split(guess.bincount().tolist())
    surest = torch.cat([rows[: len(rows) // 4 + 1] for rows in by_class])
    counted = count_transitions(F.one_hot(guess[surest], classes).to(log_q), labels[surest])
    return counted.fill_diagonal_(0) - 0.1  # less what chance and a weak network could cause


def head_start(q: Tensor, labels: Tensor) -> Tensor:
    """A weight for each class: how often it is labelled, over how often it is predicted.

    Without it, a rare or hard class is doubted, so trained on less, so doubted more.
    """
    return (labels.bincount(minlength=q.shape[1]) / (q.sum(0) + 1)).clamp(min=1e-3)


def blind_loss(labels: Tensor) -> float:
    """The cross-entropy of a guess that knows only how common each label is."""
    return -(labels.bincount() / len(labels))[labels].log().mean().item()


def doubt(belief: Tensor, labels: Tensor) -> Tensor:
    """The chance that each label is wrong. Adding up the other classes keeps tiny doubts apart."""
    return belief.scatter(1, labels[:, None], 0).sum(1).clamp(max=1)


class Blend(torch.nn.Module):
    """The same likelihood for several held-out opinions, each with a sharpness of its own.

    It can be nearly flat from "no noise" to "all noise", so priors keep the fit off both ends.
    """

    def __init__(self, models: int, labels: Tensor) -> None:
        super().__init__()
        self.share = labels.bincount() / len(labels)
        self.log_sharpness = torch.nn.Parameter(torch.full([models], 20 / models).log())
        self.bias = torch.nn.Parameter(torch.zeros_like(self.share))
        self.rate = torch.nn.Parameter(torch.tensor(-1.5))  # as log-odds; the cells depart from it
        self.cells = torch.nn.Parameter(torch.zeros(len(self.share), len(self.share)))

    def forward(self, opinions: Tensor) -> Tensor:
        """q, from opinions shaped [model, sample, class]."""
        sharpness = self.log_sharpness.exp().to(opinions)
        return sharpen(torch.tensordot(sharpness, opinions, 1) + self.bias, 1)

    def transition(self) -> Tensor:
        # Overlap confuses two classes both ways, so a one-way confusion passes sooner for noise.
        cells = self.rate + self.cells + (self.cells - self.cells.T)
        cells = cells + (self.share / (1 - self.share[:, None])).log()  # few land in a rare class
        return sharpen(cells.fill_diagonal_(0), 1)

    def loss(self, opinions: Tensor, labels: Tensor, overlap: float) -> Tensor:
        """The less sure q is (`overlap`), the less we credit noise, or any pattern in it."""
        q, transition, share = self(opinions), self.transition(), self.share
        rows, classes = q.shape
        fit = (q * transition.T[labels]).sum(1).log().double().sum()
        # As if a few more rows had been checked: some at the usual rate, and some found right.
        usual = USUAL_RATE * share.outer(share) / (1 - share.minimum(share[:, None]))
        checked = (5 + rows / 200) * (usual + (share - usual.sum(1)).diag())
        right = 4 + (40 + rows / 50) * max(overlap / (1 - 1 / classes) - 0.3, 0)
        checked = checked + right * torch.eye(classes) / classes
        fit = fit + (checked * (q.mean(0)[:, None] * transition).log()).sum()
        # Labels that are mostly random are far rarer than features that say little.
        randomness = share @ (1 - transition.diag()) / (1 - 1 / classes)
        penalty = 0.3 * max(rows, 1000) * (randomness - 0.55).relu() ** 2
        penalty = penalty + (3 + rows / 10 * max(overlap - 0.25, 0)) * self.cells.square().sum()
        sharpness = self.log_sharpness.exp()  # its prior peaks at a sum of 10 to 17
        penalty = penalty + sharpness.square().sum() / 100 - 2 * sharpness.sum().log()
        return penalty + 5 * self.bias.square().sum() - fit
