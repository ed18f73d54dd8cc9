"""The one trainer. It owns epochs, device, precision, schedule, metrics and checkpoints."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from svlib import metrics, models
from svlib.data import batches
from svlib.data.dataset import Data
from svlib.methods.registry import DEFAULT, METHODS, build_method
from svlib.runtime import device as hardware
from svlib.runtime.checkpoints import Checkpoint
from svlib.runtime.checks import check_count
from svlib.runtime.state import check_finite
from svlib.selectors import Selector
from svlib.settings import Settings, resolve

_BAR = "{l_bar}{bar}| epoch {n:.2f}/{total} [{elapsed}<{remaining}{postfix}]"
_SAVED = ("nets", "optimizer", "scaler", "method")


def train(
    data: Data,
    method: str | None = None,
    preset: str = "quick",
    seed: int = 0,
    *,
    selector: Any = None,
    checkpoint: str | Path | None = None,
    device: str | torch.device = "auto",
    progress: bool = True,
    on_epoch: Callable[["Run"], Any] | None = None,
    **overrides: Any,
) -> "Run":
    """Train on `data`'s given labels. Any field of `Settings` overrides the preset's.

    The method is small-vote+ unless you name one, or pass a `selector` for a single network.
    With a `checkpoint` folder, the same call again resumes. `on_epoch(run)` follows each epoch.
    """
    if not isinstance(data, Data):
        raise TypeError("train() takes svlib.Data(x_train, y_train), or load_dataset()'s result.")
    check_count("seed", seed, 0)
    settings = resolve(preset, data.name, **overrides)
    method = method or (DEFAULT if selector is None else "standard")
    data = data.subset(settings.train_size, settings.test_size)
    run = Run(data, method, selector, settings, int(seed), hardware.pick_device(device))
    store, leader = None, hardware.place()[0] == 0
    if checkpoint:
        own = {"model": repr(run.model)} if callable(settings.model) else {}
        store = Checkpoint(checkpoint, identity(data, method, selector, settings, seed) | own)
        store.encode(run.state_dict())  # what can't be saved fails now, not after an epoch
        if state := store.load():
            run.load_state_dict(state)
    style: dict[str, Any] = {"bar_format": _BAR, "initial": run.epoch, "miniters": 0}
    style |= {} if progress and leader else {"disable": True}
    with tqdm(None, f"{method} on {run.device}", settings.epochs, leave=False, **style) as bar:
        while run.epoch < settings.epochs:
            row = run.train_epoch(bar.update)
            if store and leader:
                store.save(run.state_dict())
            bar.n = run.epoch
            bar.set_postfix({k: row[k] for k in ("test_accuracy", "label_f1") if k in row})
            if on_epoch:
                on_epoch(run)
    return run


def identity(
    data: Data, method: str, selector: Any, settings: Settings, seed: int
) -> dict[str, Any]:
    """Everything that decides a run's outcome, bar the hardware."""
    if isinstance(selector, Selector):
        plain = {k: v for k, v in vars(selector).items() if isinstance(v, int | float | str)}
        selector = f"{type(selector).__name__}({plain})"
    return {
        "method": str(method),
        "selector": getattr(selector, "__name__", selector),
        "method_version": METHODS[method].version,
        "seed": int(seed),
        **settings.plain(),
        **{f"data {name}": digest for name, digest in data.fingerprint().items()},
    }


