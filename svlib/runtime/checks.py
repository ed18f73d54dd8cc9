"""Errors that name their cause, worded the same everywhere."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from torch import Tensor

MOST_CLASSES = 100_000  # beyond this the labels are ids, and a layer as wide would fill the memory
EMPTY_CLASSES = 100  # more than this, and most of them all, means that a label is a slip or a code


def check_name(kind: str, name: object, valid: Iterable[str]) -> None:
    valid = list(valid)
    if name not in valid:
        close = get_close_matches(str(name).lower(), valid, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(valid)}.")


def check_fraction(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a fraction from 0 to 1 (40% is 0.4), not {value!r}.")


def check_positive(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a number above 0, not {value!r}.")


def check_weight(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be a number, 0 or more, not {value!r}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_losses(losses: "Tensor") -> None:
    if losses.ndim != 1:
        fix = "call .mean(1) or .squeeze(1)" if losses.ndim else "pass reduction='none'"
        raise ValueError(f"Pass one loss per sample, not shape {tuple(losses.shape)}: {fix}.")


def check_mask(what: str, mask: object, length: int) -> None:
    if str(getattr(mask, "dtype", "")) != "torch.bool" or getattr(mask, "shape", ()) != (length,):
        raise TypeError(f"{what} a bool tensor, with one value for each of {length} samples.")


def check_finite(values: "Tensor", epoch: int) -> None:
    if not values.isfinite().all():
        raise FloatingPointError(
            f"The loss became NaN or infinite in epoch {epoch}. Lower the learning rate, and "
            "check the inputs for NaN."
        )


def as_labels(labels: ArrayLike, name: str = "labels") -> np.ndarray:
    y = np.asarray(labels)
    whole = y.ndim == 1 and len(y) and y.dtype.kind in "iu"
    if not whole or y.min() < 0 or y.max() >= MOST_CLASSES:
        raise ValueError(f"{name} must be a list of class numbers 0, 1, ... under {MOST_CLASSES}.")
    return y.astype(np.int64, copy=False)


def count_classes(used: np.ndarray) -> int:
    """From the distinct labels, when nobody has named the classes."""
    if used.max() - len(used) > max(len(used), EMPTY_CLASSES):
        raise ValueError(
            f"There is a label {used.max()}, but only {len(used)} different labels. Number the "
            "classes 0, 1, ... without gaps, or name them all."
        )
    return int(used.max()) + 1


def name_left_out(reasons: dict[str, str]) -> None:
    named = [f"{what} ({why})" for what, why in reasons.items()]
    more = f"; and {len(named) - 20:,} more" if len(named) > 20 else ""
    if named:
        warnings.warn(f"Left out: {'; '.join(named[:20])}{more}.", stacklevel=4)
