"""DivideMix: set the doubtful labels aside, and learn from their samples as if unlabelled."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from svlib import aces
from svlib.data.batches import Batch
from svlib.methods.base import Method, share_of_run
from svlib.runtime.checks import (
    check_count,
    check_finite,
    check_fraction,
    check_positive,
    check_weight,
)
from svlib.runtime.engine import unwrapped
from svlib.runtime.ensemble import Ensemble
from svlib.selectors import selected_mean

if TYPE_CHECKING:
    from svlib.trainer import Run

TEMPERATURE = 0.5
RAMP = 1.6  # the unlabelled loss comes in over this many warm-ups: 16 epochs after 10
# Its authors stop EM early and widen the Gaussians, or one would shrink onto the losses near 0.
TOLERANCE, EXTRA_VARIANCE = 0.01, 5e-4


def clean_probability(losses: Tensor) -> Tensor:
    """Each sample's chance of belonging to the lower of two Gaussians fitted to the losses."""
    values = losses.cpu().numpy()
    if aces.all_alike(values):
        return torch.ones_like(losses)
    values = (values - values.min()) / np.ptp(values)
    fit = aces.fit_mixture(values, TOLERANCE)
    fit = fit._replace(stds=np.sqrt(fit.stds**2 + EXTRA_VARIANCE))
    return torch.from_numpy(fit.log_densities(values)).softmax(1)[:, 0].to(losses)


def sharpen(p: Tensor) -> Tensor:
    return F.normalize(p ** (1 / TEMPERATURE), p=1)


def imbalance(p: Tensor) -> Tensor:
    """The KL divergence from equal classes to the batch's mean prediction."""
    return -p.mean(0).clamp(min=1e-30).log().mean() - math.log(p.shape[1])


class DivideMix(Method):
    """Li et al. (2020): each of two networks divides the data for the other, which runs MixMatch.

    Both step on the same batch, in which a mask tells the labelled samples from the rest.
    """

    networks = 2
    losses: Tensor  # [network, sample]: the latest cross-entropy with the given label
    clean: Tensor  # [network, sample]: the paper's w, from the other network's losses

    def __init__(
        self,
        dividemix_warm_up: float = 0.2,
        dividemix_alpha: float = 4.0,
        dividemix_lambda: float = 25.0,
        dividemix_threshold: float = 0.5,
        dividemix_views: int = 1,
        dividemix_entropy: float = 0.0,
    ) -> None:
        check_fraction("dividemix_warm_up", dividemix_warm_up)
        check_positive("dividemix_alpha", dividemix_alpha)
        check_weight("dividemix_lambda", dividemix_lambda)
        check_fraction("dividemix_threshold", dividemix_threshold)
        check_count("dividemix_views", dividemix_views)
        check_weight("dividemix_entropy", dividemix_entropy)
        self.dividemix_warm_up = dividemix_warm_up  # as a share of the run
        self.dividemix_alpha = dividemix_alpha  # mixup's
        self.dividemix_lambda = dividemix_lambda  # the unlabelled loss's weight
        self.dividemix_threshold = dividemix_threshold
        self.dividemix_views = dividemix_views  # the paper's M
        self.dividemix_entropy = dividemix_entropy  # in the warm-up, against asymmetric noise

    @classmethod
    def preset_options(cls, preset: str, dataset: str) -> dict[str, object]:
        if preset != "paper":
            return {}
        warm_up, weight = (0.15, 150.0) if dataset == "cifar100" else (0.05, 25.0)
        return {
            "dividemix_warm_up": warm_up,
            "dividemix_alpha": 4.0,
            "dividemix_lambda": weight,
            "dividemix_views": 2,
        }

    def start(self, run: "Run") -> None:
        self.warm_epochs = share_of_run(self.dividemix_warm_up, run.settings)
        self.losses = torch.zeros(2, len(run.data.y_train))
        self.clean = torch.ones_like(self.losses)

    def start_epoch(self, run: "Run", epoch: int) -> None:
        if epoch <= self.warm_epochs:
            return
        # A warm-up's own losses lag behind its networks, and so would divide the data badly.
        if run.settings.extra_pass or epoch == self.warm_epochs + 1:
            everything = torch.arange(len(run.loader.labels), device=run.device)
            self.record([run.logits(net) for net in run.nets], run.loader.labels, everything)
        check_finite(self.losses, epoch)
        self.clean = torch.stack([clean_probability(losses) for losses in self.losses]).flip(0)

    def record(self, logits: list[Tensor], labels: Tensor, indices: Tensor) -> None:
        for losses, z in zip(self.losses, logits, strict=True):
            losses[indices] = F.cross_entropy(z, labels, reduction="none")

    def loss(self, batch: Batch, a: nn.Module, b: nn.Module) -> Tensor:
        if batch.epoch <= self.warm_epochs:
            inputs = batch.inputs()
            return self.warm_up_loss(batch, a(inputs)) + self.warm_up_loss(batch, b(inputs))
        views = [batch.inputs() for _ in range(self.dividemix_views if batch.is_augmented else 1)]
        guesses = self.guess(batch, views, [a, b])
        clean = self.clean[:, batch.indices]
        labelled = clean > self.dividemix_threshold
        batch.kept = labelled[0]
        given = torch.zeros_like(guesses[0]).scatter_(1, batch.labels[:, None], 1)
        losses = []
        for n, net in enumerate((a, b)):
            refined = guesses[n].lerp(given, clean[n, :, None])
            targets = sharpen(refined.where(labelled[n, :, None], guesses.mean(0)))
            losses.append(self.mix_match(batch, net, views, targets, labelled[n]))
        return losses[0] + losses[1]

    def warm_up_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        fit = F.cross_entropy(logits, batch.labels, label_smoothing=batch.settings.smoothing)
        return fit - self.dividemix_entropy * F.cross_entropy(logits, logits.softmax(1))

    @torch.no_grad()
    def guess(self, batch: Batch, views: list[Tensor], nets: list[nn.Module]) -> Tensor:
        """Each network's mean prediction over the views. Its losses serve the next division."""
        logits = torch.stack([torch.stack([net(view) for view in views]) for net in nets])
        self.record(list(logits[:, 0]), batch.labels, batch.indices)
        return logits.softmax(3).mean(1)

    def mix_match(
        self, batch: Batch, net: nn.Module, views: list[Tensor], targets: Tensor, labelled: Tensor
    ) -> Tensor:
        """Cross-entropy on the mixtures that are mostly labelled, and squared error on the rest."""
        inputs, targets = self.mix_up(torch.cat(views), targets.repeat(len(views), 1))
        labelled, logits = labelled.repeat(len(views)), net(inputs)
        p, smoothing = logits.softmax(1), batch.settings.smoothing
        fits = F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        errors = (p - targets).square().mean(1)
        ramp = min((batch.epoch - self.warm_epochs) / (RAMP * self.warm_epochs), 1)
        unlabelled = ramp * self.dividemix_lambda * selected_mean(errors, ~labelled)
        return selected_mean(fits, labelled) + unlabelled + imbalance(p)

    def mix_up(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        share = float(np.random.beta(self.dividemix_alpha, self.dividemix_alpha))
        share = min(share, 1 - share)  # the partner's, so that each sample stays mostly itself
        partner = torch.randperm(len(inputs), device=inputs.device)
        return inputs.lerp(inputs[partner], share), targets.lerp(targets[partner], share)

    def scored(self, *nets: nn.Module) -> nn.Module:
        return Ensemble([unwrapped(net) for net in nets])
