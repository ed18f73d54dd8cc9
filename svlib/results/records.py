"""A store holds each finished run as one small JSON file."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from svlib.runtime.disk import check_format, write_atomically

FORMAT = 1
RUN = ["dataset", "noise", "noise_rate", "method", "selector", "preset", "changes", "seed"]
type Record = dict[str, Any]  # a file's content: see docs/formats.md

# A wheel holds the shipped results beside this file; a checkout, beside the notebooks.
_IN_WHEEL = Path(__file__).resolve().parent / "shipped"
SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_WHEEL.parents[2] / "notebooks/results"


def save_record(folder: Path, record: Record) -> None:
    """One line a field, so that a diff is readable."""
    lines = [
        f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}"
        for key, value in record.items()
    ]
    names = [record["run"][name] for name in ("dataset", "noise", "method")]
    words = [re.sub(r"[^\w+-]+", "-", name, flags=re.ASCII).strip("-")[:40] for name in names]
    path = folder / ("_".join([*words, record["key"]]) + ".json")
    write_atomically(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def load_records(folder: str | Path = SHIPPED) -> list[Record]:
    """Every stored run in `folder`, whole: settings, hardware, history and votes."""
    if not (folder := Path(folder).expanduser()).is_dir():
        raise FileNotFoundError(f"There is no folder of results at {folder}.")
    records = []
    for path in sorted(folder.glob("*_" + "[0-9a-f]" * 16 + ".json")):
        try:
            records.append(json.loads(path.read_bytes()))
        except ValueError as error:
            problem = f"{path} is damaged. Delete it, and its run will be redone."
            raise ValueError(problem) from error
        check_format(records[-1], path, FORMAT)
        _rename_preset(records[-1])
    return records


def _rename_preset(record: Record) -> None:
    """In files from before the setting `smoothing`, "laptop" names what is now "subset"."""
    if record["run"]["preset"] == "laptop" and "smoothing" not in record["settings"]:
        record["run"]["preset"] = "subset"


def tidy(records: Iterable[Record]) -> pd.DataFrame:
    """A row per run and epoch. A run that failed has one row, with its `error`."""
    tables = []
    for record in records:
        settings = record.get("settings", {})
        about = record["run"] | {name: record.get(name) for name in ("key", "hardware", "error")}
        about |= {name: settings.get(name) for name in ("model", "window")}
        about["version"] = str(settings.get("own code", settings.get("method_version", "")))[:6]
        nothing = {"epoch": [0], "test_accuracy": [None]}
        history = pd.DataFrame(record.get("history", nothing), dtype=float)
        tables.append(pd.concat([pd.DataFrame(about, history.index), history], axis=1))
    if not tables:
        return pd.DataFrame(columns=[*RUN, "key", "epoch"])
    return pd.concat(tables, ignore_index=True).astype({"epoch": int})


def load_results(folder: str | Path = SHIPPED) -> pd.DataFrame:
    """The runs stored in `folder`: by default, those that ship with the course."""
    return tidy(load_records(folder))
