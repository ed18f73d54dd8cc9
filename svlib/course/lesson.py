"""What every notebook needs: checked parameters, checked claims and checked exercises."""

import ast
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from svlib.course.own_methods import find_methods
from svlib.course.plots import use_style
from svlib.data.catalogue import check_dataset, check_noise
from svlib.data.dataset import Data
from svlib.runtime.checks import check_count, check_name
from svlib.settings import PRESETS


class Lesson:
    """Checks the parameters in `namespace`, against the values that the prose was written for."""

    def __init__(self, namespace: dict[str, Any], **written_for: object) -> None:
        for name in _injected(namespace):
            check_name("parameter", name, written_for)
        for name, default in written_for.items():
            if name == "methods":  # a file of the user's is read now, so that a slip costs nothing
                find_methods(namespace[name])
            else:
                namespace[name] = _like(default, namespace[name], name)
        given: dict[str, Any] = {name: namespace[name] for name in written_for}
        if "dataset" in given:
            check_dataset(given["dataset"])
            check_noise(given.get("noise"), given.get("noise_rate"))
        check_name("preset", given.get("preset", "quick"), PRESETS)
        check_count("seed", given.get("seed", 0), 0)
        self.as_written = given == written_for
        torch.manual_seed(given.get("seed", 0))
        use_style()

    def claim(self, text: str, holds: object) -> None:
        """What the prose says. It must hold at the defaults; otherwise it is only reported."""
        if self.as_written and not holds:
            raise AssertionError(f"This claim no longer holds: {text}")
        print("✓" if holds else "✗ Not with these parameters:", text)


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


def expect(holds: object, hint: str) -> None:
    """One step of an exercise's check. `hint` tells the student what is wrong."""
    if not holds:
        raise AssertionError(f"Not yet. {hint}")


def attempted(*answers: object) -> None:
    """The first step of a check: a blank answer is `...`, or a function that returns nothing."""
    expect(
        all(a is not None and a is not ... for a in answers), "Fill in the ... in the cell above."
    )


def figure_one_batches(data: Data, seed: int, size: int = 30) -> list[np.ndarray]:
    """Of one epoch's random batches, those at the 90th and 10th percentile of noise."""
    order = np.random.default_rng(seed).permutation(len(data.y_train))
    batches = order[: len(order) // size * size].reshape(-1, size)
    by_noise = data.is_noisy[batches].sum(1).argsort(kind="stable")
    return [batches[by_noise[int(share * len(batches))]] for share in (0.9, 0.1)]
