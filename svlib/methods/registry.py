"""The built-in methods by name, and the checks that turn a call to `train` into a plan."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svlib.methods.base import Method
from svlib.methods.dividemix import DivideMix
from svlib.methods.o2u_net import O2UNet
from svlib.methods.plus import Relabelling
from svlib.methods.robust_losses import ELR, GCE, Forward
from svlib.methods.selecting import SELECTORS, Oracle, Selecting, SelectorChoice
from svlib.methods.two_networks import CoTeaching, CoTeachingPlus, JoCoR
from svlib.runtime.checks import check_count, check_name
from svlib.settings import Settings, resolve

DEFAULT = "small-vote+"
METHODS: dict[str, type[Method]] = {
    "standard": Selecting,
    **dict.fromkeys(SELECTORS, Selecting),  # each with the selector of its name
    "co-teaching": CoTeaching,
    "co-teaching+": CoTeachingPlus,
    "jocor": JoCoR,
    "o2u-net": O2UNet,
    "gce": GCE,
    "forward": Forward,
    "elr": ELR,
    "dividemix": DivideMix,
    "oracle": Oracle,
    "small-vote+": Relabelling,
}


def default_options(name: str) -> dict[str, object]:
    """A built-in method's options are the arguments of its `__init__`."""
    _, *parameters = inspect.signature(METHODS.get(name, Method).__init__).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


OPTIONS = {option: name for name in METHODS for option in default_options(name)}  # and their owners


@dataclass(frozen=True)
class Plan:
    """A request for a run, checked and filled in from its preset."""

    name: str
    method: Method
    selector: SelectorChoice | None  # as the user gave it
    settings: Settings
    options: dict[str, object]
    is_own: bool = False

    @property
    def selector_name(self) -> str:
        if isinstance(self.selector, str | None):
            return self.selector or ""
        return getattr(self.selector, "__name__", type(self.selector).__name__)


def make_plan(
    method: str | Method | type[Method] | None,
    selector: SelectorChoice | None = None,
    preset: str = "quick",
    dataset: str = "",
    overrides: Mapping[str, Any] = {},
) -> Plan:
    """An option goes to the method that owns it, so one sweep can carry them all."""
    settings = resolve(preset, dataset, overrides.get("model"))
    # torch, JSON and checkpoints want Python's own numbers.
    overrides = {k: v.item() if isinstance(v, np.generic) else v for k, v in overrides.items()}
    for key, value in overrides.items():
        check_name("setting", key, [*settings.plain(), *OPTIONS])
        if key in OPTIONS:
            METHODS[OPTIONS[key]](**{key: value})  # which refuses a bad value
    settings = replace(settings, **{k: v for k, v in overrides.items() if k not in OPTIONS})

    method = method or (DEFAULT if selector is None else "standard")
    if selector is not None and not _takes_selector(method):
        hosts = ", ".join(filter(_takes_selector, METHODS))
        raise ValueError(f"{method} makes its own selection. selector= goes with: {hosts}.")
    if isinstance(method, type) and issubclass(method, Method):
        method = method()
    if isinstance(method, Method):
        _check_own(method)
        return Plan(Method.__repr__(method), method, None, settings, {}, is_own=True)

    check_name("method (a subclass of svlib.Method works too)", method, METHODS)
    name, family = str(method), dataset.removesuffix("-lossy").removesuffix("5k")
    options = default_options(name) | METHODS[name].preset_options(preset, family)
    options |= {key: value for key, value in overrides.items() if key in options}
    built = METHODS[name](**options)
    if isinstance(built, Selecting):
        built.use(SELECTORS.get(name, built.selector) if selector is None else selector, settings)
    return Plan(name, built, selector, settings, options)


def _takes_selector(method: object) -> bool:
    if isinstance(method, str):
        check_name("method", method, METHODS)
        return method not in SELECTORS and getattr(METHODS[method], "takes_selector", False)
    return False


def _check_own(method: Method) -> None:
    check_count("networks", method.networks)
    for hook, _ in inspect.getmembers(Method, inspect.isfunction):
        if not hook.startswith("_") and not callable(getattr(method, hook)):
            raise TypeError(f"self.{hook} hides svlib.Method's {hook}(). Give it another name.")
    try:
        inspect.signature(method.loss).bind("batch", *range(method.networks))
    except (AttributeError, TypeError) as error:
        nets = ", ".join("abcdefgh"[: method.networks]) if method.networks > 1 else "net"
        raise TypeError(
            f"With networks = {method.networks}, {type(method).__name__} must define "
            f"loss(self, batch, {nets})."
        ) from error
