"""Acting on a report: confused classes, and the review file there and back."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook

from svlib import (
    calibrate,
    confused_classes,
    find_label_errors,
    read_review,
    spot_check,
    write_review,
)


def make_report(a="=A1", b="007"):
    columns = {
        "given_label": pd.Series([a, a, b, b, None], dtype=object),
        "suggested_label": [b, b, a, b, a],
        "score": [0.6, 0.9, 0.7, 0.1, np.nan],
        "flagged": [True, True, True, False, False],
    }
    return pd.DataFrame(columns).set_axis(["p", "+q", "r\x07", "s", "t"])


def correct(path, **cells):
    book = load_workbook(path)
    for cell, value in cells.items():
        book["review"][cell] = value
        if isinstance(value, str):
            book["review"][cell].data_type = "s"
    book.save(path)


def test_confused_classes():
    assert confused_classes(make_report()).to_numpy().tolist() == [
        ["=A1", "007", 2, 1.0],
        ["007", "=A1", 1, 0.5],
    ]
    assert confused_classes(make_report().assign(flagged=False)).empty


def test_text_stays_text_and_the_worst_comes_first(tmp_path):
    report = make_report()
    table = pd.DataFrame({"=B2": "=1+1", "n": 2.5, "id": 10**17 + 1}, report.index)
    sheet = load_workbook(write_review(report, tmp_path / "r.xlsx", table))["review"]
    assert [cell.value for cell in sheet["A"]] == ["sample", "+q", "r\\x07", "p", "t"]
    row = [cell.value for cell in sheet[2]]
    assert row == ["+q", "=A1", "007", 0.9, None, "=1+1", 2.5, str(10**17 + 1)]
    assert all(cell.data_type != "f" for row in sheet for cell in row)


@pytest.mark.parametrize(
    ("a", "b", "typed"), [("=A1", "007", "007"), (3, 70, 70), (True, False, "FALSE"), (1.0, 2.0, 2)]
)
def test_corrections_come_back_in_the_labels_own_type(tmp_path, a, b, typed):
    report = make_report(a, b)
    path = write_review(report, tmp_path / "r.xlsx")
    assert read_review(path, report).tolist() == [a, a, b, b, None]
    correct(path, E2=typed, E3=str(a), E5=typed)
    labels = read_review(path, report[::-1])[::-1].tolist()
    assert labels == [a, b, a, b, b] and {type(label) for label in labels} == {type(a)}
    assert report.equals(make_report(a, b))


def test_mistakes_are_refused(tmp_path):
    report = make_report()
    path = write_review(report, tmp_path / "r.xlsx")
    correct(path, E2="dgo")
    with pytest.raises(FileExistsError, match="may hold corrections"):
        write_review(report, path)
    with pytest.raises(ValueError, match="Row 2 .* 'dgo'"):
        read_review(path, report)
    assert read_review(path, report, new_classes=["dgo"])["+q"] == "dgo"
    with pytest.raises(ValueError, match="written from"):
        read_review(path, make_report("x", "y"))
    with pytest.raises(ValueError, match="index repeats"):
        write_review(pd.concat([report, report]), tmp_path / "twice.xlsx")
    with pytest.raises(ValueError, match="must end in .xlsx"):
        write_review(report, tmp_path / "data.csv")


TRUE = np.arange(120) // 40
GIVEN = np.where(np.arange(120) % 10 == 0, (TRUE + 1) % 3, TRUE)
TABLE = pd.DataFrame(np.random.default_rng(0).normal(6 * np.eye(3)[TRUE]), columns=list("abc"))
TABLE = TABLE.assign(kind=GIVEN, true=TRUE).sort_values("kind", kind="stable", ignore_index=True)
TRUTH = TABLE.pop("true")
REORDERED = TABLE.sort_values(["kind", "a"], ignore_index=True)  # the labels stand as before


@pytest.fixture(scope="module")
def audit():
    return find_label_errors(TABLE, label="kind")


def fill_in(path, rows=None):
    book = load_workbook(path)
    for sample, _, _, _, answer, *_ in list(book["review"].iter_rows(min_row=2))[:rows]:
        answer.value = TRUTH[int(sample.value)]
    book["review"].title = "done"
    book.save(path)
    return path


@pytest.mark.parametrize("later", [TABLE[1:].reset_index(drop=True), REORDERED])
def test_corrections_never_land_on_other_rows(tmp_path, audit, later):
    path = fill_in(write_review(audit, tmp_path / "r.xlsx", TABLE, top=30))
    assert read_review(path, find_label_errors(TABLE.copy(), label="kind")).equals(TRUTH)
    with pytest.raises(ValueError, match="could land on other rows"):
        read_review(path, find_label_errors(later, label="kind"))


def test_a_table_in_another_order_is_refused(tmp_path, audit):
    shuffled = TABLE.sample(frac=1, random_state=0).assign(note="more")
    for table in [REORDERED, shuffled.reset_index(drop=True), TABLE[:50]]:
        with pytest.raises(ValueError, match="not in the order"):
            write_review(audit, tmp_path / "r.xlsx", table)
    _, row, *_ = load_workbook(write_review(audit, tmp_path / "r.xlsx", shuffled))["review"].values
    assert row[5] == pytest.approx(TABLE.a[int(row[0])])


def test_a_files_rows_are_shown_as_typed_and_as_numbered(tmp_path):
    typed = {"day": "5.3.2024", "zip": "01234", "big": "1" * 20, "land": "NA", "price": "2.50"}
    lines = TABLE.round(2).assign(**typed).to_csv(index=False).splitlines()
    lines = ["A title", "", *lines[:5], "", *lines[5:]]
    (source := tmp_path / "t.csv").write_text("\n".join(lines))
    report = find_label_errors(source, label="kind", ignore=list(typed))
    header, *rows = load_workbook(write_review(report, tmp_path / "r.xlsx", source, 12))[
        "review"
    ].values
    assert len(rows) == 12
    for row in (dict(zip(header, row, strict=True)) for row in rows):
        assert typed.items() <= row.items()
        assert float(lines[row["spreadsheet_row"] - 1].split(",")[0]) == float(row["a"])


def test_a_full_disk_leaves_no_file(tmp_path, audit, monkeypatch):
    def save(book, path):
        real(book, path)
        raise OSError("No space left on device")

    real = Workbook.save
    monkeypatch.setattr(Workbook, "save", save)
    with pytest.raises(OSError, match="No space"):
        write_review(audit, tmp_path / "r.xlsx")
    assert list(tmp_path.iterdir()) == []


def test_the_file_carries_a_spot_check(tmp_path, audit):
    rows = spot_check(audit, 50)
    path = write_review(rows, tmp_path / "r.xlsx", TABLE)
    assert read_review(path, audit).empty  # a blank doesn't pass for "right"
    checked = read_review(fill_in(path, 45), audit)
    assert checked.equals(TRUTH[rows.index[:45]]) and checked.equals(read_review(path, rows))
    low, high = calibrate(audit, checked).attrs["noise_rate_interval"]
    assert low < 0.1 < high


def test_a_review_in_the_first_format_opens(tmp_path):
    calls = runpy.run_path(str((folder := Path(__file__).parent / "format1") / "calls.py"))
    report = find_label_errors(calls["save_table"](tmp_path / "table.csv"), label="kind")
    assert (report.given_label != calls["TRUE"]).sum() == 6
    assert read_review(folder / "suspects.xlsx", report).tolist() == calls["TRUE"]
