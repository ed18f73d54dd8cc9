"""The assignment, from the roster to the file of marks."""

import csv
import re
import shutil
from dataclasses import replace
from functools import partial
from itertools import islice
from zipfile import ZIP_DEFLATED, ZipFile

import baselines
import hand_out
import mark
import numpy as np
import pandas as pd
import pytest
import signs
from book import ROOT

import svlib

COUNT = 200


@pytest.fixture(scope="module", autouse=True)
def few_signs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signs, "draw", partial(signs.draw, count=COUNT))
        yield


def give(folder, roster="a\nb\n", secret="0" * 64):
    folder.mkdir(exist_ok=True)
    (folder / "secret.txt").write_text(secret)
    (folder / "roster.txt").write_text(roster, "utf-8")
    hand_out.hand_out(folder / "roster.txt", folder)
    return folder


def arrays(folder, name):
    with np.load(folder / f"{name}.npz") as file:
        return dict(file)


@pytest.fixture(scope="module")
def coursework(tmp_path_factory, few_signs):
    return give(tmp_path_factory.mktemp("coursework"))


def perfect(coursework, student):
    key = arrays(coursework, f"keys/{student}")
    return pd.DataFrame({"sample": key["sample"], "label": key["true"]})


@pytest.fixture
def answer(coursework):
    return perfect(coursework, "a")


def test_a_handout_depends_on_the_secret_and_the_student_alone(coursework, tmp_path):
    ours = arrays(coursework, "handouts/a")
    assert set(ours) == {"sample", "image", "label"}
    np.testing.assert_equal(arrays(give(tmp_path / "again", "c\na"), "handouts/a"), ours)
    other_secret = arrays(give(tmp_path / "other", "a", "1" * 64), "handouts/a")
    for other in (other_secret, arrays(coursework, "handouts/b")):
        assert all(not np.array_equal(other[name], ours[name]) for name in ours)


def test_a_late_student_changes_nobodys_files(coursework, tmp_path):
    folder = shutil.copytree(coursework, tmp_path / "copy")
    give(folder, "a\nb\nlate", secret="1" * 64)
    np.testing.assert_equal(arrays(folder, "keys/a"), arrays(coursework, "keys/a"))
    assert len(arrays(folder, "handouts/late")["label"]) == COUNT


def test_a_secret_is_made_once_and_a_short_one_is_refused(tmp_path):
    secret = hand_out.read_secret(tmp_path / "one")
    assert secret == hand_out.read_secret(tmp_path / "one") != hand_out.read_secret(tmp_path)
    with pytest.raises(ValueError, match="short enough to guess"):
        give(tmp_path, secret="noise101")


@pytest.mark.parametrize(
    ("roster", "message"),
    [("\n \n", "is empty"), ("a\nA", "twice"), ("../a", "can't name"), ("a,1", "one student")],
)
def test_a_bad_roster_is_refused(roster, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        give(tmp_path, roster)


def test_the_digits_labels_play_no_part(monkeypatch):
    drawn, digits = signs.draw(0), svlib.load_dataset("mnist5k")
    shuffled = np.random.default_rng(0).permutation(digits.y_train)
    spoilt = replace(digits, y_train=shuffled, y_true=shuffled)
    monkeypatch.setattr(svlib, "load_dataset", lambda name: spoilt)
    np.testing.assert_equal(signs.draw(0), drawn)


def test_a_look_up_fails_where_learning_from_the_given_labels_works():
    images, given, true = signs.draw(0, count=signs.SAMPLES)
    untrained = islice(baselines.answers(images, given), 3)
    accuracy = {name: np.mean(answer == true) for name, answer in untrained}
    assert accuracy["look-up in mnist5k"] < 0.3
    assert accuracy["given labels"] == pytest.approx(0.6, abs=0.03)
    assert accuracy["30 neighbours"] > 0.68


def test_scores_of_a_small_case():
    true = np.zeros(10)
    given = np.array([1, 1, 1, 1, 0, 0, 0, 0, 0, 0])
    answered = np.array([0, 0, 0, 1, 0, 0, 0, 0, 2, 2])
    assert mark.scores(answered, given, true) == pytest.approx(
        {"points": 15, "accuracy": 0.7, "precision": 3 / 5, "recall": 3 / 4, "f1": 2 / 3}
    )


def test_the_rubric_states_the_markers_thresholds():
    page = (ROOT / "docs/assignment.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\| (0\.\d+) or more \| (\d+) \|", page)
    assert {float(least): int(points) for least, points in rows} == mark.POINTS


def test_the_briefs_code_writes_a_file_that_is_marked(coursework, tmp_path, monkeypatch):
    page = (ROOT / "docs/assignment.md").read_text("utf-8")
    shutil.copy(coursework / "handouts/b.npz", tmp_path / "handout.npz")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"(?s)```python no-run\n(.*?)```", page)[1], {})
    row = mark.mark(tmp_path, coursework).set_index("student").loc["b"]
    key = arrays(coursework, "keys/b")
    assert (row.points, row.accuracy) == (0, np.mean(key["given"] == key["true"]))
    assert "changes no given label" in row.note


def as_csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


