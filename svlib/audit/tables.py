"""Tables and embeddings, turned into a matrix of numbers."""

import csv
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from svlib.audit.labels import as_array

MAX_CELLS = 400_000_000
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid|rownames)([\W_]|$))|[a-z](Id|ID)$|^Unnamed: 0$")


def read_table(path: str | Path, label: Any) -> pd.DataFrame:
    """A CSV file as a spreadsheet saves it. Labels keep their spelling: 007, NA, None."""
    try:
        skip, separator, header = _find_header(path, label)
        names = [name.strip() for name in header]
        check_columns([label], names)
        table = pd.read_csv(
            path, sep=separator, skiprows=skip, encoding="utf-8-sig", index_col=False,
            decimal="," if separator == ";" else ".", low_memory=False,
            converters={names.index(label): lambda text: "'" + text},  # or pandas drops NA
        )  # fmt: skip
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', or read it with pandas "
            "(read_csv with its encoding, or read_excel) and pass the DataFrame."
        ) from error
    table = table.rename(columns=str.strip)
    labels = table[label].astype(object).str[1:]
    table[label] = labels.mask(labels.str.strip() == "")
    table = table.dropna(how="all").reset_index(drop=True)
    for name in table.columns.drop(label):
        if (numbers := as_numbers(table[name], comma=separator == ";")) is not None:
            table[name] = numbers
    if len(table) and table[label].dropna().astype(str).str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
        table[label] = table[label].astype("Int64" if table[label].hasnans else "int64")
    return table


def _find_header(path: str | Path, label: Any) -> tuple[int, str, list[str]]:
    """The first row to name the label, or failing that the widest, and its separator."""
    rows = []
    with open(path, encoding="utf-8-sig", newline="") as file:
        top = list(islice(file, 50))
    for separator in ",;\t|":
        rows += [(n, separator, row) for n, row in enumerate(csv.reader(top, delimiter=separator))]
    if not rows:
        raise ValueError(f"{path} is empty.")
    named = [row for row in rows if len(row[2]) > 1 and label in map(str.strip, row[2])]
    return max(named or rows, key=lambda row: (sum(map(bool, row[2])) > 1, -row[0], len(row[2])))


def check_columns(wanted: Sequence[Any], columns: Sequence[Any]) -> None:
    columns = list(columns)
    for name in wanted:
        if columns.count(name) > 1:
            raise ValueError(f"Several columns are named {name!r}. Rename all but one.")
        if name not in columns:
            problem = f"There is no column {name!r}."
            if name is None:
                problem = "Name the column of labels with label=."
            raise ValueError(f"{problem} The columns are: {', '.join(map(repr, columns))}.")


def as_table(x: Any) -> pd.DataFrame:
    if not (isinstance(x, pd.DataFrame) or sparse.issparse(x)):
        x = as_array(x)
    if x.ndim != 2:
        raise ValueError(
            f"Pass a table or a matrix with a row for each sample, or images, not shape {x.shape}. "
            "Turn text or audio into embeddings first."
        )
    if x.shape[0] * x.shape[1] > MAX_CELLS:
        raise ValueError(
            f"{x.shape[0]:,} rows of {x.shape[1]:,} columns is past the limit of {MAX_CELLS:,} "
            "cells. Reduce the columns (sklearn's TruncatedSVD), or audit a random part at a time."
        )
    return pd.DataFrame(x.astype(np.float32).toarray() if sparse.issparse(x) else x, copy=False)


def as_numbers(column: pd.Series, comma: bool = False, share: float = 0.9) -> pd.Series | None:
    """The column as floats, or None if it holds categories. A stray '?' is a missing value."""
    if column.dtype.kind in "biuf":
        return column.astype(float)
    if column.dtype.kind in "mM":
        origin = pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else pd.Timedelta(0)
        return (column - origin).dt.total_seconds()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    codes, words = _words(column)
    if len(words) and words.str.match(r"\d{4}-\d\d-\d\d").all():
        return as_numbers(pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce"))
    words = words.str.replace(r"[\s'’$€£%]", "", regex=True).str.replace("−", "-")
    words = words.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)  # accountants' negatives
    words = words.str.lower().str.replace("true", "1").str.replace("false", "0")
    readings, styles = [], [(".", ","), (",", ".")][:: -1 if comma else 1]
    for point, group in styles:  # the first wins a tie, as for 1,234
        grouped = words.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{point}]\d*)?")
        bare = words.where(~grouped, words.str.replace(group, ""))
        bare = bare.mask(bare.str.contains(group, regex=False)).str.replace(point, ".")
        readings.append(pd.to_numeric(bare, errors="coerce").astype(float))
    best = max(readings, key=pd.Series.count)
    numbers = pd.Series(np.append(best, np.nan)[codes], column.index)
    mostly = best.count() >= share * len(words) or numbers.count() >= share * column.count()
    return numbers if mostly else None


