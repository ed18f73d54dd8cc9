"""The report: built from a judge's belief, then summed up or shown."""

from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from svlib.audit.judge import FEWEST
from svlib.audit.labels import Labels, plain
from svlib.audit.photos import Folder, Pictures, read_all
from svlib.methods.noise_model import count_transitions, doubt

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Matrix(tuple):
    """Rows of numbers. pandas compares `attrs` with ==, and deep-copies them at every step."""

    def __deepcopy__(self, memo: object) -> "Matrix":
        return self


def build_report(belief: np.ndarray, labels: Labels, **attrs: Any) -> pd.DataFrame:
    """`belief[n, k]` is the probability that sample n is truly of class k."""
    known, report = labels.codes >= 0, labels.given.to_frame("given_label")
    codes = torch.tensor(labels.codes[known])
    held = torch.from_numpy(belief if known.all() else belief[known])
    runner_up, score = belief.argmax(1), np.full(len(belief), np.nan)
    runner_up[known] = held.scatter(1, codes[:, None], -1).argmax(1).numpy()
    score[known] = doubt(held, codes).numpy()
    # The name of a tiny class may give it away as a slip for the class that its row looks like.
    names, sizes = [plain(str(name)) for name in labels.classes], np.bincount(labels.codes[known])
    for row in np.flatnonzero(known & (sizes[labels.codes] < FEWEST)):
        name, rival = names[labels.codes[row]], names[runner_up[row]]
        numbered = name.strip("0123456789") == rival.strip("0123456789") and name != rival
        if get_close_matches(name, [rival], cutoff=0.65) and not numbered:
            score[row] = max(score[row], 0.9)
    best = np.where(score <= 0.5, labels.codes, runner_up)
    report["suggested_label"] = pd.Series(labels.classes.take(best), report.index)
    report["score"], report["flagged"] = score, score > 0.5
    report["runner_up"] = pd.Series(labels.classes.take(runner_up), report.index)
    report.attrs = attrs | {
        "noise_rate": float(score[known].mean()),
        "classes": labels.classes.tolist(),
        "transition": Matrix(map(tuple, count_transitions(held, codes).tolist())),
        "lookalike_labels": labels.lookalikes,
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
    scored = report.dropna(subset="score")
    return scored.sort_values("score", ascending=False, kind="stable").head(count)


def plot_suspects(report: pd.DataFrame, images: Any, count: int = 24) -> "Figure":
    """A gallery of the most suspect images. `images` is what `find_label_errors` was given."""
    from svlib.course import plots

    source = Folder(images) if isinstance(images, str | Path) else Pictures(images)
    top = most_suspect(report, count)
    rows = source.index.get_indexer(top.index)
    if not len(rows) or (rows < 0).any():
        raise ValueError("The report has no scores for these images. Pass those it was made from.")
    captions = [
        f"given: {plots.shorten(given, 16)}\nsuggested: {plots.shorten(to, 12)}\nscore {score:.2f}"
        for given, to, score in zip(top.given_label, top.suggested_label, top.score, strict=True)
    ]
    title = f"The {len(top)} most suspect labels, of which {top.flagged.sum()} are flagged"
    return plots.gallery(read_all(source, rows, 128), captions, title, columns=6)
