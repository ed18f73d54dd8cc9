"""Rerun notebooks in place, and regenerate the student copies."""

import argparse
import os
from pathlib import Path

import nbformat
import student_copies
from book import NOTEBOOKS, complaints, hide_progress_bars, read
from nbclient import NotebookClient


def refresh(path: Path) -> None:
    """The file changes only if the notebook runs to its end with its claims true, and no stderr."""
    notebook = read(path)
    hide_progress_bars()
    os.environ["SVLIB_STRICT_CLAIMS"] = "1"
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
    client.execute(cwd=str(path.parent))
    if found := complaints(notebook):
        raise SystemExit(f"{path.name} is unchanged, since it wrote to stderr:\n{found[0]}")
    nbformat.write(notebook, path)


if __name__ == "__main__":
    by_number = {path.name[:2]: path for path in NOTEBOOKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", default=list(by_number), help="such as 01 03")
    numbers = parser.parse_args().numbers
    if not set(numbers) <= set(by_number):
        parser.error(f"Choose from: {' '.join(by_number)}.")
    for number in numbers:
        print(f"Running {by_number[number].name}", flush=True)
        refresh(by_number[number])
    student_copies.main()
