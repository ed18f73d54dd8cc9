"""The one trainer: Algorithm 1's two loops, around whatever a method makes of each batch."""

import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from svlib import metrics
from svlib.data.batches import Batch, Loader
from svlib.data.dataset import Data, Inputs
from svlib.methods.base import Method
from svlib.methods.plus import SmallVotePlus
from svlib.methods.registry import Plan, make_plan
from svlib.methods.selecting import SelectorChoice
from svlib.runtime.attributes import move_attributes
from svlib.runtime.checkpoints import Checkpoint
from svlib.runtime.checks import check_count
from svlib.runtime.device import pick_device, seeded
from svlib.runtime.engine import Engine, unwrapped
from svlib.runtime.memory import giving_memory_back
from svlib.runtime.progress import progress_bar
from svlib.runtime.tally import Tally
from svlib.selectors import Selector


def train(
    data: Data | str | Path,
    method: str | Method | None = None,
    preset: str = "quick",
    seed: int = 0,
    *,
    selector: SelectorChoice | None = None,
    checkpoint: str | Path | None = None,
    device: str | torch.device | None = None,
    progress: bool = True,
    on_epoch: Callable[["Run"], object] | None = None,
    **overrides: object,
) -> "Run":
    """Train on `data`'s given labels. `overrides` are fields of `Settings`, or a method's options.

    The method is small-vote+ unless you give one, or pass a `selector` for a single network.
    With a `checkpoint` folder, the same call again resumes. `on_epoch(run)` follows each epoch.
    """
    data = Data.from_folder(data) if isinstance(data, str | Path) else data
    if not isinstance(data, Data):
        raise TypeError("train() takes svlib.Data(x, y), load_dataset()'s result, or a folder.")
    check_count("seed", seed, 0)
    plan = make_plan(method, selector, preset, data.name, overrides)
    run = Run(data, plan, int(seed), pick_device(device))
    store = Checkpoint(checkpoint, run) if checkpoint else None  # which resumes the run

    title, epochs = f"{plan.name} on {run.device}", run.epochs
    with progress_bar(title, epochs, "epoch", progress, run.epoch) as bar, giving_memory_back():
        bar.forecasts = preset not in ("smoke", "quick")
        while run.epoch < epochs:  # line 1 of Algorithm 1
            row = run.train_epoch(bar.advance)
            bar.reach(run.epoch, row.get("test_accuracy"))
            if store:
                store.save()
            if on_epoch:
                on_epoch(run)
    return run


class Run:
    """A run, under way or finished: see `history`, `model`, `selector`, `kept` and `predict`."""

    def __init__(self, data: Data, plan: Plan, seed: int, device: torch.device) -> None:
        self.plan, self.settings, self.seed, self.device = plan, plan.settings, seed, device
        self.data = data.subset(self.settings.train_size, self.settings.test_size)
        self.method = deepcopy(plan.method)  # so that the caller's can start another run
        self.rows: list[dict[str, float]] = []
        self.kept = np.ones(len(self.data.y_train), dtype=bool)  # the labels trusted last epoch
        self.loader = Loader(self.data, self.settings, device)
        with seeded(device, seed, epoch=0):
            self.engine = Engine(self.data, self.settings, self.method.networks, device)
            self.nets = self.engine.nets
            self.method.start(self)
        move_attributes(self.method, device)

    def train_epoch(
        self, advance: Callable[[float], object] = lambda share: None
    ) -> dict[str, float]:
        """One turn of Algorithm 1's outer loop, whose lines the comments count."""
        epoch, start = self.epoch + 1, time.perf_counter()
        with seeded(self.device, self.seed, epoch):
            lr, batch_size = self.method.schedule(self.settings, epoch)  # 17
            self.method.start_epoch(self, epoch)
            drawn = self.method.drawn_samples()
            tally = Tally(len(self.kept), self.device, drawn)
            with self.engine.training(lr, self.method):
                for batch in self.loader.shuffled(batch_size, self.seed, epoch, drawn):  # 2, 6, 7
                    tally.add(batch, self.step(batch))
                    advance(len(batch.labels) / len(self.kept))
                self.kept, fitted, loss = tally.totals(epoch)
            extras = self.method.end_epoch(self, epoch) or {}  # 15 and 16
            scores = self._scores(fitted) | {name: float(x) for name, x in extras.items()}
        costs = {"train_loss": loss, "lr": float(lr), "seconds": time.perf_counter() - start}
        self.rows.append({"epoch": epoch, **scores, **costs})
        return self.rows[-1]

    def step(self, batch: Batch) -> Tensor:
        """Nothing here reads from the device, so a GPU never waits for Python."""
        with batch.watching(self.nets[0]):
            loss = self.method.loss(batch, *self.nets)  # 3, 4 and 8 to 11: see selectors.py
        self.engine.descend(loss)  # 12
        self.method.after_step(*self.nets)
        return loss.detach()

    @property
    def epoch(self) -> int:
        """How many epochs are finished."""
        return len(self.rows)

    @property
    def epochs(self) -> int:
        """How many there will be."""
        return self.method.extra_epochs(self.settings) + self.settings.epochs

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows)

    @property
    def model(self) -> nn.Module:
        """The network that is scored: the first, unless the method chooses another."""
        return unwrapped(self.method.scored(*self.nets))

    @property
    def selector(self) -> Selector | SmallVotePlus | None:
        return next(iter(self.method.selectors), None)

    def predict(self, x: Inputs) -> Tensor:
        """Logits, on the CPU, for inputs like `data.x_test`. It waits for no other process."""
        batches = self.loader.of_new_inputs(self.data.as_inputs(x))
        return self.engine.logits(self.model, batches, shared=False).cpu()

    def logits(self, net: nn.Module, part: str = "train") -> Tensor:
        """For a method: `net`'s logits for a whole part of the data, with no augmentation."""
        return self.engine.logits(net, self.loader.in_order(part))

    def _scores(self, fitted: np.ndarray | None) -> dict[str, float]:
        scores = {}
        for part, labels in (("test", self.data.y_test), ("val", self.data.y_val)):
            if labels is not None:
                guesses = self.logits(self.model, part).argmax(1).cpu().numpy()
                scores[f"{part}_accuracy"] = float(np.mean(guesses == labels))
        scores["kept_fraction"] = float(self.kept.mean())
        if self.data.y_true is not None:
            scores |= metrics.selection_scores(self.kept, self.data.is_noisy)
            if fitted is not None:
                scores |= metrics.memorisation(fitted, self.data.is_noisy)
        return scores
