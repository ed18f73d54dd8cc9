"""A run's data on its device, and the batches that a method is given."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from svlib.data.dataset import Data, Inputs
from svlib.data.images import ImageFiles
from svlib.data.views import augment, distorted, is_colour, to_input
from svlib.runtime import processes
from svlib.runtime.checks import check_count, check_mask
from svlib.runtime.device import memory_format
from svlib.settings import Settings


@dataclass
class Batch:
    """What a method's `loss` is given. Everything in it is on the run's device."""

    stored: Tensor  # the samples as the data holds them
    labels: Tensor  # the given ones
    indices: Tensor  # the samples' places in the dataset
    epoch: int  # from 1
    settings: Settings
    kept: Tensor | None = None  # a method that selects sets this to a mask of the labels it trusts
    guesses: Tensor | None = None  # the first network's, for the first view that it was shown
    _views: list[Tensor] = field(default_factory=list)

    def inputs(
        self, shift: int | None = None, flip: bool | None = None, distort: bool | None = None
    ) -> Tensor:
        """A fresh view at each call, augmented as the settings say unless you say otherwise."""
        shift = self.settings.shift if shift is None else shift
        flip = self.settings.flip if flip is None else flip
        distort = self.settings.distort if distort is None else distort
        layout = memory_format(self.settings.model, self.stored.device)
        in_turn = self.settings.alternate and is_colour(self.stored)
        mirrored = self._turn_to_mirror() if in_turn else None
        view = to_input(augment(self.stored, shift, flip, mirrored), layout)
        if distort and is_colour(self.stored):
            view = distorted(view)
        self._views.append(view)
        return view

    def _turn_to_mirror(self) -> Tensor:
        """A scrambled half of the samples, and the other half in the next epoch or view."""
        scrambled = self.indices * 2654435761 >> 16
        return (scrambled + self.epoch + len(self._views)) % 2 == 1

    @property
    def is_augmented(self) -> bool:
        """Whether two views can differ."""
        shifted = self.settings.shift > 0 and self.stored.ndim == 4
        return shifted or (self.settings.flip or self.settings.distort) and is_colour(self.stored)

    def watching(self, net: nn.Module) -> AbstractContextManager[object]:
        """Notes `guesses` in passing, which spares the history a pass of its own."""

        def note(net: nn.Module, inputs: tuple[Tensor, ...], logits: Tensor) -> None:
            if self.guesses is None and any(x is view for x in inputs for view in self._views):
                self.guesses = logits.argmax(1)

        return net.register_forward_hook(note)


class Loader:
    """A run's data on its device, in batches."""

    def __init__(self, data: Data, settings: Settings, device: torch.device) -> None:
        processes.join_processes(device)
        self.settings, self.device = settings, device
        self.least = 2 * processes.count()  # batch norm needs two samples in each process
        check_count("The number of classes", data.num_classes, 2)
        check_count("The number of training samples", len(data.y_train), self.least)
        check_count("batch_size", settings.batch_size, self.least)
        self.labels = torch.tensor(data.y_train, device=device)
        self.parts = {part: on_device(x, device) for part, x in data.inputs().items()}
        if settings.flip and self._is_grey_in_three_channels():  # as image files always come
            self.settings = replace(settings, flip=False)

    def _is_grey_in_three_channels(self) -> bool:
        some = torch.linspace(0, len(self.labels) - 1, 32, device=self.device).long().unique()
        [images] = fetch(self.parts["train"], [some], shared=False)
        return is_colour(images) and bool((images == images[..., :1]).all())

    def shuffled(
        self, batch_size: int, seed: int, epoch: int, drawn: Tensor | None = None
    ) -> Iterator[Batch]:
        """An epoch's batches: of every sample, or only of those in the mask `drawn`."""
        order = np.random.default_rng([seed, epoch]).permutation(len(self.labels))
        if drawn is not None:
            check_mask("drawn_samples() must return", drawn, len(order))
            order = order[drawn.cpu().numpy()[order]]
            check_count("The number of samples drawn", len(order), self.least)
        steps = split(torch.from_numpy(order).to(self.device), batch_size, self.least)
        for indices, stored in zip(steps, fetch(self.parts["train"], steps), strict=True):
            yield Batch(stored, self.labels[indices], indices, epoch, self.settings)

    def in_order(self, part: str) -> Iterator[Tensor]:
        return self._plain(self.parts[part], shared=True)

    def of_new_inputs(self, x: Inputs) -> Iterator[Tensor]:
        return self._plain(on_device(x, self.device), shared=False)

    def _plain(self, x: Tensor | ImageFiles, shared: bool) -> Iterator[Tensor]:
        order = torch.arange(len(x), device=self.device)
        layout = memory_format(self.settings.model, self.device)
        for stored in fetch(x, split(order, self.settings.batch_size, self.least), shared):
            yield to_input(stored, layout)


def on_device(x: Inputs, device: torch.device) -> Tensor | ImageFiles:
    """Arrays move to the device once, and stay uint8 there. Files stay on disk."""
    if isinstance(x, ImageFiles):
        return x
    return torch.from_numpy(np.require(x, requirements=["C", "W"])).to(device)


def split(order: Tensor, batch_size: int, least: int) -> list[Tensor]:
    """Batches of indices. A last one of under `least` joins the one before: batch norm needs 2."""
    batches = list(order.split(batch_size))
    if len(batches) > 1 and len(batches[-1]) < least:
        batches[-2:] = [torch.cat(batches[-2:])]
    return batches


def fetch(
    x: Tensor | ImageFiles, batches: Sequence[Tensor], shared: bool = True
) -> Iterator[Tensor]:
    """If `shared`, each process decodes only its part of a batch of files."""
    if not isinstance(x, ImageFiles):
        yield from (x.index_select(0, batch) for batch in batches)
        return
    mine = [processes.my_share(batch) if shared else batch for batch in batches]
    on_host = torch.cat(mine).cpu().split([len(rows) for rows in mine])
    for batch, pixels in zip(batches, x.stream(rows.tolist() for rows in on_host), strict=True):
        images = torch.from_numpy(pixels).to(batch.device)  # on MPS, non_blocking corrupts them
        yield processes.gather(images, len(batch)) if shared else images
