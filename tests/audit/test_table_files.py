"""Tables in files, as people and spreadsheets save them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svlib import find_label_errors
from svlib.audit.features import Encoder
from svlib.audit.files import read_table

KINDS = np.array(["007", "NA", "crème"])[np.arange(60) % 3]
TABLE = pd.DataFrame(np.random.default_rng(0).normal(0, 900, (60, 2)).round(2), columns=["a", "b"])
TABLE = TABLE.assign(town=["São Paulo", "Zürich"] * 30, kind=KINDS)
LINES = TABLE.to_csv(index=False).splitlines()


def assert_same(path):
    """The labels, and the numbers that the judge would get, are those of the table in memory."""
    read, codes = read_table(path, "kind"), np.arange(60) % 3
    assert read.kind.tolist() == list(KINDS)
    ours, theirs = (Encoder(t, codes, ["kind"], None).transform(t) for t in (read, TABLE))
    assert ours == pytest.approx(theirs)
    return read


def save(folder, lines):
    (folder / "t.csv").write_text("\n".join(lines), "utf-8")
    return folder / "t.csv"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("sep", "decimal"), [(";", ","), (";", "."), (",", ","), ("\t", ",")])
def test_a_spreadsheets_csv(tmp_path, encoding, sep, decimal):
    table = TABLE.rename(columns={"a": "weight, kg", "b": "size\n(m)", "kind": "Kind "})
    text = table.to_csv(sep=sep, decimal=decimal, index=False, lineterminator="\r\n")
    lines, empty = text.split("\r\n"), sep * 3
    lines = ["kind" + empty, "", *lines[:9], empty, "", *lines[9:], empty]
    (tmp_path / "t.csv").write_bytes("\r\n".join(lines).encode(encoding))
    assert assert_same(tmp_path / "t.csv").index.tolist() == list(range(60))


@given(st.text(st.characters(categories=["L", "S"]), min_size=1, max_size=9))
def test_utf8_is_never_taken_for_another_encoding(tmp_path_factory, word):
    table = TABLE.assign(kind=[word, "b"] * 30)
    table.to_csv(path := tmp_path_factory.getbasetemp() / "utf8.csv", index=False)
    assert read_table(path, "kind").kind[0] == word


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.zip", "t.CSV.BZ2", "t [1].csv.xz"])
def test_compressed(tmp_path, name):
    TABLE.to_csv(tmp_path / name, index=False)
    assert_same(tmp_path / name)


def test_parquet(tmp_path):
    TABLE.to_parquet(tmp_path / "t.parquet")
    assert_same(tmp_path / "t.parquet")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_workbook_is_read_from_the_sheet_with_the_label(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        TABLE[["a", "b"]].to_excel(book, sheet_name="notes")
        TABLE.to_excel(book, sheet_name="data", startrow=2, index=False)
    assert_same(path)
    assert read_table(path, "kind", as_typed=True).spreadsheet_row[0] == 4
    with pytest.warns(UserWarning, match="sheet 'notes'"):
        find_label_errors(path, label="kind")


@pytest.mark.parametrize(
    ("row", "line"),
    [
        (62, "12.5,99,,Total"),
        (62, "Grand total:,99,,"),
        (62, "Source: our survey,,,"),
        (2, "kg,m2,,"),
        (2, "(kg),(m),text,class"),
        (30, LINES[0]),
    ],
)
def test_rows_that_are_not_samples_are_left_out_and_named(tmp_path, row, line):
    table = assert_same(save(tmp_path, [*LINES[: row - 1], line, *LINES[row - 1 :]]))
    assert list(table.attrs["left_out"]) == [f"row {row}"]


def test_a_class_may_be_called_total(tmp_path):
    path = save(tmp_path, [line.replace("007", "Total") for line in LINES])
    assert len(read_table(path, "kind")) == 60


@pytest.mark.parametrize("closing", ['12" pipe', 'pipe 12"', "never"])
def test_stray_quotes_are_refused(tmp_path, closing):
    notes = {0: "note", 11: '"big', 31: closing}
    path = save(tmp_path, [f"{notes.get(n, 'ok')},{line}" for n, line in enumerate(LINES)])
    with pytest.raises(ValueError, match="stray quote"):
        read_table(path, "kind")


def test_a_text_may_span_lines(tmp_path):
    table = pd.DataFrame({"text": ['Dear Jo,\nthanks, "really"', "spam"], "kind": ["ham", "spam"]})
    table.to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv", "kind").text.tolist() == table.text.tolist()


def test_integer_labels_stay_integers(tmp_path):
    assert read_table(save(tmp_path, ["x,y", "1,5", "2,", "3,70"]), "y").y.tolist() == [
        5,
        pd.NA,
        70,
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x,z\n1,2\n", "no column 'y'. The columns are: 'x', 'z'"),
        (b"y,y\n1,2\n", "Several columns"),
        (b"", "empty"),
        (b"x,y\n0,1,2\n1,3,4\n", "stray quote or separator"),
        (b"x,y\n1,2\n1,2,3,4\n", "stray quote or separator"),
        (("x,y\n" + "1,кошка\n2,собака\n" * 20).encode("cp1251"), "CSV UTF-8"),
        (("x,y\n" + "1,ねこ\n2,いぬ\n" * 20).encode("cp932"), "CSV UTF-8"),
    ],
)
def test_bad_files_name_their_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "t.csv", "y")
