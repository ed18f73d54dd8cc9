"""Ask the person: labels alone cannot give the noise rate, but a hundred checked rows can."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

CUT = 0.4  # on calibrated scores, F1 peaks at a cut of half that F1


def spot_check(report: pd.DataFrame, count: int = 100, seed: int = 0) -> pd.DataFrame:
    """The rows to check, shuffled: one from each slice of the ranking, thinner towards its top."""
    ranked, rng = report.dropna(subset="score").sort_values("score"), np.random.default_rng(seed)
    if (count := min(count, len(ranked))) < 1:
        raise ValueError("A spot check needs a count of at least 1, and a report with scores.")
    spare = (len(ranked) - count) * np.linspace(0, 1, count + 1) ** 0.7
    edges = np.arange(count + 1) + spare.astype(int)
    rows = ranked.iloc[rng.permutation(rng.integers(edges[:-1], edges[1:]))]
    rows.attrs = report.attrs | {"spot_check": True}
    return rows


def calibrate(report: pd.DataFrame, checked: pd.Series) -> pd.DataFrame:
    """A new report, whose scores, flags and noise rate agree with the right labels in `checked`."""
    if {"noise_rate_interval", "spot_check"} & set(report.attrs):
        raise ValueError("Pass the whole, uncalibrated report, with all the rows checked so far.")
    if not (isinstance(checked, pd.Series) and checked.index.isin(report.index).all()):
        raise ValueError("Pass the right labels as a Series, on a part of the report's index.")
    if not (report.index.is_unique and checked.index.is_unique):
        raise ValueError("The index repeats, so a checked label could land on the wrong row.")
    right = checked.astype(object).reindex(report.index).where(report.score.notna())
    right = right.mask(right.astype(str).str.strip() == "")
    wrong = right.dropna().ne(report.given_label.astype(object)[right.notna()]).astype(float)
    known = right.isin(classes := report.given_label.dropna().unique().tolist())
    if known.sum() <= len(wrong) / 2:
        raise ValueError(f"Fill in the right labels, as classes of the report: {classes[:30]}.")
    if report.score[wrong.index].min() > report.score.median():
        raise ValueError("Only suspects were checked. Check the rows that spot_check chooses.")
    score, interval = _fit(report.score.dropna(), wrong)
    result = report.assign(score=score, flagged=score.reindex(report.index) > CUT)
    best = report.runner_up.astype(object).mask(known, right)
    best = best.where(result.flagged | report.score.isna(), report.given_label.astype(object))
    result["suggested_label"] = best.astype(report.suggested_label.dtype)
    result.attrs |= {"noise_rate": float(score.mean()), "noise_rate_interval": interval}
    return result


def _fit(score: pd.Series, wrong: pd.Series) -> tuple[pd.Series, tuple[float, float]]:
    """Bayes by brute force: draw many curves from score to chance, and keep those that fit."""
    rng, place = np.random.default_rng(0), (score.rank() - 0.5) / len(score)
    x = pd.DataFrame({"one": 1, "score": logit(score.clip(1e-4, 1 - 1e-4)), "place": logit(place)})
    # Each curve lies somewhere between "the scores are about right" and "only their order is".
    trust, (level, slope, rank_level, rank_slope) = rng.random(20_000), rng.normal(size=(4, 20_000))
    level = trust * (0.5 + level) + (1 - trust) * (2.5 * rank_level - 2)
    curves = np.c_[level, trust * np.exp(0.3 * slope), (1 - trust) * np.exp(0.5 + 0.6 * rank_slope)]
    # Some wrong labels look right, and some right ones wrong, so no curve runs quite from 0 to 1.
    floor, ceiling = rng.beta(0.5, 10, 20_000), 0.999 - rng.beta(0.5, 10, 20_000)

    def chance(which: np.ndarray | np.integer, points: pd.DataFrame) -> np.ndarray:
        rise = expit(points.to_numpy() @ curves[which].T)
        return (floor[which] + (ceiling[which] - floor[which]) * rise).T

    bins = x.assign(wrong=wrong).groupby((place * 100).astype(int))
    found, seen, sizes = bins.wrong.agg(["sum", "count", "size"]).to_numpy(int).T
    chances = chance(np.arange(len(curves)), bins[list(x)].mean())
    fit = np.log(chances) @ found + np.log1p(-chances) @ (seen - found)
    fit *= min(1, 500 / len(wrong))  # no curve is exact, however many rows are checked
    kept = rng.choice(len(curves), 2000, p=softmax(fit))
    unseen = rng.binomial(sizes - seen, chances[kept]).sum(1)
    half = wrong.any() * (len(score) / len(wrong) - 1) / 2  # finds are whole: allow half of one
    ends = (np.quantile(unseen, [0.025, 0.975]) + [-half, half]).clip(0, len(score) - len(wrong))
    low, high = (wrong.sum() + ends) / len(score)
    mean = pd.Series(sum(chance(curve, x) for curve in kept[:200]) / 200, score.index)
    return wrong.reindex(score.index).fillna(mean), (float(low * wrong.any()), float(high))
