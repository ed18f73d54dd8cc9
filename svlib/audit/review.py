"""The review file: suspects go out to a spreadsheet, and a person's corrections come back.

It is .xlsx because a CSV file cannot say that 007, 1-2 or =A1 is text.
"""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from openpyxl import Workbook, load_workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet

from svlib.audit.files import read_table
from svlib.audit.labels import plain
from svlib.audit.report import most_suspect
from svlib.audit.samples import digest, open_samples

HEADER = ["sample", "given_label", "suggested_label", "score", "correct_label"]
MAX_ROWS = 1_048_575  # of a sheet, under its header


def with_values(rows: pd.DataFrame, table: object) -> pd.DataFrame:
    """Rows of a report beside their values in `table`: what was audited, or its file."""
    label, audited = rows.attrs.get("label"), rows.attrs.get("digest", "")
    path = Path(table).expanduser() if isinstance(table, str | Path) else None
    table = read_table(path, label) if path else open_samples(table)[0]
    if not isinstance(table, pd.DataFrame):
        raise ValueError("table= takes a table or texts. plot_suspects shows images.")
    found = digest(table.drop(columns=[label], errors="ignore"))
    moved = found != audited and found.split("-")[0] == audited.split("-")[0]
    if label in table:
        theirs = table[label].reindex(rows.index).map(as_text)
        moved |= (theirs != rows.given_label.map(as_text)).mean() > 0.5
    if moved or not rows.index.isin(table.index).all():
        raise ValueError("The table's rows are not in the order that was audited. Pass that table.")
    values = (read_table(path, label, as_typed=True) if path else table).loc[rows.index]
    return pd.concat([rows[HEADER[1:4]], values], axis=1)


def write_review(
    report: pd.DataFrame, path: str | Path, table: object = None, top: int | None = None
) -> Path:
    """Write the flagged samples (or the `top` suspects), then those with no label or no score.

    A spot check is written whole. `table`, which was audited, puts each row's values beside it.
    """
    if (path := Path(path).expanduser()).suffix.lower() != ".xlsx":
        raise ValueError(f"A review file's name must end in .xlsx, unlike {path.name}.")
    if path.exists():
        raise FileExistsError(f"{path} exists, and may hold corrections. Choose another name.")
    _keys(rows := report)
    if not (spot_check := report.attrs.get("spot_check")):
        suspects = most_suspect(report, report.flagged.sum() if top is None else top)
        rows = report.loc[suspects.index.append(report.index[report.score.isna()])]
    if len(rows) > MAX_ROWS:
        raise ValueError(f"{len(rows):,} rows don't fit in a sheet. Pass a part of the report.")
    rows = rows[HEADER[1:4]] if table is None else with_values(rows, table)

    book = Workbook(write_only=True)
    sheet, choices, about = map(book.create_sheet, ["review", "classes", "about"])
    about.append(["format", 2])
    about.append(["kind", "spot check" if spot_check else "suspects"])
    about.append(["data", report.attrs.get("digest")])
    sheet.freeze_panes = "B2"
    for letter in "ABCE":
        sheet.column_dimensions[letter].width = 24
    for name in (classes := _classes(report)):
        choices.append([_cell(choices, as_text(name))])
    menu = DataValidation("list", f"classes!$A$1:$A${len(classes)}", sqref=f"E2:E{len(rows) + 2}")
    sheet.data_validations.append(menu)
    sheet.append([_cell(sheet, as_text(name)) for name in [*HEADER, *rows.columns[3:]]])
    for key, given, suggested, score, *values in rows.itertuples(name=None):
        line = [*map(as_text, [key, given, suggested]), round(score, 4), "", *map(_number, values)]
        sheet.append([_cell(sheet, value) for value in line])
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:  # a full disk must leave no torn file
        book.save(whole := Path(folder, path.name))
        whole.rename(path)
    return path


