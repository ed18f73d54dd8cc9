"""Whatever holds a user's samples, opened as a table or as pictures."""

import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse
from torch.utils.data import DataLoader, IterableDataset

from svlib.audit.files import check_columns, read_table
from svlib.audit.labels import Labels, as_array, encode_labels
from svlib.audit.photos import Folder, Pictures, split_item
from svlib.data.images import IMAGE_NAME

MAX_CELLS = 400_000_000


def open_labelled(x: Any, y: Any, label: Hashable) -> tuple[pd.DataFrame | Pictures, Labels]:
    if y is not None and label is not None:
        raise ValueError("Pass the labels as y or name their column with label=, not both.")
    if isinstance(x, str | Path):
        if y is not None:
            raise ValueError("A path brings its own labels. For a table, pass label='COLUMN'.")
        x = read_table(path, label) if (path := Path(x).expanduser()).is_file() else path
    samples, own = open_samples(x)
    if label is not None or y is None and isinstance(x, pd.DataFrame):
        if isinstance(samples, Pictures):
            raise ValueError("label= names a column of a table, but these are images.")
        check_columns([label], samples.columns)
        samples, y = samples.drop(columns=[label]), samples[label]
    if y is None and all(value is None for value in own):
        raise ValueError("The labels are missing: pass y, or give each class a folder.")
    indexed = isinstance(y, pd.Series) and isinstance(x, pd.DataFrame | pd.Series)
    if indexed and not x.index.equals(y.index) and set(x.index) == set(y.index):
        raise ValueError(
            "x and y have the same index in different orders. Pass y.loc[x.index] to match "
            "them by index, or y.to_numpy() to match them by position."
        )
    return samples, encode_labels(own if y is None else y, samples.index)


def open_samples(x: Any) -> tuple[pd.DataFrame | Pictures, list[object]]:
    """The samples, and the labels that came with them, if any did."""
    if isinstance(x, str | Path):
        return (folder := Folder(x)), folder.labels
    x = x.to_pandas() if hasattr(x, "to_pandas") else x  # Hugging Face, Polars and Arrow
    x = list(x) if isinstance(x, IterableDataset) else x
    if isinstance(x, pd.DataFrame) or sparse.issparse(x):
        return _as_table(x), []
    if isinstance(x, DataLoader):
        raise ValueError("A DataLoader may shuffle its samples. Pass its .dataset instead.")
    if isinstance(x, dict) or not (hasattr(x, "__getitem__") and hasattr(x, "__len__")):
        raise ValueError(f"Pass one list, table or Dataset (with __len__), not a {type(x)}.")
    if not len(x):
        raise ValueError("There are no samples.")
    items, index = (x.tolist(), x.index) if isinstance(x, pd.Series) else (x, None)
    first, labels = split_item(items[0])[0], []
    if _is_image(first):
        return (pictures := Pictures(items)), pictures.labels
    if np.ndim(first) > 1:
        advice = "If they are images, give them channels, as in x[..., None]."
        warnings.warn(f"Shape {np.shape(first)} is read as series. {advice}", stacklevel=4)
    if not hasattr(items, "shape"):
        items, is_text = [items[n] for n in range(len(items))], isinstance(first, str)
        if isinstance(items[0], tuple) and (np.ndim(first) or is_text and len(items[0]) == 2):
            items, labels = map(list, zip(*map(split_item, items), strict=True))
    if not np.ndim(items[0]):
        return pd.DataFrame({"text": items}, index), labels
    rows = as_array(items) if hasattr(items, "shape") else np.stack(list(map(as_array, items)))
    return _as_table(rows.reshape(len(rows), -1)), labels


def _is_image(sample: object) -> bool:
    if isinstance(sample, str | Path):
        return bool(IMAGE_NAME.search(str(sample)))
    if isinstance(sample, Image.Image) or (pixels := as_array(sample)).ndim > 2:
        return True
    if pixels.ndim < 2 or (short := min(pixels.shape)) < 4:
        return False
    # A series has two axes too, but far more steps than channels.
    return pixels.dtype == np.uint8 or short >= 32 or max(pixels.shape) < 3 * short


def _as_table(x: pd.DataFrame | np.ndarray | sparse.sparray) -> pd.DataFrame:
    if x.shape[0] * x.shape[1] > MAX_CELLS:
        raise ValueError(
            f"{x.shape[0]:,} rows of {x.shape[1]:,} columns is past the limit of {MAX_CELLS:,} "
            "cells. Reduce the columns (sklearn's TruncatedSVD), or audit a random part at a time."
        )
    if isinstance(x, pd.DataFrame):
        return x
    return pd.DataFrame(x if isinstance(x, np.ndarray) else x.astype("f4").toarray(), copy=False)


def digest(samples: pd.DataFrame | Pictures) -> str:
    """Two checksums: of which samples there are, and of which stands where."""
    table = pd.DataFrame({"mark": samples.marks}) if isinstance(samples, Pictures) else samples
    table = table.apply(lambda column: column.astype(str) if column.dtype == object else column)
    rows = pd.util.hash_pandas_object(table, index=False)
    return f"{rows.to_numpy().sum():x}-{pd.util.hash_pandas_object(rows).to_numpy().sum():x}"
