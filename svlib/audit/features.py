"""A table's columns, turned into a matrix of numbers without those that would mislead."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from svlib.audit.cells import Reader, as_numbers, choose_reader, read_dates, words_of
from svlib.audit.files import check_columns
from svlib.audit.texts import choose_encoder, embed_texts

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid|rownames)([\W_]|$))|[a-z](Id|ID)$|^Unnamed: 0$")
PROSE = r"\S\s+\S+\s+\S|[぀-鿿]{4}"  # three words, or a run of Chinese or Japanese
MAX_AXES, MAX_AXES_CELLS = 1_000, 100_000_000  # for the categories of one column
TEXT_AXES = 32  # for a text beside other columns, which its hundreds would drown


class Useless(Exception):
    """Why a column is left out."""


class Numbers:
    """Standard scores, and whether the number is missing, which can itself tell the class."""

    def __init__(self, column: pd.Series, read: Reader | None, codes: np.ndarray) -> None:
        self.read, numbers = read, as_numbers(column, read)
        _check_copy(numbers.to_numpy(), codes)
        dates = column.dtype.kind in "mM" or getattr(read, "func", None) is read_dates
        _check_order(numbers, codes, dates)
        # A few wild values, such as 99999 for "unknown", must not flatten all the others.
        tame = numbers.clip(*np.nanquantile(numbers, [0.01, 0.99]))
        tame = tame if tame.min() < tame.max() else numbers
        self.mean, self.spread, self.gaps = tame.mean(), tame.std(ddof=0) or 1.0, numbers.hasnans
        unread = column[numbers.isna()].dropna()
        self.note = f"{len(unread)} unreadable, such as {unread.iloc[0]!r}" if len(unread) else ""

    def __call__(self, column: pd.Series, progress: bool) -> np.ndarray:
        numbers = as_numbers(column, self.read)
        if column[numbers.isna()].astype(str).str.contains(r"\d").sum() > len(column) / 2:
            raise ValueError(f"Column {column.name!r} isn't written as it was in training.")
        scores = np.nan_to_num((numbers.to_numpy() - self.mean) / self.spread).clip(-1e6, 1e6)
        return np.array([scores, numbers.isna()] if self.gaps else [scores], np.float32)


class Categories:
    """An axis for each value that repeats."""

    def __init__(self, column: pd.Series, codes: np.ndarray) -> None:
        places, words = words_of(column)
        _check_copy(np.where(places < 0, np.nan, places), codes)
        counts = words.reindex(places).fillna("").value_counts().sort_index()
        if counts[counts == 1].sum() > column.count() / 2:
            raise Useless("mostly one-offs, as are IDs and names")
        most = min(MAX_AXES, MAX_AXES_CELLS // len(column))
        self.values = counts[counts > 1].nlargest(most).index
        rare = counts.index.difference([*self.values, ""])
        self.note = f"{len(rare)} rare values, such as {rare[0]!r}" if len(rare) else ""

    def __call__(self, column: pd.Series, progress: bool) -> np.ndarray:
        places, words = words_of(column)
        return np.arange(len(self.values))[:, None] == self.values.get_indexer([*words, ""])[places]


class Texts:
    """Embeddings. Only the encoder's name is kept, so a saved classifier stays small."""

    def __init__(self, column: pd.Series, backbone: str | None, alone: bool) -> None:
        self.backbone, self.note = backbone or choose_encoder(words_of(column)[1].tolist()), ""
        axes = min(TEXT_AXES, column.nunique() - 1)
        self.scaler = StandardScaler() if alone else PCA(axes, whiten=True, random_state=0)

    def __call__(self, column: pd.Series, progress: bool) -> np.ndarray:
        places, words = words_of(column)
        x = embed_texts([*words, ""], self.backbone, progress)[places]
        if not hasattr(self.scaler, "mean_"):  # the first call has the training rows
            self.scaler.fit(x)
        return self.scaler.transform(x).T


