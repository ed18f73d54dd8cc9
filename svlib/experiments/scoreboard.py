"""Results as the paper's tables, verdicts on its claims, and a ranking for your own selector."""

from typing import Any

import numpy as np
import pandas as pd

from svlib import experiments
from svlib.experiments.sweeps import sweep
from svlib.results import summarize
from svlib.settings import resolve

HELD, FAILED, UNTESTED = "held", "did not hold", "not tested at this scale"


def noise_names(results: pd.DataFrame) -> pd.Series:
    """Such as "pair 40%", or "worst"."""
    return results["noise"] + results["noise_rate"].map(lambda rate: f" {rate:.0%}" if rate else "")


def table(results: pd.DataFrame, measure: str = "test_accuracy") -> pd.DataFrame:
    """Percentages, as means of the last ten epochs: a row per method and a column per noise."""
    runs = summarize(results)
    notes = runs["selector"] + runs["changes"]
    names = runs["method"] + notes.map(lambda note: f" ({note})" if note else "")
    means = runs.groupby([names, noise_names(runs)], sort=False)[measure].mean().unstack()
    return 100 * means.loc[names.unique(), noise_names(runs).unique()].rename_axis(
        index=None, columns=None
    )


def scale(results: pd.DataFrame) -> str:
    """What a reader must know before trusting these results."""
    first, seeds = results.iloc[0], ", ".join(map(str, results["seed"].unique()))
    size = resolve(first["preset"]).train_size
    name = first["dataset"].replace("-lossy", " (JPEG copy)")
    return (
        f"{name}, {f'{size:,}' if size else 'all'} training images, {first['model']}, "
        f"{results['epoch'].max()} epochs (preset {first['preset']}), seed {seeds},\n"
        f"on {first['hardware']}"
    )


def verdict(ours: Any, theirs: Any, results: pd.DataFrame) -> tuple[str, str]:
    """Is `ours` above `theirs` (percentages) everywhere, by two standard errors of a test score?"""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    tested_on = resolve(results["preset"].iloc[0]).test_size or 10_000
    gaps, margin = ours - theirs, 2 * np.sqrt(ours * (100 - ours) / tested_on)
    ahead, behind = (gaps > margin).sum(), (gaps < -margin).sum()
    word = FAILED if behind else HELD if ahead == gaps.size else UNTESTED
    return word, f"ahead in {ahead}, level in {gaps.size - ahead - behind}, behind in {behind}"


def rank(selector: Any, seeds: Any = (0,)) -> pd.DataFrame:
    """Train with your subclass of `Selector` on mnist5k, and rank it among the stored methods."""
    stored = experiments.shipped("mnist5k")
    if not set(seeds) <= set(stored["seed"]):
        raise ValueError(f"The stored methods ran with seeds 0, 1 and 2, not {seeds}.")
    yours = sweep([("standard", selector)], experiments.NOISES, "mnist5k", seeds, store=None)
    yours = experiments.complete(yours).assign(method="yours")
    scores = table(pd.concat([yours, stored[stored["seed"].isin(seeds)]], ignore_index=True))
    return (
        scores.assign(mean=scores.mean(axis=1, skipna=False))
        .sort_values("mean", ascending=False)
        .round(1)
    )
