"""The report: built from a judge's belief, then summed up or shown."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from svlib.audit.labels import Labels
from svlib.audit.photos import Folder, Pictures, read_all

FEWEST = 3  # in a smaller class, a sample has too few classmates to be compared with


class Matrix(tuple):
    """Rows of numbers. pandas compares `attrs` with ==, and deep-copies them at every step."""

    def __deepcopy__(self, memo: Any) -> "Matrix":
        return self


def build_report(belief: np.ndarray, labels: Labels, **attrs: Any) -> pd.DataFrame:
    """`belief[n, k]`, the probability that sample n is truly of class k, is changed in place."""
    classes, rows = len(labels.classes), np.flatnonzero(labels.codes >= 0)
    codes = labels.codes[rows]
    rare = np.bincount(codes)[codes] < FEWEST
    belief[rows[rare]] = np.eye(classes)[codes[rare]]
    counts = torch.zeros(classes + 1, classes)  # the first row gathers the samples with no label
    counts.index_add_(0, torch.tensor(labels.codes + 1), torch.as_tensor(belief).float())
    transition = counts[1:].T / counts[1:].sum(0)[:, None].clamp(min=1e-9)

    trust, best, score = belief[rows, codes], belief.argmax(1), np.full(len(belief), np.nan)
    belief[rows, codes] = 0  # adding up the other classes keeps tiny doubts apart
    score[rows] = belief.sum(1)[rows].clip(0, 1)
    runner_up = belief.argmax(1)
    best = np.where(score > 0.5, runner_up, best)  # a flag always suggests another class
    belief[rows, codes] = trust

    report = labels.given.to_frame("given_label")
    report["suggested_label"] = pd.Series(labels.classes.take(best), report.index)
    report["score"], report["flagged"] = score, score > 0.5
    report["runner_up"] = pd.Series(labels.classes.take(runner_up), report.index)
    report.attrs = {
        "noise_rate": float(score[rows].mean()),
        "classes": labels.classes.tolist(),
        "transition": Matrix(map(tuple, transition.tolist())),
        "lookalike_labels": labels.lookalikes,
        **attrs,
    }
    return report


def confused_classes(report: pd.DataFrame) -> pd.DataFrame:
    """Each pair of given and suggested label among the flagged samples, commonest first."""
    pair = ["given_label", "suggested_label"]
    counts = report[report.flagged].groupby(pair, observed=True, sort=False).size()
    table = counts.sort_values(ascending=False, kind="stable").reset_index(name="samples")
    sizes = report.given_label.value_counts().to_dict()
    return table.assign(share_of_given=table.samples / [sizes[k] for k in table.given_label])


def most_suspect(report: pd.DataFrame, count: int) -> pd.DataFrame:
    return report.dropna(subset="score").sort_values("score", ascending=False, kind="stable")[
        :count
    ]


def plot_suspects(report: pd.DataFrame, images: Any, count: int = 24) -> Any:
    """A gallery of the most suspect images. `images` is what `find_label_errors` was given."""
    from svlib.course import plots

    source = Folder(images) if isinstance(images, str | Path) else Pictures(images)
    top = most_suspect(report, count)
    rows = source.index.get_indexer(top.index)
    if not len(rows) or (rows < 0).any():
        raise ValueError("The report has no scores for these images. Pass those it was made from.")
    captions = [
        f"given: {given!s:.16}\nsuggested: {suggested!s:.12}\nscore {score:.2f}"
        for given, suggested, score in zip(
            top.given_label, top.suggested_label, top.score, strict=True
        )
    ]
    title = f"The {len(top)} most suspect labels, of which {top.flagged.sum()} are flagged"
    return plots.gallery(read_all(source, rows, 128), captions, title, columns=6)
