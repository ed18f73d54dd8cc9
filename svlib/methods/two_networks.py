"""The paper's competitors that train two networks at once."""

import torch
from torch import Tensor, nn

from svlib.data.batches import Batch
from svlib.methods.selecting import Selecting, SelectorChoice
from svlib.runtime.checks import check_count, check_fraction
from svlib.selectors import SmallLoss, selected_mean
from svlib.settings import Settings


class CoTeaching(Selecting):
    """Han et al. (2018): each of two networks learns from what the other selects."""

    networks = voters = 2
    selector = SmallLoss

    def loss(self, batch: Batch, *nets: nn.Module) -> Tensor:
        inputs = batch.inputs()
        logits = [net(inputs) for net in nets]
        losses = self.losses(logits, batch.labels)
        keep = [self.pick(n, logits, losses[n], batch.indices) for n in (0, 1)]
        batch.kept = keep[0]
        return selected_mean(losses[0], keep[1]) + selected_mean(losses[1], keep[0])

    def pick(self, n: int, logits: list[Tensor], losses: Tensor, indices: Tensor) -> Tensor:
        return self.selectors[n].select(losses, indices)


class CoTeachingPlus(CoTeaching):
    """Yu et al. (2019): after `plain_epochs`, Co-teaching only where the two disagree."""

    def __init__(self, plain_epochs: int = 4) -> None:
        check_count("plain_epochs", plain_epochs, 0)
        self.plain_epochs = plain_epochs

    @classmethod
    def preset_options(cls, preset: str, dataset: str) -> dict[str, object]:
        papers = {"mnist": 0, "cifar100": 5}.get(dataset, 20)
        return {"plain_epochs": {"smoke": 1, "trial": 2, "gpu": 6, "paper": papers}.get(preset, 4)}

    def use(self, selector: SelectorChoice, settings: Settings) -> None:
        super().use(selector, settings)
        if self.selector.uses_window:  # in version 1, votes were not ranked among disagreements
            self.version = 2

    def pick(self, n: int, logits: list[Tensor], losses: Tensor, indices: Tensor) -> Tensor:
        if self.selectors[n].epoch <= self.plain_epochs:
            return super().pick(n, logits, losses, indices)
        disagree = logits[0].argmax(1) != logits[1].argmax(1)
        among = disagree | ~disagree.any()  # with no disagreement, the whole batch
        return self.selectors[n].select_among(losses, indices, among)


class JoCoR(Selecting):
    """Wei et al. (2020): two networks share one loss, of which `jocor_lambda` is for agreeing."""

    networks = 2
    selector = SmallLoss

    def __init__(self, jocor_lambda: float = 0.5) -> None:
        check_fraction("jocor_lambda", jocor_lambda)
        self.jocor_lambda = jocor_lambda

    @classmethod
    def preset_options(cls, preset: str, dataset: str) -> dict[str, object]:
        papers = {"mnist": 0.95, "cifar100": 0.85}.get(dataset, 0.9)
        return {"jocor_lambda": papers} if preset == "paper" else {}

    def losses(self, logits: list[Tensor], labels: Tensor) -> list[Tensor]:
        first, second = super().losses(logits, labels)
        log_p, log_q = (torch.log_softmax(z, 1) for z in logits)
        symmetric_kl = ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(1)
        return [(1 - self.jocor_lambda) * (first + second) + self.jocor_lambda * symmetric_kl]
