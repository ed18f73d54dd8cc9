"""small-vote+: weigh each given label against the network's own running opinion.

This is ours, not the paper's. Notebook 07 derives it.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from svlib.checks import check_count
from svlib.state import PerSample

WARM_UP = 3  # epochs in which every label is believed
MEMORY = 0.6  # the old opinion's weight in the moving average
SHARPNESS = (0.7, 1.0, 1.2, 1.4, 1.7, 2.0)  # above 2, an early mistake can never be undone
TIE_BREAK = 0.01  # under heavy noise all fit alike, and the blunt ones lead to memorising
EM_STEPS = 9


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


def fit_noise(log_q: Tensor, labels: Tensor) -> tuple[float, Tensor]:
    """The sharpness and the transition matrix under which the given labels are likeliest.

    A network errs mostly where it is unsure, but noise strikes just as often where it is sure.
    Fitting both at once is what tells the two apart.
    """
    guesses = torch.zeros_like(log_q).scatter_(1, log_q.argmax(1, keepdim=True), 1)
    # A small set is memorised sooner, which flatters the blunt fits more.
    fits, lean = [], TIE_BREAK * min(max(4000 / len(labels), 1), 4)
    for sharpness in SHARPNESS:
        q, belief = sharpen(log_q, sharpness), guesses
        for _ in range(EM_STEPS):
            transition = count_transitions(belief, labels)
            # Take each sample's own count back out: with many classes, it would vouch for itself.
            own = belief / (belief.sum(0) + len(transition))
            joint = q * (transition.T[labels] - own).clamp(min=1e-9)
            likelihood = joint.sum(1, keepdim=True)
            belief = joint / likelihood
        fits.append((likelihood.log().mean().item() + lean * sharpness, sharpness, transition))
    _, sharpness, transition = max(fits, key=lambda fit: fit[0])
    transition = transition.maximum(plain_confusions(log_q, labels))
    return sharpness, transition / transition.sum(1, keepdim=True)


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


def head_start(log_q: Tensor, labels: Tensor) -> Tensor:
    """A weight for each class that is labelled more often than it is predicted.

    Without it, a rare or hard class is doubted, so trained on less, so doubted more.
    """
    given, guessed = (c.bincount(minlength=log_q.shape[1]) for c in (labels, log_q.argmax(1)))
    return (given / (guessed + 1)).clamp(min=1)


def doubt(belief: Tensor, labels: Tensor) -> Tensor:
    """The chance that each label is wrong. Adding up the other classes keeps tiny doubts apart."""
    return belief.scatter(1, labels[:, None], 0).sum(1).clamp(max=1)


class SmallVotePlus(PerSample):
    """Use `loss` in place of the cross-entropy, and call `end_epoch` after each epoch."""

    uses_window = False

    def __init__(self, num_samples: int, num_classes: int) -> None:
        super().__init__(num_samples)
        check_count("num_classes", num_classes, 2)
        self.log_q = torch.zeros(num_samples, num_classes)  # the running opinion of each sample
        self.labels = torch.zeros(num_samples, dtype=torch.long)
        self.sharpness, self.transition = 1.0, torch.eye(num_classes)
        self.head_start = torch.ones(num_classes)

    def loss(self, logits: Tensor, labels: Tensor, indices: Any) -> Tensor:
        """The cross-entropy against what we believe, rather than against the given labels."""
        return F.cross_entropy(logits.float(), self.targets(logits, labels, indices))

    def targets(self, logits: Tensor, labels: Tensor, indices: Any) -> Tensor:
        if logits.shape[1:] != self.log_q.shape[1:] or labels.shape != logits.shape[:1]:
            raise ValueError(
                f"Pass {self.log_q.shape[1]} logits and one class number for each sample, not "
                f"logits of shape {tuple(logits.shape)} and labels of {tuple(labels.shape)}."
            )
        indices, labels = self.visit(indices, logits), labels.long()
        now = logits.detach().float().log_softmax(1)
        log_q = now.lerp(self.log_q[indices], MEMORY if self.epoch > 1 else 0)
        self.log_q[indices], self.labels[indices] = log_q, labels
        return self.believe(log_q, labels)

    def believe(self, log_q: Tensor, labels: Tensor) -> Tensor:
        return posterior(sharpen(log_q, self.sharpness) * self.head_start, labels, self.transition)

    def end_epoch(self) -> None:
        self.next_epoch(self.log_q)
        if self.epoch > WARM_UP:
            # On the CPU, where sums always add up in the same order, so that a seed repeats.
            seen = self.log_q[self.seen].cpu(), self.labels[self.seen].cpu()
            self.sharpness, transition = fit_noise(*seen)
            self.transition = transition.to(self.log_q.device)
            self.head_start = head_start(*seen).to(self.log_q.device)

    @property
    def belief(self) -> Tensor:
        """For each sample, the probability of each true class."""
        return self.believe(self.log_q, self.labels)

    @property
    def scores(self) -> Tensor:
        """For each sample, the probability that its given label is wrong."""
        return doubt(self.belief, self.labels) * self.seen

    @property
    def suggested_labels(self) -> Tensor:
        return self.belief.argmax(1)

    @property
    def noise_rate(self) -> float:
        return self.scores[self.seen].mean().item()
