"""Checks that tell a student what is wrong in one line, and take any form of a right answer."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import torch

from svlib.data.catalogue import load_dataset
from svlib.methods.base import Method
from svlib.selectors import Selector
from svlib.trainer import train


class NotYet(AssertionError):
    """Its message is the hint."""


class Exercises:
    """Remembers which of a notebook's exercises are solved."""

    def __init__(self) -> None:
        self.solved: dict[int, bool] = {}

    @contextmanager
    def check(self, number: int) -> Iterator[None]:
        """Surrounds a check. A wrong answer is an error only under the tests."""
        self.solved[number] = False
        try:
            yield
        except Exception as error:  # a student's function may raise anything
            if os.environ.get("SVLIB_STRICT_CLAIMS"):
                raise
            said = str(error).partition("\n")[0]
            cause = f"Checking your answer raised {type(error).__name__}: {said}"
            print(f"✗ Exercise {number}: not yet.", error if isinstance(error, NotYet) else cause)
        else:
            self.solved[number] = True

    def remaining(self) -> None:
        left = ", ".join(str(number) for number in sorted(self.solved) if not self.solved[number])
        if not self.solved:
            print("No exercise has been checked yet. Run the cells above.")
        else:
            print(f"Exercises still to do: {left}." if left else "✓ Every exercise is solved.")


def expect(holds: object, hint: str) -> None:
    """One step of a check. `hint` tells the student what is wrong."""
    if not holds:
        raise NotYet(hint)


def attempted(*answers: object) -> None:
    """The first step of a check: a blank answer is `...`, or a function that returns nothing."""
    blank = any(answer is None or answer is ... for answer in answers)
    expect(not blank, "Fill in the ... in the cell above.")


def numbers(answer: Any) -> np.ndarray:
    """Floats, from a number, a list, an array, a tensor or text such as "45%" and "1/2"."""
    attempted(answer)
    if isinstance(answer, torch.Tensor):
        return answer.detach().cpu().double().numpy()
    try:
        if isinstance(answer, list | tuple):
            return np.array([numbers(item) for item in answer])
        if isinstance(answer, str):
            text = answer.strip()
            value = Fraction(text[:-1]) / 100 if text.endswith("%") else Fraction(text)
            return np.asarray(float(value))
        return np.asarray(answer, dtype=float)
    except (TypeError, ValueError, ZeroDivisionError):
        raise NotYet(f"This needs numbers, and got {' '.join(repr(answer).split()):.60}.") from None


def number(answer: object) -> float:
    """One number, in any of those forms."""
    value = numbers(answer)
    expect(value.size == 1, f"This needs one number, and got {value.size}.")
    return value.item()


def shares(answer: object) -> np.ndarray:
    """Shares, given all as fractions or all as percentages."""
    values = numbers(answer)
    return values / 100 if (values > 1.001).any() else values  # a sum may end just over 1


def share(answer: object) -> float:
    """A share, given as 0.45, 45 or "45%"."""
    return shares(number(answer)).item()


def by_name(answer: Any, names: Collection[object]) -> np.ndarray:
    """A number for each name: from a Series or a dict in any order, or a list in this order."""
    wanted = [word(name) for name in names]
    if isinstance(answer, pd.DataFrame):
        answer = answer.squeeze("columns")
    if isinstance(answer, pd.Series) and isinstance(answer.index, pd.RangeIndex):
        answer = list(answer)
    hint = f"Give one number for each of: {', '.join(map(str, names))}."
    if isinstance(answer, Mapping | pd.Series):
        named = {word(name): value for name, value in answer.items()}
        expect(len(answer) == len(wanted) and set(named) == set(wanted), hint)
        answer = [named[name] for name in wanted]
    values = numbers(answer).ravel()
    expect(len(values) == len(wanted), hint)
    return values


def close(answer: object, right: object, within: float = 1e-4) -> bool:
    """Whether they have the same shape and values, whatever their types."""
    ours, theirs = numbers(right).squeeze(), numbers(answer).squeeze()
    return ours.shape == theirs.shape and bool(np.allclose(theirs, ours, rtol=0, atol=within))


def gap(ours: object, theirs: object) -> float:
    """The largest difference between two results that should be the same."""
    return float(np.abs(numbers(ours) - numbers(theirs)).max())


def word(answer: object) -> str:
    """Text with its case and punctuation evened out: "Small_Loss " is "small-loss"."""
    attempted(answer)
    return re.sub(r"[\s_-]+", "-", str(answer).strip(" .!").casefold())


def try_out(entry: Any) -> None:
    """A capstone's entry is a `Method`, or a `Selector` that prefers small losses to large ones."""
    attempted(entry)
    kind = entry if isinstance(entry, type) else type(entry)
    expect(issubclass(kind, Selector | Method), "Subclass svlib.Selector or svlib.Method.")
    if issubclass(kind, Method):
        train(load_dataset("mnist5k", "pair", 0.4), entry, "smoke", progress=False)
        return  # it runs, and only the ranking can judge it
    selector: Selector = deepcopy(entry) if isinstance(entry, Selector) else entry(1024, 4, 0.25, 4)
    random, size = torch.Generator().manual_seed(0), selector.num_samples
    noisy, kept = torch.arange(size) % 4 == 0, torch.zeros(size)
    for epoch in range(24):  # as long as a ranked run, so that any warm-up has ended
        for rows in torch.randperm(size, generator=random).split(128):
            losses = 0.01 + 0.5 * torch.rand(len(rows), generator=random) + 3 * noisy[rows]
            if epoch == 0:  # select() would call a blank a wrong mask
                attempted(deepcopy(selector).choose(losses.clone(), rows))
            kept[rows] += selector.select(losses, rows).float() / 24
        selector.end_epoch()
    clean, wrong = kept[~noisy].mean(), kept[noisy].mean()
    seen = f"On made-up losses it keeps {clean:.0%} of the small and {wrong:.0%} of the large."
    expect(clean - wrong > 0.1, f"{seen} Which of them belong to wrong labels?")
