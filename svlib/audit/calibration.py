"""Ask the person: a hundred checked labels say where to cut the ranking."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit


def spot_check(report: pd.DataFrame, count: int = 100, seed: int = 0) -> pd.DataFrame:
    """The rows that a person should check: one from each of `count` slices of the ranking."""
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}.")
    ranked, rng = report.dropna(subset="score").sort_values("score"), np.random.default_rng(seed)
    slices = np.array_split(np.arange(len(ranked)), min(count, len(ranked)))
    rows = ranked.iloc[rng.permutation([rng.choice(places) for places in slices])]
    rows.attrs = report.attrs | {"spot_check": True}
    return rows


def calibrate(report: pd.DataFrame, checked: pd.Series) -> pd.DataFrame:
    """A new report, whose scores and noise rate agree with the right labels in `checked`."""
    checked = checked.dropna()
    wrong = (checked.astype(object) != report.given_label[checked.index].astype(object)) * 1.0
    place = logit((report.score.rank() - 0.5) / report.score.count())
    level, slope = np.mgrid[-8:4:0.1, 0:5:0.1].reshape(2, -1, 1)
    p = expit(level + slope * place[checked.index].to_numpy())
    weight = np.where(wrong, p, 1 - p).prod(1)
    rates = expit(level + slope * logit((np.arange(200) + 0.5) / 200)).mean(1)
    best, report = weight.argmax(), report.copy()
    report["score"] = expit(level[best] + slope[best] * place)
    report["flagged"] = report.score > 0.5
    report["suggested_label"] = report.suggested_label.mask(report.flagged, report.runner_up)
    interval = np.quantile(rates, [0.025, 0.975], weights=weight, method="inverted_cdf")
    report.attrs |= {"noise_rate": report.score.mean(), "noise_rate_interval": tuple(interval)}
    return report
