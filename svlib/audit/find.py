"""One call for any kind of data: choose its judge, and report what the judge believes."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch.utils.data import Dataset, IterableDataset

from svlib.audit.judge import Judge
from svlib.audit.labels import Labels, as_array, encode_labels
from svlib.audit.photos import BACKBONE, Folder, Pictures, embed, read_all, split_item
from svlib.audit.report import build_report
from svlib.audit.scratch import judge_images
from svlib.audit.tables import TableEncoder, as_table, check_columns, read_table

SCRATCH_SIDE = 64  # a network trained on the spot suits small images,
SCRATCH_COLOUR_IMAGES = 2_000  # but needs thousands of them if they are photographs


def find_label_errors(
    x: Any,
    y: Any = None,
    *,
    label: Any = None,
    ignore: Sequence[Any] | str = (),
    backbone: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """A row for each sample, in order: given_label, suggested_label, score and flagged.

    `x` is a folder for each class; a CSV file or DataFrame, with its `label` column; a Dataset of
    (sample, label); or images, a table or embeddings, with their labels `y`. `ignore` names columns
    not to learn from. `backbone` is a timm model for images, or "scratch" to train a small one.
    The score is the probability that the label is wrong. `x` and `y` are never changed.
    """
    x, y = _open(x, y, label)
    if isinstance(x, Folder | Pictures):
        if label is not None or len(ignore):
            raise ValueError("label= and ignore= name columns of a table, but these are images.")
        return _audit_images(x, encode_labels(y, x.index), backbone, seed, progress)
    if backbone is not None:
        raise ValueError(f"backbone= is for images, but this is a table of shape {x.shape}.")
    if y is None:
        check_columns([label], x.columns)
        x, y = x.drop(columns=[label]), x[label]
    labels = encode_labels(y, x.index)
    encoder = TableEncoder(x, ignore)
    belief = Judge(encoder.categorical, seed).fit(encoder.transform(x), labels.codes)
    return build_report(belief, labels, label=label, ignored_columns=encoder.ignored)


def _open(x: Any, y: Any, label: Any) -> tuple[Any, Any]:
    """A Folder, Pictures or a DataFrame, and the labels unless they are in a column."""
    if y is not None and label is not None:
        raise ValueError("Pass the labels as y or name their column with label=, not both.")
    if isinstance(x, str | Path):
        if y is not None:
            raise ValueError("A path brings its own labels. For a CSV file, pass label='COLUMN'.")
        if not (path := Path(x).expanduser()).exists():
            raise FileNotFoundError(f"There is no file or folder at {path.absolute()}.")
        x = Folder(path) if path.is_dir() else read_table(path, label)
        return x, x.labels if isinstance(x, Folder) else None
    if isinstance(x, pd.DataFrame):
        if isinstance(y, pd.Series) and _shuffled(x.index, y.index):
            raise ValueError(
                "x and y have the same index in different orders. Pass y.loc[x.index] to match "
                "them by index, or y.to_numpy() to match them by position."
            )
        return as_table(x), y
    if isinstance(x, IterableDataset):
        x = list(x)
    if isinstance(x, Dataset | list | tuple):
        x, own = _open_items(x)
    else:
        x, own = Pictures(x) if np.ndim(x) > 2 and len(x) else as_table(x), []
    if y is None and all(value is None for value in own):
        raise ValueError("The labels are missing: call find_label_errors(x, y).")
    return x, own if y is None else y


def _open_items(items: Any) -> tuple[Any, list[Any]]:
    if not len(items):
        raise ValueError("There are no samples.")
    first = split_item(items[0])[0]
    if isinstance(first, Image.Image) or np.ndim(first) > 1:
        return (pictures := Pictures(items)), pictures.labels
    if not isinstance(items, Dataset):
        return as_table([as_array(row) for row in items]), []
    rows, labels = zip(*(split_item(items[n]) for n in range(len(items))), strict=True)  # type: ignore[arg-type]
    return as_table([as_array(row) for row in rows]), list(labels)


def _shuffled(one: pd.Index, other: pd.Index) -> bool:
    return len(one) == len(other) and not one.equals(other) and one.isin(other).all()


def _audit_images(
    images: Folder | Pictures, labels: Labels, backbone: str | None, seed: int, progress: bool
) -> pd.DataFrame:
    rows = range(len(images.index))
    small = isinstance(images, Pictures) and _suits_scratch(images)
    backbone = backbone or ("scratch" if small else BACKBONE)
    if backbone != "scratch":
        x = embed(images, backbone, progress)
    elif isinstance(images, Pictures) and _alike_and_small(images):
        x = np.stack([images.pixels(row) for row in rows])
    else:
        x = read_all(images, rows, 32)
    readable = ~images.index.isin(list(images.unreadable))
    if images.unreadable:
        warnings.warn(
            f"Could not read {len(images.unreadable)} image(s), such as {min(images.unreadable)}. "
            "They have no score; report.attrs['unreadable'] gives each name and cause.",
            stacklevel=3,
        )
        x = x[readable]
        kept = encode_labels(labels.given[readable], images.index[readable])
    else:
        kept = labels
    if backbone == "scratch":
        belief = judge_images(x, kept.codes, len(kept.classes), seed)
    else:
        encoder = TableEncoder(table := as_table(x))
        belief = Judge(encoder.categorical, seed).fit(encoder.transform(table), kept.codes)
    unreadable = dict(sorted(images.unreadable.items()))
    report = build_report(belief, kept, backbone=backbone, unreadable=unreadable)
    report = report.reindex(images.index)
    return report.assign(given_label=labels.given, flagged=report.flagged.eq(True))


def _alike_and_small(images: Pictures) -> bool:
    return len(images.shapes) == 1 and max(min(images.shapes)) <= SCRATCH_SIDE


def _suits_scratch(images: Pictures) -> bool:
    grey = min(images.shapes)[-1] == 1
    return _alike_and_small(images) and (grey or len(images.index) >= SCRATCH_COLOUR_IMAGES)
