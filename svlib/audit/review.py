"""The review file: suspects go out to a spreadsheet, and a person's corrections come back.

It is .xlsx because a CSV file cannot say that 007, 1-2 or =A1 is text.
"""

import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook, load_workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.worksheet.datavalidation import DataValidation

from svlib.audit.labels import plain
from svlib.audit.report import most_suspect
from svlib.audit.tables import check_columns, read_table

HEADER = ["sample", "given_label", "suggested_label", "score", "correct_label"]
MAX_ROWS = 1_048_575  # of a sheet, under its header


def write_review(
    report: pd.DataFrame, path: str | Path, table: Any = None, top: int | None = None
) -> Path:
    """Write the flagged samples (or the `top` suspects), then those with no label or no score.

    `table`, the DataFrame or CSV file that was audited, puts each row's values beside it.
    """
    if (path := Path(path).expanduser()).suffix.lower() != ".xlsx":
        raise ValueError(f"A review file's name must end in .xlsx, unlike {path.name}.")
    if path.exists():
        raise FileExistsError(f"{path} exists, and may hold corrections. Choose another name.")
    _keys(report)
    suspects = most_suspect(report, report.flagged.sum() if top is None else top)
    rows = pd.concat([suspects, report[report.score.isna()]])[HEADER[1:4]]
    if len(rows) > MAX_ROWS:
        raise ValueError(f"{len(rows):,} rows don't fit in a sheet. Pass a part of the report.")
    if isinstance(table, str | Path):
        table = read_table(Path(table).expanduser(), report.attrs.get("label"))
    context = rows[[]] if table is None else table.loc[rows.index]

    book = Workbook(write_only=True)
    sheet, choices = book.create_sheet("review"), book.create_sheet("classes")
    sheet.freeze_panes = "B2"
    for letter in "ABCE":
        sheet.column_dimensions[letter].width = 24
    for name in (classes := _classes(report)):
        choices.append([_cell(choices, as_text(name))])
    menu = DataValidation("list", f"classes!$A$1:$A${len(classes)}", sqref=f"E2:E{len(rows) + 2}")
    sheet.data_validations.append(menu)
    sheet.append([_cell(sheet, as_text(name)) for name in [*HEADER, *context.columns]])
    for (*names, score), (_, *values) in zip(
        rows.itertuples(name=None), context.itertuples(name=None), strict=True
    ):
        line = [*map(as_text, names), round(score, 4), "", *values]
        sheet.append([_cell(sheet, value) for value in line])
    book.save(content := BytesIO())
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content.getvalue())
    return path


def read_review(
    path: str | Path, report: pd.DataFrame, new_classes: Sequence[Any] = ()
) -> pd.Series:
    """Every sample's label, with the file's `correct_label` wherever one was filled in.

    A correction that is no known class is taken for a typing error, unless it is in `new_classes`.
    """
    header, *lines = load_workbook(Path(path).expanduser())["review"].values
    wanted = [HEADER[0], HEADER[1], HEADER[4]]
    check_columns(wanted, list(dict.fromkeys(header)))
    classes = {as_text(name): name for name in [*_classes(report), *new_classes]}
    keys, labels = _keys(report), report.given_label.tolist()
    given = list(labels)
    for number, line in enumerate(lines, 2):
        key, before, after = (as_text(line[header.index(name)]) for name in wanted)
        if not after.strip():
            continue
        if key not in keys or as_text(given[keys[key]]).strip() != before.strip():
            raise ValueError(
                f"Row {number} of {path} is about sample {key!r}, labelled {before!r}, which this "
                "report doesn't have. Pass the report that the file was written from."
            )
        matches = (
            [after] if after in classes else [k for k in classes if _alike(k, classes[k], after)]
        )
        if len(matches) != 1:
            raise ValueError(
                f"Row {number} of {path} says {after!r}, which is none of the classes "
                f"{list(classes)[:30]}. Fix it, or add it with new_classes=[{after!r}]."
            )
        labels[keys[key]] = classes[matches[0]]
    kind = object if len(new_classes) else report.given_label.dtype
    return pd.Series(labels, report.index, dtype=kind, name=report.attrs.get("label"))


def as_text(value: Any) -> str:
    """What a cell shows. Characters that XML forbids are spelt out."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    forbidden = "[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]"
    return re.sub(forbidden, lambda match: ascii(match[0])[1:-1], text)[:32_767]


def _alike(shown: str, name: Any, typed: str) -> bool:
    return plain(typed) in (plain(shown), plain(str(name)))  # FALSE for False, 1.0 for 1


def _cell(sheet: Any, value: Any) -> Any:
    if type(value) in (int, float) and abs(value) < 1e15:  # a spreadsheet keeps 15 digits
        return value
    cell = WriteOnlyCell(sheet, as_text(value))
    cell.data_type, cell.number_format = "s", "@"  # never a formula, now or when typed over
    return cell


def _classes(report: pd.DataFrame) -> list[Any]:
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
