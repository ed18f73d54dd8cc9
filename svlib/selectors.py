"""Selectors turn a batch's losses into a mask of the samples to learn from."""

import numpy as np
import torch
from torch import Tensor

from svlib import aces, hvs
from svlib.runtime.checks import check_count, check_fraction, check_losses, check_mask
from svlib.runtime.per_sample import Indices, PerSample

TINY_BATCH = 10


def clean_rate(noise_rate: float, epoch: int, ramp: int) -> float:
    """Eq. 2: lambda at epoch t = 1, 2, ..., falling to 1 - tau over T = `ramp` epochs."""
    return 1 - noise_rate * min(epoch / ramp, 1)


def smallest(values: Tensor, count: float | Tensor) -> Tensor:
    """Eq. 1: a mask of the `count` smallest values, rounded up."""
    return hvs.ranks(values) - 1 < count - 1e-4  # the margin stops 0.8 * 30 from rounding up to 25


def smallest_among(values: Tensor, among: Tensor, share: float | Tensor) -> Tensor:
    """Eq. 1 within the mask `among`: that share of its samples, by smallest value."""
    return smallest(values.detach().where(among, torch.inf), share * among.sum())


def selected_mean(losses: Tensor, keep: Tensor) -> Tensor:
    """The mean of the kept losses, or 0 if none is. Unlike `losses[keep]`, a GPU needn't stop."""
    check_losses(losses)
    return losses.where(keep.bool(), 0).sum() / keep.sum().clamp(min=1)


class Selector(PerSample):
    """Keeps everything. To write your own, subclass it and override `choose`.

    `window` is the paper's C, `noise_rate` its tau and `ramp` its T.
    """

    needs_noise_rate = False
    uses_window = False

    def __init__(
        self, num_samples: int, window: int = 10, noise_rate: float | None = None, ramp: int = 10
    ) -> None:
        super().__init__(num_samples)
        check_count("window", window, 0)
        check_count("ramp", ramp)
        if noise_rate is None and (self.needs_noise_rate or window == 0):
            raise ValueError("This method needs the share of wrong labels: pass noise_rate=0.2.")
        check_fraction("noise_rate", noise_rate or 0)
        self.window, self.noise_rate, self.ramp = int(window), float(noise_rate or 0), int(ramp)
        self.losses = torch.zeros(num_samples)  # each sample's latest loss
        self._recent = torch.zeros(0)

    @property
    def clean_rate(self) -> float:
        return clean_rate(self.noise_rate, self.epoch, self.ramp)

    def clean_share(self, values: Tensor) -> Tensor:
        """Eq. 1, which rounds up, and so would drop nothing from a batch of 4, or of 16 at 5%."""
        usual = self._visits / max(self._batches, 1)
        if usual >= TINY_BATCH and not 0 < usual * self.noise_rate < 1:
            return smallest(values, self.clean_rate * len(values))
        # Such batches, as under gradient accumulation, are ranked among those just before them.
        earlier = self._recent[-128:] if self._batches > 1 else values[:0]
        self._recent = pool = torch.cat([earlier, values])
        return smallest(pool, self.clean_rate * len(pool))[len(earlier) :]

    def choose(self, losses: Tensor, indices: Tensor) -> Tensor:
        return torch.ones_like(losses, dtype=torch.bool)

    def select(self, losses: Tensor, indices: Indices) -> Tensor:
        """A bool mask over the batch. `indices` are the samples' positions in the dataset."""
        check_losses(losses)
        indices = self.visit(indices, losses)
        self.losses[indices] = losses = losses.detach().float()
        keep = self.choose(losses, indices)
        check_mask("choose() must return", keep, len(losses))
        return keep

    def select_among(self, losses: Tensor, indices: Tensor, among: Tensor) -> Tensor:
        """For Co-teaching+: keep only samples in the mask `among`, ranking them if we can."""
        return self.select(losses, indices) & among

    def end_epoch(self, losses: Tensor | None = None) -> None:
        """Call after every epoch. `losses`, from an extra pass, replace those seen during it."""
        if losses is not None:
            if losses.shape != self.losses.shape:
                raise ValueError(f"end_epoch() needs {self.num_samples} losses, one per sample.")
            self.losses.copy_(losses.detach())
        self.next_epoch(self.losses)


class SmallLoss(Selector):
    """The small-loss criterion (the paper's baseline, HVS-L): a fixed share of every batch."""

    needs_noise_rate = True

    def choose(self, losses: Tensor, indices: Tensor) -> Tensor:
        return self.clean_share(losses)

    def select_among(self, losses: Tensor, indices: Tensor, among: Tensor) -> Tensor:
        self.select(losses, indices)
        return smallest_among(losses, among, self.clean_rate)


