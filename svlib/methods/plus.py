"""small-vote+: weigh each given label against the network's own running opinion.

This is ours, not the paper's. Notebook 07 derives it.
"""

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from svlib.data.batches import Batch
from svlib.methods.base import Method
from svlib.methods.noise_model import blind_loss, doubt, fit_noise, head_start, posterior, sharpen
from svlib.runtime.checks import check_count, check_positive
from svlib.runtime.memory import reusing_memory
from svlib.runtime.per_sample import Indices, PerSample

if TYPE_CHECKING:
    from svlib.trainer import Run

WARM_UP, WARM_UP_STEPS = 3, 24  # every label is believed for at least these epochs, and steps
MEMORY = 0.6  # the old opinion's weight in the moving average
BOLDNESS = 2  # the power of an opinion that never wavers. At 1, the labels win in the end


class SmallVotePlus(PerSample):
    """Use `loss` in place of the cross-entropy, and call `end_epoch` after each epoch."""

    def __init__(self, num_samples: int, num_classes: int, boldness: float = BOLDNESS) -> None:
        super().__init__(num_samples)
        check_count("num_classes", num_classes, 2)
        check_positive("boldness", boldness)
        self.boldness = boldness
        self.log_q = torch.zeros(num_samples, num_classes)  # the running opinion of each sample
        self.labels = torch.zeros(num_samples, dtype=torch.long)
        self.steady = torch.zeros(num_samples)  # 1 where the last guess repeated the opinion's
        self.sharpness, self.transition = 1.0, torch.eye(num_classes)
        self.head_start = torch.ones(num_classes)

    def loss(self, logits: Tensor, labels: Tensor, indices: Indices) -> Tensor:
        """The cross-entropy against what we believe, rather than against the given labels."""
        return F.cross_entropy(logits.float(), self.targets(logits, labels, indices))

    def targets(self, logits: Tensor, labels: Tensor, indices: Indices) -> Tensor:
        if logits.shape[1:] != self.log_q.shape[1:] or labels.shape != logits.shape[:1]:
            raise ValueError(
                f"Pass {self.log_q.shape[1]} logits and one class number for each sample, not "
                f"logits of shape {tuple(logits.shape)} and labels of {tuple(labels.shape)}."
            )
        indices, labels = self.visit(indices, logits), labels.long()
        now, before = logits.detach().float().log_softmax(1), self.log_q[indices]
        log_q = now.lerp(before, MEMORY if self.epoch > 1 else 0)
        self.steady[indices] = (now.argmax(1) == before.argmax(1)).float()
        self.log_q[indices], self.labels[indices] = log_q, labels
        return self.believe(log_q, labels)

    def believe(self, log_q: Tensor, labels: Tensor) -> Tensor:
        return posterior(sharpen(log_q, self.sharpness) * self.head_start, labels, self.transition)

    def end_epoch(self) -> None:
        warming_up = self.epoch < WARM_UP or self.epoch * self._batches < WARM_UP_STEPS
        self.next_epoch(self.log_q)
        # On the CPU, where sums always add up in the same order, so that a seed repeats.
        log_q, labels = self.log_q[self.seen].cpu(), self.labels[self.seen].cpu()
        # A network that often changes its mind is often wrong, and may not overrule as freely.
        sharpness = self.boldness * self.steady[self.seen].mean().item()
        if warming_up or sharpness <= 1 or not self._beats_a_blind_guess(log_q, labels):
            return
        self.sharpness, device = sharpness, self.log_q.device
        self.transition = fit_noise(log_q, labels).to(device)
        self.head_start = head_start(sharpen(log_q, sharpness), labels).to(device)

    def _beats_a_blind_guess(self, log_q: Tensor, labels: Tensor) -> bool:
        """A network that has yet to do so would blame the labels, for good."""
        if self.transition.trace() < len(self.transition):  # it has done so before
            return True
        return F.cross_entropy(log_q, labels).item() < blind_loss(labels)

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


class Relabelling(Method):
    """small-vote+ drops nothing: every sample is trained towards what we believe its class is."""

    version = 2
    selectors: list[SmallVotePlus]

    def start(self, run: "Run") -> None:
        boldness = BOLDNESS / max(1 - run.settings.smoothing, 0.5)  # smoothing blunts an opinion
        self.selectors = [SmallVotePlus(len(run.data.y_train), run.data.num_classes, boldness)]

    def loss(self, batch: Batch, net: nn.Module) -> Tensor:
        logits = net(batch.inputs())
        belief = self.selectors[0].targets(logits, batch.labels, batch.indices)
        batch.kept = doubt(belief, batch.labels) <= 0.5
        return F.cross_entropy(logits, belief, label_smoothing=batch.settings.smoothing)

    def end_epoch(self, run: "Run", epoch: int) -> dict[str, float]:
        with reusing_memory(run.device):
            self.selectors[0].end_epoch()
        return {"threshold": float("nan"), "estimated_noise_rate": self.selectors[0].noise_rate}
