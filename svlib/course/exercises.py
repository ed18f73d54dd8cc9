"""Checks that tell a student what is wrong in one line, and take any form of a right answer."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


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
            cause = f"Checking your answer raised {type(error).__name__}: {error}"
            print(f"✗ Exercise {number}: not yet.", error if isinstance(error, NotYet) else cause)
        else:
            self.solved[number] = True

    def remaining(self) -> None:
        left = ", ".join(str(number) for number in sorted(self.solved) if not self.solved[number])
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
    """Floats, from a number, a list, an array, a tensor or text such as "45%"."""
    attempted(answer)
    if isinstance(answer, torch.Tensor):
        return answer.detach().cpu().double().numpy()
    if isinstance(answer, list | tuple):
        return np.array([numbers(item) for item in answer])
    try:
        if isinstance(answer, str) and answer.strip().endswith("%"):
            return np.asarray(float(answer.strip()[:-1]) / 100)
        return np.asarray(answer, dtype=float)
    except (TypeError, ValueError):
        raise NotYet(f"This needs numbers, and got {answer!r:.60}.") from None


def share(answer: object) -> float:
    """A share, given as 0.45, 45 or "45%"."""
    value = numbers(answer)
    expect(value.size == 1, "This needs one number.")
    return value.item() / 100 if value.item() > 1 else value.item()


def close(answer: object, right: object, within: float = 1e-4) -> bool:
    """Whether they have the same shape and values, whatever their types."""
    ours, theirs = numbers(right).squeeze(), numbers(answer).squeeze()
    return ours.shape == theirs.shape and bool(np.allclose(theirs, ours, rtol=0, atol=within))


def word(answer: object) -> str:
    """Text with its case and punctuation evened out: "Small_Loss " is "small-loss"."""
    attempted(answer)
    return re.sub(r"[\s_-]+", "-", str(answer).strip(" .!").casefold())


def sealed(answer: object) -> str:
    """A digest of a word, so that a check can know the answer without showing it."""
    return hashlib.sha256(word(answer).encode()).hexdigest()[:8]
