"""The one trainer. It owns epochs, device, precision, schedule, metrics and checkpoints."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from svlib import batches, metrics
from svlib import device as hardware
from svlib.checks import check_count
from svlib.data import Data
from svlib.models import build_model
from svlib.registry import DEFAULT, METHODS, build_method
from svlib.selectors import Selector
from svlib.settings import Settings, resolve
from svlib.state import check_finite
from svlib.storage import Checkpoint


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
    check_count("seed", seed, 0)
    settings = resolve(preset, data.name, **overrides)
    method = method or (DEFAULT if selector is None else "standard")
    data = data.subset(settings.train_size, settings.test_size)
    run = Run(data, method, selector, settings, int(seed), hardware.pick_device(device))
    store = (
        Checkpoint(checkpoint, identity(data, method, selector, settings, seed))
        if checkpoint
        else None
    )
    if store and (state := store.load()):
        run.load_state_dict(state)
    leader = hardware.place()[0] == 0
    silent: dict[str, Any] = {} if progress and leader else {"disable": True}
    name = f"{method} on {run.device}"
    with tqdm(
        desc=name, total=settings.epochs, initial=run.epoch, unit="epoch", leave=False, **silent
    ) as bar:
        while run.epoch < settings.epochs:
            row = run.train_epoch()
            if store and leader:
                store.save(run.state_dict())
            bar.set_postfix({k: row[k] for k in ("test_accuracy", "label_f1") if k in row})
            bar.update()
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
    names = {"method": method, "selector": getattr(selector, "__name__", selector)}
    versions = {"method_version": METHODS[method].version, "seed": int(seed)}
    return (
        names
        | versions
        | settings.plain()
        | {f"data {k}": v for k, v in data.fingerprint().items()}
    )


class Run:
    """A run, under way or finished: see `history`, `model`, `selector`, `kept` and `predict`."""

    def __init__(
        self,
        data: Data,
        method: str,
        selector: Any,
        settings: Settings,
        seed: int,
        device: torch.device,
    ) -> None:
        self.data, self.settings, self.seed, self.device = data, settings, seed, device
        self.method = build_method(method, selector, data, settings)
        self.rows: list[dict[str, float]] = []
        self.kept = np.ones(len(data.y_train), dtype=bool)  # the labels trusted in the last epoch
        hardware.join_processes(device)
        self.least = 2 * hardware.place()[1]
        check_count("batch_size", settings.batch_size, self.least)
        # A user's module may call .view(), which the faster channels-last layout breaks.
        self.channels_last = isinstance(settings.model, str)
        with self._seeded(epoch=0):
            self.nets = nn.ModuleList(map(self._new_network, range(self.method.networks))).to(
                device
            )
        self.forwards = list(self.nets)
        if hardware.place()[1] > 1:
            self.forwards = [nn.parallel.DistributedDataParallel(net) for net in self.nets]
        weights = self.nets.parameters()
        self.optimizer = (
            torch.optim.Adam(weights, fused=True)
            if settings.optimizer == "adam"
            else torch.optim.SGD(weights, momentum=0.9, weight_decay=5e-4, fused=True)
        )
        fp16 = settings.mixed_precision and hardware.fast_dtype(device) == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=fp16)
        self.labels = torch.tensor(data.y_train, device=device)
        self.x = {
            part: batches.on_device(getattr(data, f"x_{part}"), device)
            for part in ("train", "test", "val")
            if getattr(data, f"y_{part}") is not None
        }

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

    def predict(self, x: Any) -> Tensor:
        """Logits, on the CPU, for inputs like `data.x_test`."""
        x = Data(x, np.zeros(len(x), dtype=int)).x_train
        return self._evaluate(batches.on_device(x, self.device))[0].cpu()

    def train_epoch(self) -> dict[str, float]:
        start, epoch = time.perf_counter(), self.epoch + 1
        lr, batch_size = self.method.start_epoch(epoch, self.nets)
        self.optimizer.param_groups[0]["lr"] = float(lr)
        order = torch.from_numpy(
            np.random.default_rng([self.seed, epoch]).permutation(len(self.labels))
        )
        steps = batches.split(order.to(self.device), batch_size, self.least)
        kept, fitted = torch.zeros(2, len(order), dtype=torch.bool, device=self.device)
        total = torch.zeros((), device=self.device)
        with self._seeded(epoch):
            self.nets.train(True)
            for indices, images in zip(steps, self._fetch(self.x["train"], steps), strict=True):
                loss, kept[indices], fitted[indices] = self._step(images, indices)
                total += loss
            check_finite(total, epoch)  # the epoch's first read from the device
            losses = None
            if self.settings.extra_pass and self.selector.uses_window:
                losses = self.method.losses(
                    self._evaluate(self.x["train"], every=True), self.labels
                )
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
        logits = self._forward(images, len(indices), every=True)
        loss, keep = self.method.step(logits, labels, indices)
        self.optimizer.zero_grad()
        # Each process holds a part of the gradient, and DistributedDataParallel averages them.
        self.scaler.scale(loss * hardware.place()[1]).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach(), keep, logits[0].argmax(1) == labels

    def _fetch(self, x: Any, steps: list[Tensor]) -> Iterator[Tensor]:
        return batches.fetch(x, [hardware.my_share(indices) for indices in steps])

    def _forward(self, images: Tensor, batch_size: int, every: bool) -> list[Tensor]:
        inputs = batches.to_input(images, self.channels_last)
        with hardware.autocast(self.device, self.settings.mixed_precision):
            logits = [net(inputs) for net in self.forwards[: None if every else 1]]
        return [hardware.gather(z.float(), batch_size) for z in logits]  # bf16 losses would tie

    @torch.no_grad()
    def _evaluate(self, x: Any, every: bool = False) -> list[Tensor]:
        self.nets.train(False)
        steps = batches.split(
            torch.arange(len(x), device=self.device), self.settings.batch_size, self.least
        )
        parts = [
            self._forward(images, len(indices), every)
            for indices, images in zip(steps, self._fetch(x, steps), strict=True)
        ]
        return [torch.cat(logits) for logits in zip(*parts, strict=True)]

    def _scores(self, fitted: np.ndarray) -> dict[str, float]:
        scores = {}
        for part in [part for part in self.x if part != "train"]:
            predicted = self._evaluate(self.x[part])[0].argmax(1).cpu().numpy()
            scores[f"{part}_accuracy"] = float(
                (predicted == getattr(self.data, f"y_{part}")).mean()
            )
        self.nets.train(False)
        scores["kept_fraction"] = float(self.kept.mean())
        if self.data.y_true is not None:
            scores |= metrics.selection_scores(self.kept, self.data.is_noisy)
            scores |= metrics.memorisation(fitted, self.data.is_noisy)
        return scores

    def _new_network(self, number: int) -> nn.Module:
        model = self.settings.model
        if isinstance(model, str):
            net: Any = build_model(model, self.data.x_train.shape[1:], self.data.num_classes)
            return net.to(memory_format=torch.channels_last)
        if not isinstance(model, nn.Module):
            return model()
        net = deepcopy(model)  # the user's own is never changed
        for layer in net.modules() if number else ():  # identical twins would never disagree
            getattr(layer, "reset_parameters", lambda: None)()
        return net

    @contextmanager
    def _seeded(self, epoch: int) -> Iterator[None]:
        """Seed each epoch afresh, so that resuming needs no random state. The user's is restored."""
        kind = self.device.type
        devices = [] if kind == "cpu" else [self.device]
        with (
            torch.random.fork_rng(devices, device_type=kind),
            torch.backends.cudnn.flags(enabled=True, deterministic=True),
        ):
            seeds = np.random.SeedSequence([self.seed, epoch, hardware.place()[0]])
            torch.manual_seed(int(seeds.generate_state(1)[0]))
            yield

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in _SAVED}
        return parts | {"rows": self.rows, "kept": torch.from_numpy(self.kept)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in _SAVED:
            if state[name]:  # a scaler that was off saved nothing
                getattr(self, name).load_state_dict(state[name])
        self.rows, self.kept = state["rows"], state["kept"].numpy()
        self.nets.train(False)


_SAVED = ("nets", "optimizer", "scaler", "method")