class Encoder:
    def __init__(
        self,
        table: pd.DataFrame,
        codes: np.ndarray,
        ignore: Sequence[Hashable],
        backbone: str | None,
    ) -> None:
        ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        check_columns(ignore, table.columns)
        self.parts: dict[int, Numbers | Categories | Texts] = {}
        self.left_out: dict[str, str] = {}
        for n in np.flatnonzero(~table.columns.isin(ignore)).tolist():
            column, alone = table.iloc[:, n], table.shape[1] - len(ignore) == 1
            try:
                self.parts[n] = part = _choose_part(column, codes, backbone, alone)
                if part.note:
                    self.left_out[f"cells of column {column.name!r}"] = part.note
            except Useless as reason:
                if isinstance(column.name, str) or str(reason) != "constant":  # not a blank pixel
                    self.left_out[f"column {column.name!r}"] = str(reason)
        self.ignored = table.columns.delete(list(self.parts)).tolist()
        if not self.parts:
            raise ValueError(f"No column is left to learn from: {self.left_out or self.ignored}.")
        if backbone and not any(isinstance(part, Texts) for part in self.parts.values()):
            raise ValueError("backbone= is for images and texts, but this table has neither.")

    def transform(self, table: pd.DataFrame, progress: bool = False) -> np.ndarray:
        rows = [part(table.iloc[:, n], progress) for n, part in self.parts.items()]
        self.spans: list[int] = []
        for part, axes in zip(self.parts.values(), map(len, rows), strict=True):
            self.spans += [axes] if isinstance(part, Categories) else [1] * axes
        return np.concatenate(rows, dtype=np.float32).T


def _choose_part(
    column: pd.Series, codes: np.ndarray, backbone: str | None, alone: bool
) -> Numbers | Categories | Texts:
    if column.dtype == object and not column.map(pd.api.types.is_hashable).all():
        raise Useless("lists or arrays: give each of their numbers a column")
    if (different := column.nunique(dropna=False)) < 2:
        raise Useless("constant")
    if column.dtype.kind in "iufmM":
        return Numbers(column, None, codes)
    if column.dtype != "category" and (read := choose_reader(column)):
        return Numbers(column, read, codes)
    prose = words_of(column[:: len(column) // 2_000 + 1])[1].str.contains(PROSE).mean() > 0.5
    if different > min(50, len(column) / 2) and prose or alone and different > len(column) / 2:
        return Texts(column, backbone, alone)
    return Categories(column, codes)


def _check_copy(values: np.ndarray, codes: np.ndarray) -> None:
    """A column that spells out the given label vouches for every mistake."""
    known = (codes >= 0) & ~np.isnan(values)
    spelling = np.zeros(codes.max() + 1)
    spelling[codes[known]] = values[known]
    if known.sum() >= max(30, len(codes) / 2) and (spelling[codes] == values)[known].all():
        common = np.flatnonzero(np.bincount(codes[known]) > 2)
        if len(set(spelling[common])) == len(common) > 1:
            raise Useless("a copy of the label")


def _check_order(numbers: pd.Series, codes: np.ndarray, dates: bool) -> None:
    """Dates and whole numbers may tell only where a row stands in the file."""
    values = numbers.dropna().to_numpy()
    if len(values) < 30 or not dates and (values != values.round()).any():
        return
    gaps = np.diff(np.unique(values))
    distinct = len(gaps) / len(values)
    if ID_NAME.search(str(numbers.name)) and distinct > 0.5:
        raise Useless("an ID, by its name")
    if not dates and distinct > 0.95 and np.mean(gaps == np.median(gaps)) > 0.5:
        raise Useless("an ID, since it counts the rows")
    grouped = np.count_nonzero(np.diff(codes[codes >= 0])) < 2 * codes.max() + 1
    steps = np.sign(np.diff(values))
    if grouped and (dates or distinct > 0.95) and abs(steps.sum()) > 0.9 * abs(steps).sum():
        raise Useless("it follows the order of the rows, which are sorted by label")
