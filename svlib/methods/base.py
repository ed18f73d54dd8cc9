"""A method says how one or two networks make a step from a batch and a selector."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from svlib.runtime.checks import check_count
from svlib.runtime.state import moved
from svlib.selectors import Selector, smallest
from svlib.settings import Settings, sawtooth


def selected_mean(losses: Tensor, keep: Tensor) -> Tensor:
    """The mean of the kept losses, or 0 if none is. Unlike `losses[keep]`, a GPU needn't stop."""
    return (losses * keep).sum() / keep.sum().clamp(min=1)


class Method:
    """One network learns from the samples that its selector keeps."""

    networks = 1
    voters = 1  # how many selectors it needs

    def __init__(self, selectors: list[Selector], settings: Settings) -> None:
        self.selectors, self.settings = selectors, settings
        self.memory: dict[str, Any] = {}  # whatever else a checkpoint must hold

    def losses(self, logits: list[Tensor], labels: Tensor) -> list[Tensor]:
        """What each selector judges: a loss per sample."""
        return [F.cross_entropy(z, labels, reduction="none") for z in logits]

    def step(self, logits: list[Tensor], labels: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        """The loss to descend, and a mask of the given labels that were trusted."""
        (losses,) = self.losses(logits, labels)
        keep = self.selectors[0].select(losses, indices)
        return selected_mean(losses, keep), keep

    def start_epoch(self, epoch: int, nets: nn.Module) -> tuple[float, int]:
        """This epoch's learning rate and batch size."""
        return self.settings.learning_rate(epoch, self.settings.epochs), self.settings.batch_size

    def end_epoch(self, losses: list[Tensor] | None) -> dict[str, float]:
        """`losses` are the extra pass's, if one was made. Returns extra columns of the history."""
        for n, selector in enumerate(self.selectors):
            selector.end_epoch(losses[n]) if losses else selector.end_epoch()
        return {"threshold": getattr(self.selectors[0], "threshold", float("nan"))}

    def state_dict(self) -> dict[str, Any]:
        return {"memory": self.memory, "selectors": [s.state_dict() for s in self.selectors]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.memory = state["memory"]
        for selector, saved in zip(self.selectors, state["selectors"], strict=True):
            selector.load_state_dict(saved)


class CoTeaching(Method):
    """Han et al. (2018): each of two networks learns from what the other selects."""

    networks = voters = 2

    def step(self, logits: list[Tensor], labels: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        losses = self.losses(logits, labels)
        keep = [self.pick(n, logits, losses[n], indices) for n in (0, 1)]
        return selected_mean(losses[0], keep[1]) + selected_mean(losses[1], keep[0]), keep[0]

    def pick(self, n: int, logits: list[Tensor], losses: Tensor, indices: Tensor) -> Tensor:
        return self.selectors[n].select(losses, indices)


class CoTeachingPlus(CoTeaching):
    """Yu et al. (2019): Co-teaching, but only among the samples on which the two disagree."""

    def pick(self, n: int, logits: list[Tensor], losses: Tensor, indices: Tensor) -> Tensor:
        if self.selectors[n].epoch <= self.settings.plain_epochs:
            return super().pick(n, logits, losses, indices)
        disagree = logits[0].argmax(1) != logits[1].argmax(1)
        among = disagree | ~disagree.any()  # with no disagreement, the whole batch
        return self.selectors[n].select_among(losses, indices, among)


class JoCoR(Method):
    """Wei et al. (2020): two networks share one loss, which also pulls them to agree."""

    networks = 2

    def losses(self, logits: list[Tensor], labels: Tensor) -> list[Tensor]:
        first, second = super().losses(logits, labels)
        log_p, log_q = (z.log_softmax(1) for z in logits)
        symmetric_kl = ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(1)
        weight = self.settings.jocor_lambda
        return [(1 - weight) * (first + second) + weight * symmetric_kl]


class O2UNet(Method):
    """Huang et al. (2019): pre-train, rank samples under a cyclic rate, drop the worst, retrain.

    The three stages share the run's epochs: a fifth, the rest of the first half, the second half.
    """

    def start_epoch(self, epoch: int, nets: nn.Module) -> tuple[float, int]:
        settings, memory, (selector,) = self.settings, self.memory, self.selectors
        check_count("O2U-Net's epochs", settings.epochs, 2)  # one to rank, and one to retrain
        pretrained, ranked = settings.epochs // 5, settings.epochs // 2
        if epoch <= pretrained:
            return settings.learning_rate(1, settings.epochs), settings.batch_size
        if epoch == pretrained + 1:
            memory["weights"] = {name: w.clone() for name, w in nets.state_dict().items()}
            memory["total"] = torch.zeros(selector.num_samples)
        elif epoch <= ranked + 1:  # the last epoch's losses, less their mean
            memory["total"] += (selector.losses - selector.losses.mean()).cpu()
        if epoch <= ranked:
            lr = sawtooth(epoch - pretrained, settings.cycle, 0.01, 0.001)
            return lr, settings.o2u_batch_size
        if epoch == ranked + 1:
            clean_count = (1 - selector.noise_rate) * selector.num_samples
            memory["keep"] = smallest(memory["total"], clean_count)
            nets.load_state_dict(memory.pop("weights"))
        memory["keep"] = moved(memory["keep"], next(nets.parameters()).device)
        return settings.learning_rate(epoch - ranked, settings.epochs - ranked), settings.batch_size

    def step(self, logits: list[Tensor], labels: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        (losses,) = self.losses(logits, labels)
        keep = self.selectors[0].select(losses, indices)
        keep = self.memory["keep"][indices] if "keep" in self.memory else keep
        return selected_mean(losses, keep), keep