SAVED = {
    "index.csv": lambda table: table.to_csv().encode(),
    "german.csv": lambda table: as_csv(
        table.astype({"label": float}), sep=";", decimal=","
    ).encode(),
    "unicode.txt": lambda table: as_csv(table, sep="\t").encode("utf-16"),
    "SHOUTED.CSV": lambda table: as_csv(table).upper().encode("utf-8-sig"),
    "titled.csv": lambda table: f"My answers, final\n\n{as_csv(table)}\n,\nDone\n".encode(),
    "spaced.csv": lambda table: as_csv(table).replace(",", " , ").replace("\n", "\n\n").encode(),
    "reordered.csv": lambda table: as_csv(table.iloc[::-1, ::-1].assign(why="x")).encode(),
    "twice.csv": lambda table: (2 * as_csv(table)).encode(),
}


@pytest.mark.parametrize("name", [*SAVED, "book.xlsx"])
def test_a_file_as_people_save_it_marks_as_a_clean_one(name, answer, coursework, tmp_path):
    answer.loc[:19, "label"] = (answer.label[:20] + 1) % 10
    if name in SAVED:
        (tmp_path / name).write_bytes(SAVED[name](answer))
    else:
        answer.to_excel(tmp_path / name, index=False, startrow=2, startcol=1)
    row = mark.mark(tmp_path, coursework).iloc[0]
    assert (row.student, row.accuracy, row.points, row.note) == ("a", 0.9, 30, "")


def test_each_bad_file_is_explained_and_the_others_are_marked(answer, coursework, tmp_path):
    other = perfect(coursework, "b")
    bad = {
        "empty.csv": ("", "empty"),
        "header.csv": ("sample,label\n", "No row has a label"),
        "unnamed.csv": (as_csv(answer, header=["id", "label"]), "no column 'sample'"),
        "guess.csv": (as_csv(answer, header=["sample", "guess"]), "no column 'label'"),
        "numbered.csv": (as_csv(answer.assign(sample=range(COUNT))), "Row 2: the sample '0' is"),
        "ten.csv": (as_csv(answer.assign(label=10)), "'10' is not a class from 0 to 9"),
        "half.csv": (as_csv(answer.assign(label=0.5)), "'0.5' is not a class"),
        "hedged.csv": (as_csv(answer.assign(label=0)) + as_csv(answer), "another label"),
        "mixed.csv": (as_csv(pd.concat([answer, other[:1]])), "another student's"),
        "code.pkl": ("never opened", "Only .csv"),
        "torn.xlsx": ("PK\x03\x04", "damaged"),
    }
    for name, (text, _) in bad.items():
        (tmp_path / name).write_text(text)
    with ZipFile(tmp_path / "huge.xlsx", "w", ZIP_DEFLATED) as book:
        book.writestr("sheet", bytes(mark.MAX_BYTES + 1))
    (tmp_path / ".DS_Store").touch()
    (tmp_path / "upload").mkdir()
    other.to_csv(tmp_path / "upload/good.csv")
    marks = mark.mark(tmp_path, coursework)
    notes = marks.set_index("file").note
    assert [notes[name] for name, (_, cause) in bad.items() if cause not in notes[name]] == []
    assert "too large" in notes["huge.xlsx"]
    assert marks.note[0] == "No file was marked." and marks.points.count() == 1
    assert marks.loc[1, ["student", "points", "file"]].tolist() == ["b", 40, "upload/good.csv"]
    assert len(marks) == len(bad) + 3


def test_copies_gaps_and_unread_sheets_are_noted(answer, coursework, tmp_path):
    wrong = answer.label != arrays(coursework, "keys/a")["given"]
    answer[wrong].to_csv(tmp_path / "changes.csv")
    with pd.ExcelWriter(tmp_path / "sheets.xlsx") as book:
        answer.to_excel(book, sheet_name="draft")
        answer.to_excel(book, sheet_name="final")
    marks = mark.mark(tmp_path, coursework)[:2]
    assert marks.accuracy.tolist() == [1, 1]
    assert marks.note.str.startswith("One of several files").all()
    assert marks.note[0].endswith(f"keep their given label: {(~wrong).sum()}.")
    assert marks.note[1].endswith("Not read: sheet 'final'.")


def test_a_students_text_stays_text_in_the_marks(answer, coursework, tmp_path):
    folder, answers = shutil.copytree(coursework, tmp_path / "copy"), tmp_path / "answers"
    answers.mkdir()
    for name in ("=1+1.csv", "+1.csv", "-1.csv", "@SUM(1).csv", " =1.csv", "x;=1.csv"):
        answer.assign(label="x;=2+2").to_csv(answers / name)
    mark.main(answers, folder)
    lines = (folder / "marks.csv").read_text("utf-8-sig").splitlines()
    for separator in ",;":
        cells = [cell for row in csv.reader(lines, delimiter=separator) for cell in row]
        assert [cell for cell in cells if re.match(r"\s*[=+@-]", cell)] == []
    assert "'=1+1.csv" in pd.read_csv(folder / "marks.csv").file.tolist()


def test_a_wrong_folder_is_named(coursework, tmp_path):
    with pytest.raises(ValueError, match="no keys"):
        mark.mark(tmp_path, tmp_path)
    with pytest.raises(ValueError, match="not a folder"):
        mark.mark(tmp_path / "answers.zip", coursework)
