"""From a row per run and epoch to the tables that a paper prints."""

import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from svlib.results.records import RUN
from svlib.runtime.checks import check_count, check_name


def _by_run(results: pd.DataFrame) -> DataFrameGroupBy:
    """One key can have two names: with a rate of 0, every kind of noise gives the same run."""
    return results.groupby(["key", *results.columns.intersection(RUN)], sort=False, dropna=False)


def _end_of_run(epochs: pd.Series, preset: pd.Series) -> pd.Series:
    """How many epochs to average: the paper's ten, or half of a shorter run.

    Some presets change fast until the end, and get the paper's proportion, a twentieth.
    """
    is_fast = preset.isin(["trial", "laptop", "best"])
    return (epochs // 20).where(is_fast, epochs // 2).clip(1, 10)


def summarize(results: pd.DataFrame, last: int | None = None) -> pd.DataFrame:
    """A row per run, with the mean of its `last` epochs."""
    epochs = _by_run(results)["epoch"]
    if last is not None:
        check_count("last", last)
    preset = results.reindex(columns=["preset"])["preset"]  # a table of one's own may have none
    count = last or _end_of_run(epochs.transform("size"), preset).to_numpy()
    ends = _by_run(results[epochs.cumcount(ascending=False).to_numpy() < count])
    measures = results.select_dtypes(float).columns.difference(RUN, sort=False)
    summary = ends.last()
    summary[measures] = ends[measures].mean()
    if "seconds" in measures:
        summary["seconds"] = _by_run(results)["seconds"].sum()
    return summary.reset_index()


def best_and_last(results: pd.DataFrame) -> pd.DataFrame:
    """Table 2: each run's test accuracy at its `best` epoch by validation, and at its `last`."""
    if "val_accuracy" not in results:
        raise ValueError("'best' is chosen on a validation set, and these runs had none.")
    runs = _by_run(results.dropna(subset="val_accuracy").reset_index(drop=True))
    best = runs.obj["test_accuracy"][runs["val_accuracy"].idxmax()].to_numpy()
    table = runs["test_accuracy"].last().to_frame("last")
    return table.assign(best=best)[["best", "last"]].reset_index()


def noise_names(results: pd.DataFrame) -> pd.Series:
    """Such as "pair 40%", or "worst"."""
    rates = results["noise_rate"].map(lambda rate: f" {100 * rate:g}%" if rate else "")
    return results["noise"] + rates


def _method_names(runs: pd.DataFrame) -> pd.Series:
    """With whatever tells two runs of one method apart, so that no mean mixes them."""
    notes = runs[["selector", *(c for c in ("preset", "changes") if runs[c].nunique() > 1)]]
    alike = [runs["method"], runs["selector"]]
    versions = runs["version"].replace("", None).groupby(alike).transform("nunique")
    notes = notes.assign(version=("version " + runs["version"]).where(versions > 1, ""))
    joined = notes.apply(lambda row: ", ".join(filter(None, row)), axis=1)
    return runs["method"] + joined.map(lambda note: f" ({note})" if note else "")


def over_seeds(
    results: pd.DataFrame, statistic: str, measure: str, last: int | None = None
) -> pd.DataFrame:
    """A row per method and a column per noise, each the `statistic` of its seeds' `measure`."""
    runs = summarize(results, last)
    check_name("measure", measure, runs.select_dtypes(float).columns)
    rows, columns = _method_names(runs), noise_names(runs)
    if runs["dataset"].nunique() > 1:
        columns = runs["dataset"] + ", " + columns
    if (twice := pd.concat([rows, columns, runs["seed"]], axis=1).duplicated()).any():
        raise ValueError(
            f"{rows[twice].iloc[0]} has two runs with one seed, which differ in data or settings "
            "that their names don't show. Give each Data its own name=, or compare one sweep."
        )
    cells = runs.groupby([rows, columns])[measure].agg(statistic).unstack()
    return cells.loc[rows.unique(), columns.unique()].rename_axis(index=None, columns=None)


def compare(
    results: pd.DataFrame, measure: str = "test_accuracy", last: int | None = None
) -> pd.DataFrame:
    """Text cells of mean ± standard deviation over seeds, in percent if `measure` is a share."""
    mean, spread, count = (over_seeds(results, s, measure, last) for s in ("mean", "std", "count"))
    as_is = measure in ("seconds", "train_loss", "lr", "threshold") or (mean.abs() > 1).any(
        axis=None
    )
    number = "{:.3g}".format if as_is else lambda share: f"{100 * share:.1f}"
    cells = mean.map(number) + (" ± " + spread.map(number)).where(count > 1, "")
    fewer = count.map(" (n = {:.0f})".format).where(count < count.max(axis=None), "")
    return (cells + fewer).where(count > 0, "")


def to_latex(results: pd.DataFrame, measure: str = "test_accuracy", last: int | None = None) -> str:
    """`compare`'s table as a tabular, for the booktabs package."""
    table = compare(results, measure, last)
    text = table.to_latex(escape=True, column_format="l" + "c" * table.shape[1])
    for sign, latex in {"±": r"$\pm$", "<": "$<$", ">": "$>$", "|": "$|$"}.items():
        text = text.replace(sign, latex)  # which pandas leaves, and TeX's default font garbles
    return text
