"""What a method is. To write your own, subclass `Method` and give it a `loss`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self, SupportsFloat

from torch import Tensor, nn

from svlib.settings import Settings

if TYPE_CHECKING:
    from svlib.methods.plus import SmallVotePlus
    from svlib.selectors import Selector
    from svlib.trainer import Run


class Method:
    """Turns a batch and its networks into a loss. Only `loss` is required.

    Options are whatever your `__init__` takes; it need not call `super()`. A run works on a copy,
    whose attributes follow it to its device and go into its checkpoints.
    """

    loss: Callable[..., Tensor]  # loss(self, batch, net), or (self, batch, a, b) with two networks
    networks = 1
    version = 1  # raise it when a built-in method's results change, so that no stored run is reused
    selectors: Sequence["Selector | SmallVotePlus"] = ()  # the first is `run.selector`
    _arguments: tuple[tuple[object, ...], dict[str, object]]  # for its name

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        method = super().__new__(cls)
        object.__setattr__(method, "_arguments", (args, kwargs))  # a frozen dataclass has one too
        return method

    def __init__(self) -> None:
        pass

    def start(self, run: "Run") -> None:
        """Before the first epoch, and before resuming: create memories and copies of networks."""

    def extra_epochs(self, settings: Settings) -> int:
        """How many epochs it needs for a stage of its own, before the `settings.epochs`."""
        return 0

    def schedule(self, settings: Settings, epoch: int) -> tuple[float, int]:
        """The learning rate and the batch size of epoch 1, 2, ..., counting any extra ones."""
        extra = self.extra_epochs(settings)
        if epoch <= extra:
            return falling_rate(settings, epoch, extra), settings.batch_size
        return settings.learning_rate(epoch - extra, settings.epochs), settings.batch_size

    def drawn_samples(self) -> Tensor | None:
        """A mask of the samples that this epoch's batches are drawn from, or None for all."""
        return None

    def start_epoch(self, run: "Run", epoch: int) -> None:
        """Before each epoch's steps."""

    def after_step(self, *nets: nn.Module) -> None:
        """After each update of the weights."""

    def end_epoch(self, run: "Run", epoch: int) -> Mapping[str, SupportsFloat] | None:
        """After each epoch's steps, and before its test. May return columns for the history."""

    def scored(self, *nets: nn.Module) -> nn.Module:
        """The network that is tested, and is `run.model`: one of `nets`, or a copy of one."""
        return nets[0]

    @classmethod
    def preset_options(cls, preset: str, dataset: str) -> dict[str, object]:
        """For a built-in method: the options that this preset changes."""
        return {}

    def __repr__(self) -> str:
        """Its name in results, such as Mixup(share=0.8)."""
        args, kwargs = self._arguments
        given = inspect.signature(type(self).__init__).bind_partial(self, *args, **kwargs)
        given.apply_defaults()
        values = {name: getattr(self, name, x) for name, x in list(given.arguments.items())[1:]}
        shown = ", ".join(f"{name}={_short(value)}" for name, value in values.items())
        return f"{type(self).__name__}({shown})" if shown else type(self).__name__


def falling_rate(settings: Settings, epoch: int, epochs: int) -> float:
    """For a short stage, which must end with a settled network whatever the run's schedule is."""
    return replace(settings, schedule="falling").learning_rate(epoch, epochs)


def share_of_run(share: float, settings: Settings) -> int:
    """That share of the run's epochs, and at least one."""
    return max(round(share * settings.epochs), 1)


def _short(value: object) -> str:
    """On one line, and with no address in it."""
    if getattr(value, "shape", None) == ():
        value = value.item()  # type: ignore[attr-defined]
    text = getattr(value, "__name__", None) or repr(value)
    return type(value).__name__ if len(text) > 40 or "\n" in text or " at 0x" in text else text
