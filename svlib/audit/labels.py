"""Labels as people write them, turned into class numbers."""

import warnings
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix

MAX_CLASSES = 2_000
MAX_BELIEFS = 200_000_000  # samples times classes, at four bytes each


@dataclass(frozen=True)
class Labels:
    given: pd.Series  # untouched, and indexed as the report will be
    classes: pd.Index
    codes: np.ndarray  # positions in `classes`, with -1 for no label
    lookalikes: list[list[str]]


def as_array(values: object) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    return np.asarray(values)


def plain(text: str) -> str:
    """The text without its case and spaces."""
    return "".join(normalize("NFKC", text).split()).casefold()


def encode_labels(y: object, index: pd.Index) -> Labels:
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
        y = pd.Series(
            [as_array(v).item() if np.prod(np.shape(v)) == 1 else v for v in y], dtype=object
        )
        y = y if y.hasnans else y.infer_objects()  # a None must not turn 1 into 1.0
    elif not isinstance(y, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        y = y.ravel() if (y := as_array(y)).shape[1:] == (1,) else y
    if np.ndim(y) != 1 or (given := pd.Series(y)).dtype == object and given.map(is_list_like).any():
        raise ValueError(
            "Pass one label for each sample. For one-hot labels, pass y.argmax(1); for annotators' "
            "votes, their majority; for multi-label data, audit each label as a yes or no; and "
            "for a column of a table, pass label='its name'."
        )
    return given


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


def match_probabilities(probabilities: ArrayLike, labels: Labels) -> tuple[np.ndarray, Labels]:
    """A model's probabilities, and the labels with a class for each of their columns."""
    p, names = as_array(probabilities).astype(float), sorted(labels.classes)
    p = np.c_[1 - p, p] if p.shape[1:] in [(), (1,)] else p  # of the second of two classes
    if p.shape[:-1] != labels.codes.shape or p.min() < 0 or not np.allclose(p.sum(1), 1, 0.03):
        raise ValueError(
            f"Pass {len(labels.codes):,} rows of probabilities that each sum to 1, with no NaN. "
            "Logits need a softmax."
        )
    known, advice = {str(name): name for name in names}, "Name them: pass a DataFrame."
    if set(known) <= set(columns := list(map(str, getattr(probabilities, "columns", [])))):
        names = [known.get(column, column) for column in columns]
    elif set(names) <= set(range(p.shape[1])) and len(names) < p.shape[1]:
        names = list(range(p.shape[1]))
    if len(names) != p.shape[1]:
        raise ValueError(
            f"{p.shape[1]} columns of probabilities for {len(names)} classes. {advice}"
        )
    codes = np.append(pd.Index(names).get_indexer(labels.classes), -1)[labels.codes]
    counts = confusion_matrix(codes, p.argmax(1), labels=range(len(names)))
    if counts[linear_sum_assignment(-counts)].sum() > np.trace(counts) + len(p) / 4:
        raise ValueError(f"The probabilities seem not to be in the order {names[:9]}. {advice}")
    return p / p.sum(1, keepdims=True), replace(labels, classes=pd.Index(names), codes=codes)
