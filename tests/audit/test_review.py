"""Acting on a report: confused classes, and the review file there and back."""

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

from svlib import confused_classes, read_review, write_review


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
