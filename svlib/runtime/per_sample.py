"""Bookkeeping for whatever remembers something about each sample from one epoch to the next."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from svlib.runtime.attributes import attributes, move_attributes
from svlib.runtime.checks import check_count, check_finite

type Indices = Tensor | np.ndarray | Sequence[int]
MOST_PASSES = 100  # a sampler may draw more than the dataset holds, but not this many times more


class PerSample:
    """Counts epochs, notices a misplaced `end_epoch()`, and follows the batches to their device."""

    def __init__(self, num_samples: int) -> None:
        check_count("num_samples", num_samples)
        self.num_samples = int(num_samples)
        self.epoch = 1  # the paper's t
        self.seen = torch.zeros(num_samples, dtype=torch.bool)
        self._visits = self._batches = 0  # counted on the host, so that checking them is free

    def visit(self, indices: Indices, batch: Tensor) -> Tensor:
        """Record a batch, and return its indices as a tensor beside it."""
        indices = torch.as_tensor(indices, dtype=torch.long, device=batch.device)
        if indices.shape != batch.shape[:1]:
            raise ValueError(f"A batch of {len(batch)} needs as many indices, not {indices.shape}.")
        if self._visits >= self.num_samples and self._missed_the_end():
            raise RuntimeError(
                f"All {self.num_samples} samples have been seen in this epoch already. Call "
                "end_epoch() after each epoch, and check that num_samples is the dataset's length."
            )
        if self.seen.device != batch.device:
            move_attributes(self, batch.device)
        self.seen.index_fill_(0, indices, True)
        self._visits += len(indices)
        self._batches += 1
        return indices

    def _missed_the_end(self) -> bool:
        """A pass over the data meets nearly every sample; as many random draws meet 63% of them."""
        just_past = self._visits - self._visits / self._batches < self.num_samples
        if self.epoch == 1 and just_past:
            return bool(self.seen.count_nonzero() > 0.9 * self.num_samples)
        return self._visits > MOST_PASSES * self.num_samples

    def next_epoch(self, recorded: Tensor) -> None:
        if self._batches <= 1 and self._visits < self.num_samples / 2:
            raise RuntimeError("Call end_epoch() once after each epoch, not after each batch.")
        distinct, expected = int(self.seen.count_nonzero()), min(self._visits, self.num_samples)
        one_batch = self._batches > 1 and distinct <= self._visits / (self._batches - 1)
        if 10 * distinct < expected or (one_batch and 1.25 * distinct < expected):
            raise ValueError("The same few indices recur. Pass each sample's place in the dataset.")
        check_finite(recorded, self.epoch)
        self.epoch += 1
        self._visits = self._batches = 0

    def state_dict(self) -> dict[str, object]:
        return attributes(self)

    def load_state_dict(self, state: Mapping[str, object]) -> None:
        if (count := state["num_samples"]) != self.num_samples:
            raise ValueError(f"This state has {count} samples, not {self.num_samples}.")
        for name, value in deepcopy(state).items():
            setattr(self, name, value)
