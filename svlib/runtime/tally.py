"""What an epoch's steps did, gathered on the device and read back once."""

import numpy as np
import torch
from torch import Tensor

from svlib.data.batches import Batch
from svlib.runtime.checks import check_finite, check_mask


class Tally:
    def __init__(self, num_samples: int, device: torch.device, drawn: Tensor | None = None) -> None:
        self.kept = torch.ones(num_samples, dtype=torch.bool, device=device)
        if drawn is not None:
            self.kept.copy_(drawn)
        self.sees_all = drawn is None
        self.fitted = torch.zeros_like(self.kept)
        self.loss = torch.zeros((), device=device)
        self.steps = self.watched = 0

    def add(self, batch: Batch, loss: Tensor) -> None:
        self.loss += loss
        self.steps += 1
        if batch.kept is not None:
            check_mask("batch.kept must be", batch.kept, len(batch.labels))
            self.kept[batch.indices] = batch.kept
        if batch.guesses is not None:
            self.fitted[batch.indices] = batch.guesses == batch.labels
            self.watched += 1

    def totals(self, epoch: int) -> tuple[np.ndarray, np.ndarray | None, float]:
        """The labels that were trusted, those that were predicted (if known), and the mean loss."""
        check_finite(self.loss, epoch)
        known = self.sees_all and self.watched == self.steps
        fitted = self.fitted.cpu().numpy() if known else None
        return self.kept.cpu().numpy(), fitted, self.loss.item() / self.steps
