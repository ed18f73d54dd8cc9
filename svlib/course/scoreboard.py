"""Results as the paper's tables, verdicts on its claims, and a ranking for your own method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from svlib.experiments.grids import NOISES, complete, shipped
from svlib.experiments.sweeps import sweep
from svlib.methods.base import Method
from svlib.results.tables import noise_names as noise_names
from svlib.results.tables import over_seeds
from svlib.selectors import Selector
from svlib.settings import resolve

HELD, FAILED, CLOSE, UNTESTED = "held", "did not hold", "too close to call", "not tested"
type Names = str | list[str]  # rows of `table`


def table(results: pd.DataFrame, measure: str = "test_accuracy") -> pd.DataFrame:
    """Percentages, as means of each run's last epochs: a row per method and a column per noise."""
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
        "on " + "\nor ".join(results["hardware"].unique())
    )


def verdict(
    results: pd.DataFrame, ours: Names, theirs: Names, measure: str = "test_accuracy"
) -> tuple[str, str]:
    """Does `ours` lead `theirs` at every noise, by two standard errors? Two lists are paired up.

    The error counts the test set's luck and, where there are several seeds, theirs too.
    """
    us, them = np.broadcast_arrays(np.atleast_1d(ours), theirs)
    mean = over_seeds(results, "mean", measure)
    by_seeds = over_seeds(results, "sem", measure).fillna(0) ** 2
    score, rival = mean.reindex(us).to_numpy(), mean.reindex(them).to_numpy()
    variance = score * (1 - score) / (resolve(results["preset"].iloc[0]).test_size or 10_000)
    variance += by_seeds.reindex(us).to_numpy() + by_seeds.reindex(them).to_numpy()
    gaps, margin = score - rival, 2 * np.sqrt(variance)
    cases = gaps > margin, abs(gaps) <= margin, gaps < -margin, np.isnan(gaps)
    ahead, level, behind, missing = (int(case.sum()) for case in cases)
    word = FAILED if behind else UNTESTED if missing else CLOSE if level else HELD
    evidence = f"ahead in {ahead}, level in {level}, behind in {behind}"
    return word, evidence + (f", not run in {missing}" if missing else "")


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
