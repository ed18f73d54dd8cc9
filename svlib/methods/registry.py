"""Every method's name, as a way of stepping and a selector."""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from svlib.data.dataset import Data
from svlib.methods.base import CoTeaching, CoTeachingPlus, JoCoR, Method, O2UNet
from svlib.methods.noise_model import doubt
from svlib.methods.plus import SmallVotePlus
from svlib.runtime.checks import check_name
from svlib.selectors import SELECTORS, Selector, SmallVote
from svlib.settings import Settings

DEFAULT = "small-vote+"


class Oracle(Selector):
    """Keeps exactly the clean samples. No other method sees the true labels."""

    clean: Tensor

    def choose(self, losses: Tensor, indices: Tensor) -> Tensor:
        return self.clean[indices]


class Recorder(Selector):
    """For O2U-Net: keeps everything, but holds the losses and the rate that it will drop by."""

    needs_noise_rate = True


class Relabelling(Method):
    """small-vote+ drops nothing: every sample is trained towards what we believe its class is."""

    selectors: list[Any]

    def step(self, logits: list[Tensor], labels: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        belief = self.selectors[0].targets(logits[0], labels, indices)
        return F.cross_entropy(logits[0], belief), doubt(belief, labels) <= 0.5

    def end_epoch(self, losses: list[Tensor] | None) -> dict[str, float]:
        return super().end_epoch(None) | {"estimated_noise_rate": self.selectors[0].noise_rate}


class Recipe(NamedTuple):
    method: type[Method]
    selector: type
    takes_selector: bool = False
    version: int = 1  # raise it when results change, so that stored runs are not reused


METHODS = {
    "standard": Recipe(Method, Selector, takes_selector=True),
    **{name: Recipe(Method, selector) for name, selector in SELECTORS.items()},
    "co-teaching": Recipe(CoTeaching, SELECTORS["small-loss"], takes_selector=True),
    "co-teaching+": Recipe(CoTeachingPlus, SELECTORS["small-loss"], takes_selector=True),
    "jocor": Recipe(JoCoR, SELECTORS["small-loss"], takes_selector=True),
    "o2u-net": Recipe(O2UNet, Recorder),
    "oracle": Recipe(Method, Oracle),
    "small-vote+": Recipe(Relabelling, SmallVotePlus),
}


def pick_selector(method: str, selector: Any, settings: Settings) -> Any:
    """The selector (a class, or the user's own object) that `method` will use."""
    check_name("method", method, METHODS)
    if selector is None:
        selector = METHODS[method].selector
    elif not METHODS[method].takes_selector:
        hosts = ", ".join(name for name, recipe in METHODS.items() if recipe.takes_selector)
        raise ValueError(f"{method} makes its own selection. selector= goes with: {hosts}.")
    elif not issubclass(selector if isinstance(selector, type) else type(selector), Selector):
        check_name("selector (a subclass of svlib.Selector works too)", selector, SELECTORS)
        selector = SELECTORS[selector]
    if (
        selector.uses_window
        and (window := getattr(selector, "window", settings.window)) >= settings.epochs
    ):
        raise ValueError(
            f"With window={window} and epochs={settings.epochs}, the run would never leave the "
            "warm-up. Make the window shorter than the run."
        )
    return selector


def build_method(name: str, selector: Any, data: Data, settings: Settings) -> Method:
    selector = pick_selector(name, selector, settings)
    if selector is SmallVotePlus:  # it is never told the noise rate
        selector = SmallVotePlus(len(data.y_train), data.num_classes)
    elif isinstance(selector, type):
        tau = data.noise_rate if settings.noise_rate is None else settings.noise_rate
        extra = {"tolerance": float(settings.tolerance)} if selector is SmallVote else {}
        selector = selector(len(data.y_train), settings.window, tau, settings.ramp, **extra)
    elif selector.num_samples != len(data.y_train):
        raise ValueError(
            f"The selector is for {selector.num_samples} samples, not {len(data.y_train)}."
        )
    if isinstance(selector, Oracle):
        selector.clean = torch.as_tensor(~data.is_noisy)
    method = METHODS[name].method
    return method([deepcopy(selector) for _ in range(method.voters)], settings)
