"""Finished runs as small JSON files, and as tidy tables."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from svlib.runtime.checkpoints import check_format, write_atomically
from svlib.runtime.checks import check_count

FORMAT = 1
RUN = ["dataset", "noise", "noise_rate", "method", "selector", "preset", "changes", "seed"]

# A wheel holds the shipped results beside the code; a checkout, beside the notebooks.
_HERE = Path(__file__).resolve().parents[1]
SHIPPED = _HERE / "shipped" if (_HERE / "shipped").is_dir() else _HERE.parent / "notebooks/results"


def save_record(folder: Path, record: dict[str, Any]) -> None:
    """One line a field, so that a diff is readable."""
    lines = [
        f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}"
        for key, value in record.items()
    ]
    words = [record["run"][name] for name in ("dataset", "noise", "method")]
    path = folder / ("_".join([*words, record["key"]]) + ".json")
    write_atomically(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def load_records(folder: str | Path = SHIPPED) -> list[dict[str, Any]]:
    """Every stored run in `folder`, whole: settings, hardware, history and votes."""
    if not (folder := Path(folder).expanduser()).is_dir():
        raise FileNotFoundError(f"There is no folder of results at {folder}.")
    records = []
    for path in sorted(folder.glob("*_" + "[0-9a-f]" * 16 + ".json")):
        try:
            records.append(json.loads(path.read_bytes()))
        except ValueError as error:
            raise ValueError(
                f"{path} is damaged. Delete it, and its run will be redone."
            ) from error
        check_format(records[-1], path, FORMAT)
    return records


def tidy(records: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """A row per run and epoch. A run that failed has one row, with its `error`."""
    tables = []
    for record in records:
        about = record["run"] | {name: record.get(name) for name in ("key", "hardware", "error")}
        about |= {name: record.get("settings", {}).get(name) for name in ("model", "window")}
        history = pd.DataFrame(record.get("history", {"epoch": [0]}), dtype=float)
        tables.append(pd.concat([pd.DataFrame(about, history.index), history], axis=1))
    if not tables:
        return pd.DataFrame(columns=[*RUN, "key", "epoch"])
    return pd.concat(tables, ignore_index=True).astype({"epoch": int})


def load_results(folder: str | Path = SHIPPED) -> pd.DataFrame:
    """The runs stored in `folder`: by default, those that ship with the course."""
    return tidy(load_records(folder))


def _by_run(results: pd.DataFrame) -> Any:
    """One key can have two names: with a rate of 0, every kind of noise gives the same run."""
    return results.groupby(["key", *results.columns.intersection(RUN)], sort=False, dropna=False)


def summarize(results: pd.DataFrame, last: int = 10) -> pd.DataFrame:
    """A row per run, with the mean of its `last` epochs, as in the paper's Tables 3 to 5."""
    check_count("last", last)
    ends = _by_run(_by_run(results).tail(last))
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