def _words(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each different value once, as text, and where it stands; -1 is a missing value."""
    codes, words = pd.factorize(column.astype("string"))
    return codes, pd.Series(words, dtype=object).str.strip()


def is_id(name: Any, numbers: pd.Series) -> bool:
    """Whole numbers that tell rows apart: by their name, or because they count upwards."""
    values = numbers.dropna().to_numpy()
    if len(values) < 30 or (values != values.round()).any():
        return False
    gaps = np.diff(np.unique(values))
    if ID_NAME.search(str(name)) and len(gaps) > len(values) / 2:
        return True
    if len(gaps) < 0.95 * len(values):
        return False
    return numbers.dropna().is_monotonic_increasing or np.mean(gaps == np.median(gaps)) > 0.5


class TableEncoder:
    """Numbers become standard scores, and categories their rank by frequency."""

    def __init__(self, table: pd.DataFrame, ignore: Sequence[Any] | str = ()) -> None:
        ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        check_columns(ignore, table.columns)
        self.scales: dict[int, tuple[float, float]] = {}
        self.categories: dict[int, pd.Index] = {}
        self.gappy: list[int] = []  # that a number is missing can itself tell the class
        self.ignored: list[Any] = []
        for n, (name, column) in enumerate(table.items()):
            if name in ignore or not self._learn(n, name, column):
                self.ignored.append(name)
        if not self.scales and not self.categories:
            raise ValueError(
                f"No column is left to learn from: {self.ignored} are IDs, free text, constant or "
                "ignored. For text, pass its embeddings."
            )
        width = len(self.categories) + len(self.scales) + len(self.gappy)
        self.categorical = np.arange(width) < len(self.categories)

    def _learn(self, n: int, name: Any, column: pd.Series) -> bool:
        numbers = as_numbers(column)
        if numbers is None:
            counts = column.astype("string").str.strip().value_counts().sort_index()
            counts = counts[counts > 1].sort_values(ascending=False, kind="stable")
            if counts.sum() < column.count() / 2 or counts.max() == len(column):
                return False  # mostly one-offs, as are IDs and free text; or constant
            self.categories[n] = counts.index.astype(object)
            return True
        _check_finite(name, numbers)
        constant = not numbers.count() or (numbers.min() == numbers.max() and not numbers.hasnans)
        if constant or (column.dtype.kind not in "mM" and is_id(name, numbers)):
            return False
        # A few wild values, such as 99999 for "unknown", must not flatten all the others.
        tame = numbers.clip(*np.nanquantile(numbers, [0.01, 0.99]))
        tame = tame if tame.min() < tame.max() else numbers
        self.scales[n] = tame.mean(), tame.std(ddof=0) or 1.0
        if numbers.hasnans:
            self.gappy.append(n)
        return True

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        x = np.empty((len(self.categorical), len(table)), np.float32)
        rows = iter(x)
        for n, categories in self.categories.items():
            codes, words = _words(table.iloc[:, n])
            next(rows)[:] = np.append(categories.get_indexer(words), -2)[codes]
        for n, (mean, spread) in self.scales.items():
            numbers = as_numbers(table.iloc[:, n], share=0)
            if numbers is None:
                raise ValueError(f"Column {table.columns[n]!r} held numbers, but now categories.")
            _check_finite(table.columns[n], numbers)
            next(rows)[:] = np.nan_to_num((numbers.to_numpy() - mean) / spread).clip(-1e6, 1e6)
            if n in self.gappy:
                next(rows)[:] = numbers.isna()
        return x.T


def _check_finite(name: Any, numbers: pd.Series) -> None:
    if (infinite := np.isinf(numbers.to_numpy())).any():
        raise ValueError(
            f"Column {name!r} holds infinite values, first in row {numbers.index[infinite][0]}. "
            "Replace them with a number, or leave them empty (NaN)."
        )
