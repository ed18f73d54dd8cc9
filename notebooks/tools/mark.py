"""Mark a folder of handed-in tables into a CSV file. See docs/assignment.md."""

import argparse
import re
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

from svlib.audit.files import check_columns, read_table
from svlib.audit.review import as_text

TABLES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_BYTES = 20_000_000  # unpacked. An answer is under 1 MB.
POINTS = {0.95: 40, 0.85: 30, 0.65: 15}  # from this accuracy up: see the rubric
COLUMNS = ["student", "points", "accuracy", "precision", "recall", "f1", "file", "note"]
Row = dict[str, object]


def mark(handed_in: Path, folder: Path) -> pd.DataFrame:
    """A row for each file, and for each student who has no file that could be marked."""
    keys = read_keys(folder)
    if not handed_in.is_dir():
        raise ValueError(f"{handed_in} is not a folder. Unpack the handed-in files into one.")
    rows = [
        {"file": path.relative_to(handed_in).as_posix()} | mark_file(path, keys)
        for path in list_files(handed_in)
    ]
    marked = [row.get("student") for row in rows]
    for row in rows:
        if "student" in row and marked.count(row["student"]) > 1:
            row["note"] = f"One of several files on this student's samples. {row['note']}".strip()
    absent = set(keys.student) - set(marked)
    rows += [{"student": student, "note": "No file was marked."} for student in absent]
    marks = pd.DataFrame(rows, columns=COLUMNS).astype({"points": "Int64"})
    return marks.sort_values(["student", "file"], ignore_index=True)


def read_keys(folder: Path) -> pd.DataFrame:
    keys = []
    for path in folder.glob("keys/[!.]*.npz"):
        with np.load(path) as key:
            keys.append(pd.DataFrame(dict(key)).assign(student=path.stem))
    if not keys:
        raise ValueError(f"There are no keys in {folder / 'keys'}. Name the folder of `handout`.")
    return pd.concat(keys).set_index("sample")


def list_files(folder: Path) -> list[Path]:
    """Without what macOS and Excel leave lying about."""
    return [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    ]


def mark_file(path: Path, keys: pd.DataFrame) -> Row:
    try:
        answers = read_answers(path)
        key = find_key(answers, keys)
        labels = read_labels(answers, key)
    except Exception as error:  # a damaged file can raise anything, and the others still count
        return {"note": f"Not marked. {str(error) or type(error).__name__}"[:300]}
    answered = labels.reindex(key.index).fillna(key.given)
    result = scores(answered.to_numpy(), key.given.to_numpy(), key.true.to_numpy())
    return {"student": key.student.iloc[0], "note": remarks(answers, labels, key)} | result


def remarks(answers: pd.DataFrame, labels: pd.Series, key: pd.DataFrame) -> str:
    """Signs that the file is not the one that the student meant to hand in."""
    notes = []
    if missing := len(key) - len(labels):
        notes.append(f"Samples with no answer, which keep their given label: {missing:,}.")
    if labels.eq(key.given[labels.index]).all():
        notes.append("The column `label` changes no given label.")
    if sheets := [part for part in answers.attrs["left_out"] if part.startswith("sheet")]:
        notes.append(f"Not read: {', '.join(sheets)}.")
    return " ".join(notes)


def read_answers(path: Path) -> pd.DataFrame:
    """The rows that have a label, as text."""
    if path.suffix.lower() not in TABLES:
        raise ValueError(f"Only {', '.join(TABLES)} files are read.")
    if path.suffix.lower() == ".xlsx" and not is_zipfile(path):
        raise ValueError("The file is damaged, or is no Excel workbook. Save it again.")
    if unpacked_size(path) > MAX_BYTES:
        raise ValueError("The file is far too large for a table of labels.")
    table = read_table(path, "label", as_typed=True).rename(columns=str.lower)
    check_columns(["sample", "label"], table.columns[1:])  # after the reader's row numbers
    table = table[["spreadsheet_row", "sample", "label"]].astype("string").fillna("")
    table = table.apply(lambda column: column.str.normalize("NFKC").str.strip())
    return table.assign(sample=table["sample"].str.lower())[table.label != ""]


def unpacked_size(path: Path) -> int:
    if not is_zipfile(path):
        return path.stat().st_size
    with ZipFile(path) as book:
        return sum(part.file_size for part in book.infolist())


def find_key(answers: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    if answers.empty:
        raise ValueError("No row has a label.")
    owners = answers["sample"].map(keys.student)
    refuse(answers[owners.isna()], "sample", "is in no handout. Use its `sample` names.")
    student = owners.mode().iloc[0]
    refuse(answers[owners != student], "sample", "is from another student's handout.")
    return keys[keys.student == student]


def read_labels(answers: pd.DataFrame, key: pd.DataFrame) -> pd.Series:
    numbers = pd.to_numeric(answers.label.str.replace(",", "."), errors="coerce")  # 3, 3.0 or 3,0
    last = key.given.max()
    refuse(answers[~numbers.isin(range(last + 1))], "label", f"is not a class from 0 to {last}.")
    answers = answers.assign(label=numbers.astype(int)).drop_duplicates(["sample", "label"])
    refuse(answers[answers["sample"].duplicated()], "sample", "has another label further up.")
    return answers.set_index("sample").label


def refuse(rows: pd.DataFrame, column: str, problem: str) -> None:
    if not rows.empty:
        row = rows.iloc[0]
        raise ValueError(f"Row {row.spreadsheet_row}: the {column} {row[column][:40]!r} {problem}")


def scores(answered: np.ndarray, given: np.ndarray, true: np.ndarray) -> Row:
    """A changed label counts as a claim that the given one was wrong."""
    accuracy = np.mean(answered == true)
    precision, recall, f1, _ = precision_recall_fscore_support(
        given != true, answered != given, average="binary", zero_division=0
    )
    points = max((worth for least, worth in POINTS.items() if accuracy >= least), default=0)
    return {
        "points": points,
        "accuracy": accuracy,
        "precision": precision,
        "recall": recall,
        "f1": f1,
    }


def defuse(value: object) -> str:
    """Text that no spreadsheet takes for a formula, even one that splits the line at semicolons."""
    text = " ".join(as_text(value).split())
    return re.sub(r'(^|[;,])(?=[ "]*[=+@-])', r"\1'", text)


def write_marks(marks: pd.DataFrame, path: Path) -> None:
    texts = {name: marks[name].map(defuse) for name in ("student", "file", "note")}
    marks.assign(**texts).to_csv(path, index=False, float_format="%.4f", encoding="utf-8-sig")


def main(handed_in: Path, folder: Path) -> None:
    marks = mark(handed_in, folder)
    write_marks(marks, path := folder / "marks.csv")
    marked, noted = marks.points.count(), marks.note.ne("").sum()
    print(f"Wrote {path}. Files marked: {marked}. Rows with a note to read: {noted}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("handed_in", type=Path, help="the folder of students' files")
    parser.add_argument("folder", type=Path, help="the folder that hand_out.py wrote")
    try:
        main(**vars(parser.parse_args()))
    except (OSError, ValueError) as error:
        parser.error(str(error))