class Run:
    """A run, under way or finished: see `history`, `model`, `selector`, `kept` and `predict`."""

    def __init__(
        self, data: Data, method: str, selector: Any, settings: Settings, seed: int,
        device: torch.device,
    ) -> None:  # fmt: skip
        self.data, self.settings, self.seed, self.device = data, settings, seed, device
        hardware.join_processes(device)
        self.processes = hardware.place()[1]
        self.least = 2 * self.processes  # batch norm needs two samples in each process
        check_count("The number of classes", data.num_classes, 2)
        check_count("The number of training samples", len(data.y_train), self.least)
        for name in ("batch_size", "o2u_batch_size")[: 2 if method == "o2u-net" else 1]:
            check_count(name, getattr(settings, name), self.least)
        self.method = build_method(method, selector, data, settings)
        if self.selector.epoch > 1:
            raise ValueError("This selector remembers an earlier run. Pass a new one.")
        self.rows: list[dict[str, float]] = []
        self.kept = np.ones(len(data.y_train), dtype=bool)  # the labels trusted in the last epoch

        with hardware.seeded(device, seed, epoch=0):
            sizes = self.method.networks, data.x_train.shape[1:], data.num_classes
            self.nets = models.networks(settings.model, *sizes).to(device)
        wrap = nn.parallel.DistributedDataParallel
        self.forwards = [wrap(net) if self.processes > 1 else net for net in self.nets]
        weights = self.nets.parameters()
        self.optimizer = (
            torch.optim.Adam(weights, fused=True)
            if settings.optimizer == "adam"
            else torch.optim.SGD(weights, momentum=0.9, weight_decay=5e-4, fused=True)
        )
        fp16 = settings.mixed_precision and hardware.fast_dtype(device) == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=fp16)

        self.labels = torch.tensor(data.y_train, device=device)
        parts = [p for p in ("train", "test", "val") if getattr(data, f"y_{p}") is not None]
        self.x = {part: batches.on_device(getattr(data, f"x_{part}"), device) for part in parts}

    @property
    def epoch(self) -> int:
        return len(self.rows)

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows)

    @property
    def model(self) -> nn.Module:
        """The network, or the first of two."""
        return self.nets[0]

    @property
    def selector(self) -> Any:
        return self.method.selectors[0]

    @torch.no_grad()
    def predict(self, x: Any) -> Tensor:
        """Logits, on the CPU, for inputs like `data.x_test`. It waits for no other process."""
        self.nets.train(False)
        x = batches.on_device(self.data.as_inputs(x), self.device)
        images = batches.fetch(x, self._in_order(len(x)))
        return torch.cat([self._logits(self.model, batch).cpu() for batch in images])

    def train_epoch(self, advance: Callable[[float], Any] = lambda share: None) -> dict[str, float]:
        """One pass of Algorithm 1's outer loop. `advance` hears what share of it each step was."""
        epoch, count = self.epoch + 1, len(self.labels)
        order = torch.from_numpy(np.random.default_rng([self.seed, epoch]).permutation(count))
        kept, fitted = torch.zeros(2, count, dtype=torch.bool, device=self.device)
        total = torch.zeros((), device=self.device)
        with hardware.seeded(self.device, self.seed, epoch):
            start = time.perf_counter()
            lr, batch_size = self.method.start_epoch(epoch, self.nets)
            self.optimizer.param_groups[0]["lr"] = float(lr)
            steps = batches.split(order.to(self.device), batch_size, self.least)
            self.nets.train(True)
            with hardware.reusing_memory(self.device):
                for indices, images in self._my_shares(self.x["train"], steps):
                    loss, kept[indices], fitted[indices] = self._step(images, indices)
                    total += loss
                    advance(1 / (len(steps) + 1))
            check_finite(total, epoch)  # the epoch's first read from the device

            self.nets.train(False)
            losses = None
            if self.settings.extra_pass and self.selector.uses_window:
                losses = self.method.losses(self._evaluate("train", self.forwards), self.labels)
            with hardware.reusing_memory(self.device):
                extras = self.method.end_epoch(losses)
            self.kept = kept.cpu().numpy()
            row = {"epoch": epoch, **self._scores(fitted.cpu().numpy()), **extras}
        row |= {"train_loss": total.item() / len(steps), "lr": float(lr)}
        self.rows.append(row | {"seconds": time.perf_counter() - start})
        return row

    def _step(self, images: Tensor, indices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Nothing here reads from the device, so a GPU never waits for Python."""
        labels = self.labels[indices]
        images = batches.augment(images, self.settings.shift, self.settings.flip)
        logits = [hardware.gather(self._logits(net, images), len(labels)) for net in self.forwards]
        loss, keep = self.method.step(logits, labels, indices)
        self.optimizer.zero_grad()
        # Each process holds a part of the gradient, and DistributedDataParallel averages them.
        self.scaler.scale(loss * self.processes).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach(), keep, logits[0].argmax(1) == labels

    def _logits(self, net: nn.Module, images: Tensor) -> Tensor:
        # A user's module may call .view(), which the faster channels-last layout breaks.
        inputs = batches.to_input(images, channels_last=isinstance(self.settings.model, str))
        with hardware.autocast(self.device, self.settings.mixed_precision):
            logits = net(inputs)
        wanted = (len(inputs), self.data.num_classes)
        if (got := getattr(logits, "shape", type(logits))) != wanted:
            raise ValueError(f"The model must give a logit for each class, {wanted}, not {got}.")
        return logits.float()  # bf16 losses would tie

    def _in_order(self, count: int) -> list[Tensor]:
        order = torch.arange(count, device=self.device)
        return batches.split(order, self.settings.batch_size, self.least)

    def _my_shares(self, x: Any, steps: list[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each whole batch's indices, with the images that are this process's to work on."""
        return zip(steps, batches.fetch(x, list(map(hardware.my_share, steps))), strict=True)

    @torch.no_grad()
    def _evaluate(self, part: str, nets: list[Any]) -> list[Tensor]:
        pieces = [
            [hardware.gather(self._logits(net, images), len(indices)) for net in nets]
            for indices, images in self._my_shares(self.x[part], self._in_order(len(self.x[part])))
        ]
        return [torch.cat(logits) for logits in zip(*pieces, strict=True)]

    def _scores(self, fitted: np.ndarray) -> dict[str, float]:
        scores = {}
        for part in list(self.x)[1:]:
            predicted = self._evaluate(part, self.forwards[:1])[0].argmax(1).cpu().numpy()
            scores[f"{part}_accuracy"] = float(np.mean(predicted == vars(self.data)[f"y_{part}"]))
        scores["kept_fraction"] = float(self.kept.mean())
        if self.data.y_true is not None:
            scores |= metrics.selection_scores(self.kept, self.data.is_noisy)
            scores |= metrics.memorisation(fitted, self.data.is_noisy)
        return scores

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in _SAVED}
        return parts | {"rows": self.rows, "kept": torch.from_numpy(self.kept)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in _SAVED:
            if state[name]:  # a scaler that was off saved nothing
                getattr(self, name).load_state_dict(state[name])
        self.rows, self.kept = state["rows"], state["kept"].numpy()
        self.nets.train(False)
