"""One network learns from the samples that a selector keeps: the paper's methods, and an oracle."""

from copy import deepcopy
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from svlib.data.batches import Batch
from svlib.methods.base import Method
from svlib.runtime.checks import check_name
from svlib.selectors import (
    GlobalVote,
    HierarchicalVote,
    MatchedSmallLoss,
    Selector,
    SmallLoss,
    SmallVote,
    selected_mean,
)
from svlib.settings import Settings

if TYPE_CHECKING:
    from svlib.trainer import Run

type SelectorChoice = str | type[Selector] | Selector
SELECTORS: dict[str, type[Selector]] = {
    "small-loss": SmallLoss,
    "hvs-g": GlobalVote,
    "hvs": HierarchicalVote,
    "small-vote": SmallVote,
    "small-loss-matched": MatchedSmallLoss,
}


class Selecting(Method):
    """With the plain `Selector`, which keeps everything, this is ordinary training."""

    selector: type[Selector] | Selector = Selector  # what each of `selectors` starts as
    takes_selector = True  # whether a user may choose it
    voters = 1  # how many selectors it needs
    smoothing = 0.0
    selectors: list[Selector]

    def loss(self, batch: Batch, *nets: nn.Module) -> Tensor:
        inputs = batch.inputs()
        (losses,) = self.losses([net(inputs) for net in nets], batch.labels)
        batch.kept = self.selectors[0].select(losses, batch.indices)
        return selected_mean(losses, batch.kept)

    def losses(self, logits: list[Tensor], labels: Tensor) -> list[Tensor]:
        """What each selector judges: a loss per sample."""
        return [
            F.cross_entropy(z, labels, reduction="none", label_smoothing=self.smoothing)
            for z in logits
        ]

    def end_epoch(self, run: "Run", epoch: int) -> dict[str, float]:
        if run.settings.extra_pass and self.selector.uses_window:
            after = self.losses([run.logits(net) for net in run.nets], run.loader.labels)
            for selector, losses in zip(self.selectors, after, strict=True):
                selector.end_epoch(losses)
        else:
            for selector in self.selectors:
                selector.end_epoch()
        return {"threshold": getattr(self.selectors[0], "threshold", float("nan"))}

    def use(self, selector: SelectorChoice, settings: Settings) -> None:
        """Choose the selector, and refuse one that could not work."""
        if not issubclass(selector if isinstance(selector, type) else type(selector), Selector):
            check_name("selector (a subclass of svlib.Selector works too)", selector, SELECTORS)
        self.selector = SELECTORS[selector] if isinstance(selector, str) else selector
        self.smoothing = settings.smoothing
        window = getattr(self.selector, "window", settings.window)
        if self.selector.uses_window and window >= settings.epochs:
            raise ValueError(
                f"With window={window} and epochs={settings.epochs}, the run would never leave the "
                "warm-up. Make the window shorter than the run."
            )

    def start(self, run: "Run") -> None:
        settings, count, selector = run.settings, len(run.data.y_train), self.selector
        if isinstance(selector, type):
            tau = run.data.noise_rate if settings.noise_rate is None else settings.noise_rate
            selector = selector(count, settings.window, tau, settings.ramp)
            if isinstance(selector, SmallVote) and settings.tolerance is not None:
                selector.tolerance = settings.tolerance
        if selector.num_samples != count:
            raise ValueError(f"The selector is for {selector.num_samples} samples, not {count}.")
        if selector.epoch > 1:
            raise ValueError("This selector remembers an earlier run. Pass a new one.")
        self.selectors = [deepcopy(selector) for _ in range(self.voters)]


class CleanSamples(Selector):
    clean: Tensor

    def choose(self, losses: Tensor, indices: Tensor) -> Tensor:
        return self.clean[indices]


class Oracle(Selecting):
    """Keeps exactly the clean samples. No other method sees the true labels."""

    takes_selector = False

    def start(self, run: "Run") -> None:
        selector = CleanSamples(len(run.data.y_train))
        selector.clean = torch.as_tensor(~run.data.is_noisy)
        self.selectors = [selector]
