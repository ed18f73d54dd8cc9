"""Reading a checkpoint's file, whichever release wrote it."""

import zipfile
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from svlib.models import MODELS, Model, build_model
from svlib.runtime.disk import check_format
from svlib.runtime.ensemble import Ensemble, count_members
from svlib.runtime.pretrained import is_timm

FORMAT = 2
FILE = "checkpoint.pt"
type Saved = dict[str, Any]  # the file's content: see docs/formats.md


def read_checkpoint(path: Path) -> Saved:
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load doesn't look at the checksums
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(damaged)
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise
    except Exception as error:  # stray bytes can raise nearly anything
        raise ValueError(f"{path} is damaged, or is not an svlib checkpoint.") from error
    check_format(saved, path, FORMAT)
    if saved["format"] == 1:
        _migrate(saved)
    return saved


def _migrate(saved: Saved) -> None:
    identity, state = saved["identity"], saved["state"]
    state["method"] |= state["method"].pop("memory")
    if identity["selector"]:
        identity["selector"] = identity["selector"].replace("'_visits': 0, '_batches': 0, ", "")
    if identity["model"] in MODELS:
        saved["sizes"] = _sizes(identity["model"], _first_network(state))


def _first_network(state: Saved) -> dict[str, Tensor]:
    return {name[2:]: weight for name, weight in state["nets"].items() if name.startswith("0.")}


def _sizes(model: str, weights: dict[str, Tensor]) -> tuple[tuple[int, ...], int]:
    """An input shape and a number of classes that give these layers. Format 1 stored neither."""
    filters = [weight.shape for weight in weights.values() if weight.ndim == 4]
    dense = [weight.shape for weight in weights.values() if weight.ndim == 2]
    if model == "mlp":
        return (dense[0][1],), dense[-1][0]
    height = width = 32 if filters[0][2] == 3 else 224  # ResNet-18 has a wider stem for large ones
    if model == "small-cnn":
        cells, scale = dense[0][1] // filters[-1][0], 2 ** len(filters)
        rows = max(n for n in range(1, 8) if cells % n == 0 and n * n <= cells)
        height, width = rows * scale, cells // rows * scale
    return (height, width, filters[0][1]), dense[-1][0]


class SavedRun:
    """A checkpoint's `history`, `model`, `kept` and `settings`, as they are on a `Run`."""

    def __init__(self, saved: Saved, model: Model | None) -> None:
        state = saved["state"]
        self.history = pd.DataFrame(state["rows"])
        self.kept = state["kept"].numpy()
        self.settings = saved["identity"]
        self.weights = state.get("scored") or _first_network(state)
        self._sizes, self._own = saved.get("sizes"), model

    @cached_property
    def model(self) -> nn.Module:
        """On the CPU, and in evaluation mode."""
        name = self.settings["model"]
        with torch.random.fork_rng([]):  # the random weights are only replaced
            if isinstance(self._own, nn.Module):
                net = deepcopy(self._own)
            elif callable(self._own):
                net = self._own()
            elif (name in MODELS or is_timm(name)) and self._sizes:
                net = build_model(name, *self._sizes)
            else:
                raise ValueError(
                    "A checkpoint holds no code, and this run had a model of your own. Pass it "
                    "again: load_run(folder, model=...)."
                )
        if (members := count_members(self.weights)) and not isinstance(net, Ensemble):
            net = Ensemble([deepcopy(net) for _ in range(members)])
        net.cpu().load_state_dict(self.weights)
        return net.eval()


def load_run(folder: str | Path, model: Model | None = None) -> SavedRun:
    """The run that `train(..., checkpoint=folder)` saved. Pass `model` if it was your own."""
    path = Path(folder).expanduser()
    path = path if path.is_file() else path / FILE
    if not path.exists():
        raise FileNotFoundError(
            f"There is no {FILE} in {folder}. train(..., checkpoint=folder) writes one; for a "
            "sweep's store, use load_results."
        )
    return SavedRun(read_checkpoint(path), model)
