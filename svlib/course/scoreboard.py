"""Results as the paper's tables, verdicts on its claims, and a ranking for your own method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from svlib.experiments.grids import NOISES, complete, shipped
from svlib.experiments.sweeps import sweep
from svlib.methods.base import Method
from svlib.results.tables import noise_names as noise_names
from svlib.results.tables import over_seeds
from svlib.selectors import Selector
from svlib.settings import resolve

HELD, FAILED, UNTESTED = "held", "did not hold", "not tested at this scale"


def table(results: pd.DataFrame, measure: str = "test_accuracy") -> pd.DataFrame:
    """Percentages, as means of the last ten epochs: a row per method and a column per noise."""
    return 100 * over_seeds(results, "mean", measure)


def scale(results: pd.DataFrame) -> str:
    """What a reader must know before trusting these results."""
    first, seeds = results.iloc[0], ", ".join(map(str, results["seed"].unique()))
    size = resolve(first["preset"]).train_size
    name = first["dataset"].replace("-lossy", " (JPEG copy)")
    epochs = results.groupby("key")["epoch"].max().min()  # some methods add a stage of their own
    return (
        f"{name}, {f'{size:,}' if size else 'all'} training images, {first['model']}, "
        f"{epochs} epochs (preset {first['preset']}), seed {seeds},\n"
        f"on {first['hardware']}"
    )


def verdict(ours: ArrayLike, theirs: ArrayLike, results: pd.DataFrame) -> tuple[str, str]:
    """Is `ours` above `theirs` (percentages) everywhere, by two standard errors of a test score?"""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    tested_on = resolve(results["preset"].iloc[0]).test_size or 10_000
    gaps, margin = ours - theirs, 2 * np.sqrt(ours * (100 - ours) / tested_on)
    ahead, behind = (gaps > margin).sum(), (gaps < -margin).sum()
    word = FAILED if behind else HELD if ahead == gaps.size else UNTESTED
    return word, f"ahead in {ahead}, level in {gaps.size - ahead - behind}, behind in {behind}"


def rank(selector: type[Selector] | Selector | Method, seeds: Sequence[int] = (0,)) -> pd.DataFrame:
    """Train with your `Selector` or `Method` on mnist5k, and rank it among the stored methods."""
    stored = shipped("mnist5k")
    if not set(seeds) <= set(stored["seed"]):
        raise ValueError(f"The stored methods ran with seeds 0, 1 and 2, not {seeds}.")
    kind = selector if isinstance(selector, type) else type(selector)
    entry: Any = selector if issubclass(kind, Method) else ("standard", selector)
    yours = complete(sweep([entry], NOISES, "mnist5k", seeds, store=None))
    if not issubclass(kind, Method):
        yours = yours.assign(method="yours")
    scores = table(pd.concat([yours, stored[stored["seed"].isin(seeds)]], ignore_index=True))
    scores["mean"] = scores.mean(axis=1, skipna=False)
    return scores.sort_values("mean", ascending=False).round(1)
