"""The calls that wrote suspects.xlsx, under release 0.1.0 (commit 495591e).

Never regenerate it with a later release: it stands for what users have stored.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from openpyxl import load_workbook

import svlib

TRUE = ["007", "NA", "rosé"] * 20


def save_table(path):
    """Three well-parted classes, with every tenth label wrong."""
    rows = np.arange(60)
    table = pd.DataFrame(6 * np.eye(3)[rows % 3] + np.sin(rows[:, None] * [1, 2, 3]).round(2))
    given = [TRUE[row + (row % 10 == 0)] for row in rows]
    table.add_prefix("x").assign(kind=given).to_csv(path, index=False)
    return path


if __name__ == "__main__":
    table, path = save_table("table.csv"), Path(__file__).with_name("suspects.xlsx")
    svlib.write_review(svlib.find_label_errors(table, label="kind"), path, table, top=10)
    book = load_workbook(path)
    for sample, _, _, _, correct_label, *_ in book["review"].iter_rows(min_row=2):
        correct_label.value = TRUE[int(sample.value)]
    book.save(path)
