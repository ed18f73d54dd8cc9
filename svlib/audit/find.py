"""One call for any kind of data: open it, choose its judge, and report what the judge believes."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.preprocessing import StandardScaler

from svlib.audit.features import Encoder
from svlib.audit.judge import Judge, judge_probabilities
from svlib.audit.labels import Labels, encode_labels, match_probabilities
from svlib.audit.photos import BACKBONE, Pictures, embed, read_all
from svlib.audit.report import build_report
from svlib.audit.samples import digest, open_labelled
from svlib.audit.scratch import judge_images
from svlib.runtime.checks import name_left_out

SCRATCH_SIDE = 64  # a network trained on the spot suits small images,
SCRATCH_COLOUR_IMAGES = 2_000  # but needs thousands of them if they are photographs


def find_label_errors(
    x: object = None,
    y: ArrayLike | None = None,
    *,
    label: Hashable = None,
    probabilities: ArrayLike | None = None,
    ignore: Sequence[Hashable] = (),
    backbone: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """A row for each sample, in order, whose score is the probability that its label is wrong.

    `x` is a folder for each class; a table or its file, with a `label` column; a Dataset of
    (sample, label); or images, texts, a table or embeddings, with their labels `y`. Your model's
    held-out `probabilities` can stand in for it. `ignore` names columns not to learn from.
    `backbone` is a sentence encoder, a timm model, or "scratch" to train a small one.
    """
    samples, labels = open_labelled(probabilities if x is None else x, y, label)
    if isinstance(samples, Pictures) and not backbone and _alike_and_small(samples):
        grey = min(samples.shapes)[-1] == 1
        backbone = "scratch" if grey or len(samples.index) >= SCRATCH_COLOUR_IMAGES else None
    if probabilities is None:
        report = Audit(ignore, backbone, seed, progress).fit(samples, labels)
    else:
        q, labels = match_probabilities(probabilities, labels)
        report = _finish(build_report(judge_probabilities(q, labels.codes), labels), samples)
    report.attrs["label"] = label
    return report


class Audit:
    """The way from samples to a report. Once fitted, it can judge new samples too."""

    def __init__(
        self, ignore: Sequence[Hashable], backbone: str | None, seed: int, progress: bool
    ) -> None:
        self.ignore, self.backbone, self.progress = ignore, backbone, progress
        self.judge, self.of_images = Judge(seed), False

    def fit(self, samples: pd.DataFrame | Pictures, labels: Labels) -> pd.DataFrame:
        if isinstance(samples, Pictures):
            return self._fit_images(samples, labels)
        self.encoder = Encoder(samples, labels.codes, self.ignore, self.backbone)
        x = self.encoder.transform(samples, self.progress)
        belief = self.judge.fit(x, labels.codes, self.encoder.spans)
        report = build_report(belief, labels, ignored_columns=self.encoder.ignored)
        return _finish(report, samples, self.encoder.left_out)

    def _fit_images(self, images: Pictures, given: Labels) -> pd.DataFrame:
        if len(self.ignore):
            raise ValueError("ignore= names columns of a table, but these are images.")
        self.backbone, self.of_images = self.backbone or BACKBONE, True
        rows, labels = range(len(images.index)), given
        if self.backbone != "scratch":
            x = embed(images, self.backbone, self.progress)
        elif _alike_and_small(images):
            x = np.stack([images.pixels(row) for row in rows])
        else:
            x = read_all(images, rows, 32)
        if (lost := images.index.isin(list(images.unreadable))).any():
            x, labels = x[~lost], encode_labels(given.given[~lost], images.index[~lost])
        if self.backbone == "scratch":
            belief = judge_images(
                x, labels.codes, len(labels.classes), self.judge.seed, self.progress
            )
        else:
            self.scaler = StandardScaler(copy=False)
            belief = self.judge.fit(self.scaler.fit_transform(x), labels.codes)
        unreadable = dict(sorted(images.unreadable.items()))
        report = build_report(belief, labels, backbone=self.backbone, unreadable=unreadable)
        report = report.reindex(images.index)
        report = report.assign(given_label=given.given, flagged=report.flagged.eq(True))
        return _finish(report, images, {f"image {name}": why for name, why in unreadable.items()})

    def predict(self, samples: pd.DataFrame | Pictures) -> np.ndarray:
        if isinstance(samples, Pictures) != self.of_images:
            raise ValueError(
                f"Pass {'images' if self.of_images else 'rows or texts'}, as in training."
            )
        if isinstance(samples, pd.DataFrame):
            x = self.encoder.transform(samples, self.progress)
        else:
            x = self.scaler.transform(embed(samples, self.backbone or BACKBONE, self.progress))
            if samples.unreadable:
                raise ValueError(f"Could not read these images: {samples.unreadable}")
        return self.judge.predict(x.astype(float))  # so that a row's batch doesn't change it


def _alike_and_small(images: Pictures) -> bool:
    return len(images.shapes) == 1 and max(min(images.shapes)) <= SCRATCH_SIDE


def _finish(
    report: pd.DataFrame, samples: pd.DataFrame | Pictures, more: dict[str, str] | None = None
) -> pd.DataFrame:
    left_out = samples.attrs.get("left_out", {}) | (more or {})
    report.attrs.update(digest=digest(samples), left_out=left_out)
    name_left_out(left_out)
    return report
