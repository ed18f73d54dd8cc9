"""What an epoch's steps did, gathered on the device and read back once."""

import numpy as np
import torch
from torch import Tensor

from svlib.data.batches import Batch
from svlib.runtime.checks import check_finite, check_mask


class Tally:
    def __init__(self, num_samples: int, device: torch.device) -> None:
        self.kept = torch.ones(num_samples, dtype=torch.bool, device=device)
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
        fitted = self.fitted.cpu().numpy() if self.watched == self.steps else None
        return self.kept.cpu().numpy(), fitted, self.loss.item() / self.steps