class HierarchicalVote(Selector):
    """HVS: small-loss for C epochs, and then the same share of each batch by smallest vote."""

    needs_noise_rate = True
    uses_window = True

    def __init__(
        self, num_samples: int, window: int = 10, noise_rate: float | None = None, ramp: int = 10
    ) -> None:
        super().__init__(num_samples, window, noise_rate, ramp)
        self.past_ranks: list[Tensor] = []  # Eq. 3, for each of the last C epochs
        self.global_votes = torch.full((num_samples,), 0.5)  # Eq. 4
        self.votes = torch.zeros(num_samples)  # Eq. 6, as last cast

    def choose(self, losses: Tensor, indices: Tensor) -> Tensor:
        # The first epoch has no past, so its local vote counts twice.
        past = self.global_votes[indices] if self.past_ranks else hvs.normalized_ranks(losses)
        self.votes[indices] = votes = hvs.hierarchical_vote(past, losses)  # lines 8 to 10
        if self.warming_up:  # lines 3 and 4
            return self.clean_share(losses)
        return self.cut(votes, indices)

    def cut(self, votes: Tensor, indices: Tensor) -> Tensor:
        return self.clean_share(self.criterion(indices))

    @property
    def warming_up(self) -> bool:
        return self.epoch <= self.window or self.window == 0

    def criterion(self, indices: Tensor) -> Tensor:
        """What it ranks a batch by, after the warm-up."""
        return self.votes[indices]

    def kept_share(self, keep: Tensor) -> float | Tensor:
        return self.clean_rate

    def select_among(self, losses: Tensor, indices: Tensor, among: Tensor) -> Tensor:
        keep = self.select(losses, indices)
        if self.warming_up:
            return smallest_among(losses, among, self.clean_rate)
        return smallest_among(self.criterion(indices), among, self.kept_share(keep))

    def end_epoch(self, losses: Tensor | None = None) -> None:
        super().end_epoch(losses)
        if self.window:
            ranks = self.global_votes.clone()  # a sample that no batch has held stays neutral
            ranks[self.seen] = hvs.normalized_ranks(self.losses[self.seen])  # line 15
            self.past_ranks = [*self.past_ranks, ranks][-self.window :]
            self.global_votes = hvs.global_vote(self.past_ranks)


class GlobalVote(HierarchicalVote):
    """HVS-G: the global vote alone."""

    def criterion(self, indices: Tensor) -> Tensor:
        return self.global_votes[indices]


class SmallVote(HierarchicalVote):
    """Algorithm 1: hierarchical votes, cut at the threshold that ACES found in the last epoch.

    Only the first C epochs use `noise_rate`. Without it they keep everything.
    """

    needs_noise_rate = False

    def __init__(
        self,
        num_samples: int,
        window: int = 10,
        noise_rate: float | None = None,
        ramp: int = 10,
        *,
        tolerance: float | None = None,
    ) -> None:
        super().__init__(num_samples, window, noise_rate, ramp)
        self.tolerance = tolerance
        self.threshold = float("nan")  # alpha
        self.mixture: list[list[float]] = []  # the last fit, in a form that a checkpoint can hold

    def cut(self, votes: Tensor, indices: Tensor) -> Tensor:
        return votes <= self.threshold  # line 11: Eq. 8

    def kept_share(self, keep: Tensor) -> float | Tensor:
        return keep.float().mean()

    def end_epoch(self, losses: Tensor | None = None) -> None:
        super().end_epoch(losses)
        if self.epoch > self.window > 0:  # line 16
            self.fit_threshold(self.votes[self.seen].cpu())

    def fit_threshold(self, votes: Tensor) -> None:
        """EM goes on from the last fit. The first starts from the warm-up's own cut, if any."""
        if aces.all_alike(votes):
            self.threshold = 2.0
            return
        start = aces.Mixture(*np.array(self.mixture)) if self.mixture else None
        if start is None and 0 < self.noise_rate < 1:
            start = aces.split_at(votes, 1 - self.noise_rate)
        fit = aces.fit_mixture(votes, self.tolerance, start)
        self.threshold, self.mixture = aces.crossing(fit), np.array(fit).tolist()


class MatchedSmallLoss(SmallVote):
    """A control: as many of each batch as small-vote would keep, but those of smallest loss."""

    def criterion(self, indices: Tensor) -> Tensor:
        return self.losses[indices]

    def cut(self, votes: Tensor, indices: Tensor) -> Tensor:
        return smallest(self.criterion(indices), super().cut(votes, indices).sum())