def read_review(
    path: str | Path, report: pd.DataFrame, new_classes: Sequence[Hashable] = ()
) -> pd.Series:
    """Every sample's label, with the file's `correct_label` wherever one was filled in.

    From a spot check, it is only the labels that were filled in. One that is no known class is
    taken for a typing error, unless it is in `new_classes`.
    """
    sheets = [list(sheet.values) for sheet in load_workbook(Path(path).expanduser())]
    wanted, sheets = [HEADER[0], HEADER[1], HEADER[4]], [rows for rows in sheets if rows]
    reviews = [rows for rows in sheets if set(wanted) <= set(rows[0])]
    if len(reviews) != 1:
        raise ValueError(f"{path} must have one sheet whose first row names {wanted}.")
    about = {row[0]: row[1] for rows in sheets if rows[0][:2] == ("format", 2) for row in rows}
    if len({about.get("data"), report.attrs.get("digest")} - {None}) > 1:
        raise ValueError(
            f"{path} was written from other data, or from the same in another order, so its "
            "corrections could land on other rows. Audit the data as it was, and pass that report."
        )
    [header, *lines], keys, labels = reviews[0], _keys(report), report.given_label.tolist()
    classes = {as_text(name): name for name in [*_classes(report), *new_classes]}
    corrections = {}
    for number, line in enumerate(lines, 2):
        key, before, after = (as_text(line[header.index(name)]) for name in wanted)
        if key not in keys and not after.strip():
            continue
        if key not in keys or as_text(labels[keys[key]]).strip() != before.strip():
            raise ValueError(
                f"Row {number} of {path} is about sample {key!r}, labelled {before!r}, which this "
                "report doesn't have. Pass the report that the file was written from."
            )
        if after.strip():
            corrections[keys[key]] = _class_named(after, classes, f"Row {number} of {path}")
    labels = [corrections.get(row, label) for row, label in enumerate(labels)]
    kind = object if len(new_classes) else report.given_label.dtype
    result = pd.Series(labels, report.index, dtype=kind, name=report.attrs.get("label"))
    return result.iloc[list(corrections)] if about.get("kind") == "spot check" else result


def as_text(value: object) -> str:
    """What a cell shows. Characters that XML forbids are spelt out."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    forbidden = "[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]"
    return re.sub(forbidden, lambda match: ascii(match[0])[1:-1], text)[:32_767]


def _class_named(typed: str, classes: dict[str, Hashable], where: str) -> Hashable:
    """A spreadsheet turns False into FALSE, and a person may type 1.0 for 1."""
    alike = [
        text for text, name in classes.items() if plain(typed) in (plain(text), plain(str(name)))
    ]
    if typed not in classes and len(alike) != 1:
        raise ValueError(
            f"{where} says {typed!r}, which is none of the classes {list(classes)[:30]}. "
            f"Fix it, or add it with new_classes=[{typed!r}]."
        )
    return classes[typed if typed in classes else alike[0]]


def _number(value: object) -> object:
    """Text that a spreadsheet would show the same as a number, such as 2.5 but not 007, is one."""
    exact = isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d{0,8})(\.\d{0,5}[1-9])?", value)
    return float(exact[0]) if exact else value


def _cell(sheet: Worksheet, value: object) -> Cell | float:
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15:
        return value  # a spreadsheet keeps 15 digits
    cell = WriteOnlyCell(sheet, as_text(value))
    cell.data_type, cell.number_format = "s", "@"  # never a formula, now or when typed over
    return cell


def _classes(report: pd.DataFrame) -> list[Hashable]:
    names = pd.concat([report.given_label.astype(object), report.suggested_label.astype(object)])
    names = [*report.attrs.get("classes", []), *names.dropna().unique()]
    return [name for name in dict.fromkeys(names) if as_text(name).strip()]


def _keys(report: pd.DataFrame) -> dict[str, int]:
    keys = {as_text(key): row for row, key in enumerate(report.index)}
    if len(keys) < len(report):
        raise ValueError(
            "The index repeats, so a correction could land on the wrong row. Call "
            "reset_index(drop=True) on the report, and on its table."
        )
    return keys
