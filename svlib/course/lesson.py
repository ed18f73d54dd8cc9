"""What every notebook needs: checked parameters, checked claims and checked exercises."""

import ast
import os
import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from svlib.course.exercises import Exercises
from svlib.course.own_methods import find_methods
from svlib.course.plots import use_style
from svlib.data.catalogue import check_dataset, check_noise
from svlib.data.dataset import Data
from svlib.runtime.checks import check_count, check_name
from svlib.settings import PRESETS

UNITS = {  # how a claim shows what it measured
    "%": (100, "{:.1f}%"),
    "points": (100, "{:+.1f} points"),
    "times": (1, "{:.2f} times"),
    "": (1, "{:.3g}"),
}


class Verdict(int):
    """True or false, but not shown again when a claim is a cell's last line."""

    def _ipython_display_(self) -> None:
        pass


class Lesson(Exercises):
    """Checks the parameters in `namespace`, against the values that the prose was written for."""

    def __init__(self, namespace: dict[str, Any], **written_for: object) -> None:
        super().__init__()
        for name in _injected(namespace):
            check_name("parameter", name, written_for)
        for name, default in written_for.items():
            if name == "methods":  # a file of the user's is read now, so that a slip costs nothing
                find_methods(namespace[name])
            elif name != "seeds":
                namespace[name] = _like(default, namespace[name], name)
        given: dict[str, Any] = {name: namespace[name] for name in written_for}
        if "dataset" in given:
            check_dataset(given["dataset"])
            check_noise(given.get("noise"), given.get("noise_rate"))
        check_name("preset", given.get("preset", "quick"), PRESETS)
        check_count("seed", given.get("seed", 0), 0)
        self.seeds = _read_seeds(given.get("seeds", ""), given.get("seed", 0))
        self.as_written = given == written_for
        if not self.as_written:  # with no noise, a claim may have nothing to measure, and says so
            warnings.filterwarnings("ignore", "Mean of empty slice|.* in scalar divide|F-score is")
        torch.manual_seed(given.get("seed", 0))
        use_style()

    def claim(
        self,
        text: str,
        measured: ArrayLike,
        above: float = -np.inf,
        below: float = np.inf,
        unit: str = "%",
    ) -> Verdict:
        """Whether this run bears out the prose: all of `measured` is true, or within the bounds.

        A false claim only tells the student. It is an error under the tests, at the defaults.
        """
        values = np.asarray(measured)
        if values.dtype == bool:
            holds = bool(values.size and values.all())
            evidence = f" (measured: {values.sum():,} of {values.size:,})" if values.ndim else ""
        elif (above, below) == (-np.inf, np.inf):
            raise TypeError("A claim about a number needs a bound: pass above= or below=.")
        else:
            holds = bool(values.size and ((values > above) & (values < below)).all())
            scale, form = UNITS[unit]
            ends = ["nothing" if np.isnan(x) else form.format(scale * x) for x in np.unique(values)]
            evidence = f" (measured: {' to '.join(dict.fromkeys(ends[:1] + ends[-1:]))})"
        if not holds and self.as_written and os.environ.get("SVLIB_STRICT_CLAIMS"):
            raise AssertionError(f"This claim no longer holds: {text}{evidence}")
        print("✓" if holds else "✗ Not in this run:", text + evidence)
        return Verdict(holds)


def _injected(namespace: dict[str, Any]) -> list[str]:
    """The names that papermill set. It would only warn about one that the notebook lacks."""
    cells = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
    nodes = [node for cell in cells[-1:] for node in ast.walk(ast.parse(cell))]
    return [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


def _like(default: object, value: Any, name: str) -> object:
    """`value` in the type of `default`: papermill passes "false" and "1e-3" as text."""
    kind: type = type(default)
    if isinstance(value, str) and kind in (bool, int, float):
        with suppress(ValueError, SyntaxError):  # refused below
            value = ast.literal_eval(value.capitalize())
    if (kind is float and type(value) is int) or (kind is str and type(value) in (int, float)):
        value = kind(value)
    if default is not None and type(value) is not kind:
        raise ValueError(f"The parameter {name} must be like {default!r}, not {value!r}.")
    return value


def _read_seeds(seeds: object, seed: int) -> list[int]:
    """From a number, a list, or text such as "0, 1, 2". With none, it is `seed` alone."""
    if not (words := re.findall(r"[^\s,;\[\]()]+", str(seeds))):
        return [seed]
    if seed:
        raise ValueError("Give seed or seeds, not both.")
    if not all(word.isdecimal() for word in words):
        raise ValueError(f"seeds must be whole numbers, as in '0, 1, 2', not {seeds!r}.")
    return list(map(int, words))


def figure_one_batches(data: Data, seed: int, size: int = 30) -> list[np.ndarray]:
    """Of one epoch's random batches, those at the 90th and 10th percentile of noise."""
    order = np.random.default_rng(seed).permutation(len(data.y_train))
    batches = order[: len(order) // size * size].reshape(-1, size)
    by_noise = data.is_noisy[batches].sum(1).argsort(kind="stable")
    return [batches[by_noise[int(share * len(batches))]] for share in (0.9, 0.1)]
