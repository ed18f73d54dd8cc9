"""Labels as people write them, turned into class numbers."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import torch

MAX_CLASSES = 2_000
MAX_BELIEFS = 200_000_000  # samples times classes, at four bytes each


@dataclass(frozen=True)
class Labels:
    given: pd.Series  # untouched, and indexed as the report will be
    classes: pd.Index
    codes: np.ndarray  # positions in `classes`, with -1 for no label
    lookalikes: list[list[str]]


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    return np.asarray(values)


def plain(text: str) -> str:
    """The text without its case and spaces."""
    return "".join(normalize("NFKC", text).split()).casefold()


def encode_labels(y: Any, index: pd.Index) -> Labels:
    given = _as_series(y)
    if len(given) != len(index):
        raise ValueError(f"The lengths differ: {len(index):,} samples but {len(given):,} labels.")
    blank = [name for name in given.unique() if isinstance(name, str) and not name.strip()]
    codes, classes = pd.factorize(given.mask(given.isin(blank)) if blank else given, sort=True)
    _check_classes(classes, codes)
    spellings = defaultdict(list)
    for name in classes:
        spellings[plain(str(name))].append(name)
    lookalikes = [names for names in spellings.values() if len(names) > 1]
    if lookalikes:
        warnings.warn(
            f"These labels differ only in case or spaces, and count as separate classes: "
            f"{', '.join(map(str, lookalikes))}. If they mean the same, merge them and run again.",
            stacklevel=2,
        )
    return Labels(given.set_axis(index), classes, codes.astype(np.int64), lookalikes)


def _as_series(y: Any) -> pd.Series:
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if isinstance(y, list | tuple):
        y = pd.Series([as_array(v).tolist() if hasattr(v, "shape") else v for v in y], dtype=object)
        if not y.map(np.ndim).any():
            return y if y.hasnans else y.infer_objects()  # a None must not turn 1 into 1.0
        y = y.tolist()
    if isinstance(y, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(y)
    y = as_array(y)
    if y.ndim == 0 or y.shape[1:] not in [(), (1,)]:
        raise ValueError(
            f"Pass one label for each sample, not an array of shape {y.shape}. For one-hot labels, "
            "pass y.argmax(1); for a column of a table, pass label='its name'."
        )
    return pd.Series(y.ravel())


def _check_classes(classes: pd.Index, codes: np.ndarray) -> None:
    count, labelled = len(classes), np.count_nonzero(codes >= 0)
    if count < 2:
        found = f"only one class, {classes.tolist()[0]!r}" if count else "no labels"
        raise ValueError(f"Found {found}. Judging labels takes at least two classes.")
    if any(isinstance(name, float | np.floating) and np.isinf(name) for name in classes):
        raise ValueError("The labels hold infinite values. Leave a label empty if it is unknown.")
    fractions = classes.astype(str).str.fullmatch(r"\s*-?\d*[.,]\d*[1-9]\d*\s*").sum()
    if (count > 20 and (fractions > count / 2 or count > labelled / 2)) or count > MAX_CLASSES:
        raise ValueError(
            f"The label looks continuous, or like an ID: {labelled:,} samples have {count:,} "
            f"different values, such as {classes.tolist()[:3]}. Labels must be classes, at most "
            f"{MAX_CLASSES:,} of them; pandas.cut turns a measurement into classes."
        )
    if len(codes) * count > MAX_BELIEFS:
        raise ValueError(
            f"{len(codes):,} samples times {count:,} classes is past the limit of "
            f"{MAX_BELIEFS:,}. Audit a random part at a time."
        )
