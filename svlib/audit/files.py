"""Table files, read as people save them."""

import csv
import re
import warnings
from collections.abc import Hashable, Iterable
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from fsspec.implementations.local import LocalFileSystem
from pandas.errors import ParserError, ParserWarning

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # among more, a table of numbers is guessed wrongly
TOTAL = r"(?i)\s*((grand |sub-?)?totals?|summe|sum|gesamt|итого|合計|合计):?\s*"


def read_table(path: Path, label: Hashable, as_typed: bool = False) -> pd.DataFrame:
    """Labels keep their spelling (007, NA). `as_typed` keeps every cell's, and numbers the rows."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return pd.read_parquet(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        book = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
        texts = {name: cells.to_csv(index=False, header=False) for name, cells in book.items()}
        chosen = max(texts, key=lambda name: _find_header(texts[name], label)[0])
        table = _read_csv(texts.pop(chosen), label, as_typed)
        table.attrs["left_out"] |= {f"sheet {name!r}": f"only {chosen!r} is read" for name in texts}
        return table
    with LocalFileSystem().open(str(path), compression="infer") as file:
        text = from_bytes(file.read(), cp_isolation=ENCODINGS, threshold=1).best()
    if text is None:
        raise ValueError(f"{path} isn't Unicode or Western text. Save it as .xlsx or 'CSV UTF-8'.")
    return _read_csv(str(text), label, as_typed)


def check_columns(wanted: Iterable[Hashable], columns: Iterable[Hashable]) -> None:
    columns = list(columns)
    for name in wanted:
        if columns.count(name) > 1:
            raise ValueError(f"Several columns are named {name!r}. Rename all but one.")
        if name not in columns:
            problem = "Pass label=" if name is None else f"There is no column {name!r}"
            raise ValueError(f"{problem}. The columns are: {', '.join(map(repr, columns))}.")


def _find_header(text: str, label: Hashable) -> tuple[bool, int, str]:
    """Whether any line names the label, and the number and text of the likeliest header."""
    records = re.finditer(r'((?:"[^"]*"|[^\r\n])*)(?:\r\n?|\n|$)', text[:1_000_000])
    lines = [record[1].replace("\n", " ") for record in islice(records, 50)]
    cell = re.compile(rf'(?i)(^|[,;\t|])[ "]*{re.escape(str(label))}[ "]*([,;\t|]|$)')
    wide = [n for n, line in enumerate(lines) if re.search(r"[^,;\t|][,;\t|]+[^,;\t|]", line)]
    best = max(wide, key=lambda n: bool(cell.search(lines[n])), default=0)
    return bool(cell.search(lines[best])), best, lines[best]


def _read_csv(text: str, label: Hashable, as_typed: bool) -> pd.DataFrame:
    _, above, header = _find_header(text, label)
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;|,")  # a name may hold a comma, as in "weight, kg"
    try:
        separator = sniffer.sniff(header, ",;\t|").delimiter
    except csv.Error:
        raise ValueError("The file is empty, or has no header of two or more columns.") from None
    [cells] = csv.reader([header], delimiter=separator, skipinitialspace=True)
    names = [name.strip() for name in cells]
    if label not in names:
        names = [str(label) if name.lower() == str(label).lower() else name for name in names]
    check_columns([label], names)
    place = names.index(str(label))
    try:
        with warnings.catch_warnings(action="error", category=ParserWarning):  # it cuts long rows
            table = pd.read_csv(
                BytesIO(text.encode()),
                sep=separator,
                skiprows=above,
                dtype=str if as_typed else {place: str},
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
                index_col=False,
                low_memory=False,
            )
    except (ParserError, ParserWarning) as error:
        raise ValueError(f"A stray quote or separator breaks the table: {error}") from error
    table = table.rename(columns={table.columns[place]: label}).rename(columns=str.strip)
    table = table.mask(table.eq("")).set_axis(table.index + above + 2).dropna(how="all")
    words = table.select_dtypes(exclude=["number", "bool"]).astype("string")
    _check_quotes(words, table[label], separator, table.shape[1])
    junk = _not_samples(table, words, table[label])
    kept = ~table.index.isin(junk)
    if as_typed:
        table.insert(0, "spreadsheet_row", table.index, allow_duplicates=True)
    table = table.reset_index(drop=True)[kept]
    if table[label].dropna().str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
        table[label] = table[label].astype("Int64" if table[label].hasnans else "int64")
    table.attrs["decimal"] = "," if separator == ";" else "."
    table.attrs["left_out"] = {f"row {row}": "not a sample" for row in junk}
    return table


def _check_quotes(words: pd.DataFrame, labels: pd.Series, separator: str, width: int) -> None:
    """Between two stray quotes, rows become one cell, with their separators and their labels."""
    known = set(labels.dropna())
    for _, column in words.items():
        for row, cell in column[column.str.contains("\n", na=False)].items():
            full = cell.count(separator) >= cell.count("\n") * (width - 1)
            if full and known.intersection(re.split(f"[{separator}\r\n]", cell)):
                raise ValueError(f'A stray quote (") in row {row} swallows the rows below it.')


def _not_samples(table: pd.DataFrame, words: pd.DataFrame, labels: pd.Series) -> pd.Index:
    """Repeated headers; and among rows of no real class, totals, footnotes, and units."""
    headers = (words.fillna("") == words.columns).sum(axis=1) > max(1, words.shape[1] / 2)
    odd = labels.isna() | ~labels.duplicated(keep=False)
    totals = np.any([words[name].str.fullmatch(TOTAL, na=False) for name in words], axis=0)
    numbers = [row.str.match(r"\W*\d").any() for _, row in words[:2].iterrows()]
    units = (np.arange(len(words)) == 0) & (numbers == [False, True])
    notes = labels.isna() & (table.count(axis=1) == 1) & (table.shape[1] > 2)
    return words.index[headers | notes | odd & (totals | units)]
