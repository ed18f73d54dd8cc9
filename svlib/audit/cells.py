"""Numbers and dates, read from the ways that people write them."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

type Reader = Callable[[pd.Series], pd.Series]  # words in; floats out, with NaN where it can't read

MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = rf"(?i)(?:\d{{1,4}}[./-]\d\d?[./-]\d|\d{{4}}-\d\d$|(?:\d\d?\W)?{MONTH}\W+\d).{{0,26}}"
CURRENCY = r"[a-z]{0,2}[$¢-¥₠-⃀]|(?:usd|eur|gbp|chf|jpy|cny|inr|aud|cad|rs|rp|kr)\.?"
UNIT = re.compile(rf"(?i)((?<![a-z])(?:{CURRENCY})(?![a-z])|[ck]?m[23]$|[^\d\s.,()+-]\D{{0,9}}$)")


def words_of(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Where each different value stands, with -1 for a gap, and each of them once, as text."""
    codes, words = pd.factorize(column.astype("string"))
    return codes, pd.Series(words, dtype=object).str.normalize("NFKC").str.strip()


def choose_reader(column: pd.Series, share: float = 0.8) -> Reader | None:
    """The spelling that reads most of the different values, if it reads `share` of them."""
    words = words_of(column)[1]
    words = words[:: len(words) // 2_000 + 1]
    day_first = words.str.match(r"(1[3-9]|[23]\d)[./-]|\d\d?\.").any()
    units = _units(words).value_counts().index[:2]
    points = ",." if column.attrs.get("decimal") == "," else ".,"  # the first wins a tie: 1,234
    readers: list[Reader] = [partial(read_dates, day_first=bool(day_first))]
    readers += [
        partial(_read_amounts, point=point, unit=unit) for point in points for unit in units
    ]
    best = max(readers, key=lambda read: read(words).count())
    return best if best(words).count() >= share * len(words) else None


def as_numbers(column: pd.Series, read: Reader | None = None) -> pd.Series:
    if column.dtype.kind in "mM":
        origin = pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else pd.Timedelta(0)
        return (column - origin).dt.total_seconds()
    if column.dtype.kind not in "biuf" and (read := read or choose_reader(column, share=0)):
        codes, words = words_of(column)
        column = pd.Series(np.append(read(words), np.nan)[codes], column.index, name=column.name)
    if (infinite := np.isinf(numbers := column.astype(float))).any():
        raise ValueError(
            f"Column {column.name!r} holds infinite values, first in row {infinite.idxmax()}. "
            "Replace them with a number, or leave them empty (NaN)."
        )
    return numbers


def read_dates(words: pd.Series, day_first: bool) -> pd.Series:
    words = words.where(words.str.fullmatch(DATE))
    return as_numbers(pd.to_datetime(words, "coerce", day_first, utc=True, format="mixed"))


def _units(words: pd.Series) -> pd.Series:
    return words.str.extract(UNIT)[0].fillna("").str.lower().str.rstrip("s")  # 1 day, 2 days


def _read_amounts(words: pd.Series, point: str, unit: str) -> pd.Series:
    group = "," if point == "." else "."
    bare = words.str.replace(UNIT, "", regex=True).str.replace(r"[\s'’]", "", regex=True)
    # Accountants write (5) and 5.00- for -5, but 5- is a school grade.
    bare = bare.str.replace("−", "-").str.replace(r"^\((.+)\)$|^(.{3,})-$", r"-\1\2", regex=True)
    grouped = bare.str.fullmatch(
        rf"[-+]?[1-9]\d{{0,2}}([{group}]\d\d\d?)*[{group}]\d{{3}}([{point}]\d*)?"
    )
    bare = bare.where(~grouped, bare.str.replace(group, ""))
    bare = bare.mask(bare.str.contains(group, regex=False)).str.replace(point, ".")
    alike = _units(words).isin([unit] if unit in ("k", "m") else [unit, ""])  # 1.2k is not 1.2
    return pd.to_numeric(bare.where(alike), errors="coerce").astype(float)
