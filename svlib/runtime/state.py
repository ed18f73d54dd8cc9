"""Bookkeeping for whatever remembers something about each sample from one epoch to the next."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from svlib.runtime.checks import check_count


def moved(value: Any, device: torch.device) -> Any:
    if type(value) is dict:
        return {key: moved(item, device) for key, item in value.items()}
    if isinstance(value, list):
        return [moved(item, device) for item in value]
    return value.to(device) if isinstance(value, Tensor) else value


class PerSample:
    """Counts epochs, notices a misplaced `end_epoch()`, and follows the batches to their device."""

    def __init__(self, num_samples: int) -> None:
        check_count("num_samples", num_samples)
        self.num_samples = int(num_samples)
        self.epoch = 1  # the paper's t
        self.seen = torch.zeros(num_samples, dtype=torch.bool)
        self._visits = self._batches = 0  # counted on the host, so that checking them is free

    def visit(self, indices: Any, batch: Tensor) -> Tensor:
        """Record a batch, and return its indices as a tensor beside it."""
        if self._visits >= self.num_samples:
            raise RuntimeError(
                f"All {self.num_samples} samples have been seen in this epoch already. Call "
                "end_epoch() after each epoch, and check that num_samples is the dataset's length."
            )
        indices = torch.as_tensor(indices, dtype=torch.long, device=batch.device)
        if indices.shape != batch.shape[:1]:
            raise ValueError(f"A batch of {len(batch)} needs as many indices, not {indices.shape}.")
        if self.seen.device != batch.device:
            vars(self).update(moved(vars(self), batch.device))
        self.seen.index_fill_(0, indices, True)
        self._visits += len(indices)
        self._batches += 1
        return indices

    def next_epoch(self, recorded: Tensor) -> None:
        if self._batches <= 1 and self._visits < self.num_samples / 2:
            raise RuntimeError("Call end_epoch() once after each epoch, not after each batch.")
        if 10 * self.seen.count_nonzero() < self._visits:  # labels, or places in the batch
            raise ValueError("The same few indices recur. Pass each sample's place in the dataset.")
        check_finite(recorded, self.epoch)
        self.epoch += 1
        self._visits = self._batches = 0

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["num_samples"] != self.num_samples:
            raise ValueError(
                f"This state has {state['num_samples']} samples, not {self.num_samples}."
            )
        vars(self).update(deepcopy(state))


def check_finite(values: Tensor, epoch: int) -> None:
    if not values.isfinite().all():
        raise FloatingPointError(
            f"The loss became NaN or infinite in epoch {epoch}. Lower the learning rate, and "
            "check the inputs for NaN."
        )
