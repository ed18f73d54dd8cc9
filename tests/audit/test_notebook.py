"""Notebook 08: a user's own table over two runs."""

import nbclient
import numpy as np
import pandas as pd
import pytest
from book import NOTEBOOKS, read, tagged
from openpyxl import load_workbook


@pytest.mark.full
def test_a_second_run_reads_the_corrections(tmp_path):
    def run():
        notebook = read(NOTEBOOKS[7])
        titles = [cell.source.partition("\n")[0] for cell in notebook.cells]
        del notebook.cells[titles.index("## How a table is judged") :]
        [parameters] = tagged(notebook, "parameters")
        parameters.source += '\ndata, label, ignore = "loans.csv", "kind", "clerk, desk"'
        return str(nbclient.execute(notebook, cwd=str(tmp_path)).cells)

    true = np.arange(150) % 3
    table = pd.DataFrame(np.random.default_rng(0).normal(6 * np.eye(3)[true]), columns=list("abc"))
    given = np.where(np.arange(150) % 10, true, (true + 1) % 3)
    table.assign(clerk="Smithers", desk=1, kind=given).to_csv(tmp_path / "loans.csv", index=False)
    first = run()
    assert "Smithers" in first and "changes 0 labels" in first and "Left out column" not in first
    for name in ["loans-review.xlsx", "loans-review-spot-check.xlsx"]:
        book = load_workbook(tmp_path / name)
        for row in book["review"].iter_rows(min_row=2):
            row[4].value = int(true[row[5].value - 2])  # by its spreadsheet_row
        book.save(tmp_path / name)
    second = run()
    assert "changes 15 labels" in second and "0 samples are checked. Fill" not in second
