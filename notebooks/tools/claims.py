"""Run the notebooks on untried seeds, and count how often each claim holds. It resumes."""

import argparse
import hashlib
import json
import re
from functools import cache
from itertools import product
from pathlib import Path

import nbclient
import pandas as pd
from book import NOTEBOOKS, ROOT, hide_progress_bars, outputs, tagged
from jupyter_client import KernelManager
from nbformat import NotebookNode, v4
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

CLAIM = re.compile(r"^(✓|✗ Not in this run:) (.*?)(?: \(measured: (.*)\))?$", re.MULTILINE)
FIRST_SEED = 2000  # nothing is tuned on seeds from here up
NEEDED = 0.95
PRELUDE = """%reset -f
%matplotlib agg
%run {script!r} {precision} {runs!r}"""


def digest(texts: list[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


@cache  # the one kernel imports svlib once, so a later edit must not relabel its results
def library() -> str:
    return digest([file.read_text("utf-8") for file in sorted(ROOT.glob("svlib/**/*.py"))])


def prepared(path: Path, seed: int, precision: str) -> NotebookNode:
    notebook = load_notebook_node(str(path))
    for cell in tagged(notebook, "exercise") + tagged(notebook, "check"):
        notebook.cells.remove(cell)
    notebook = parameterize_notebook(notebook, {"seed": seed}, kernel_name="python3")
    script, runs = (ROOT / "notebooks/tools/claims_kernel.py").as_posix(), f"runs-{library()}"
    prelude = PRELUDE.format(script=script, precision=precision, runs=runs)
    notebook.cells.insert(0, v4.new_code_cell(prelude))
    return notebook


def verdicts(notebook: NotebookNode) -> list[dict[str, object]]:
    printed = "".join(output.get("text", "") for output in outputs(notebook))
    found = CLAIM.findall(printed)
    return [{"claim": text, "held": mark == "✓", "measured": value} for mark, text, value in found]


def trial(
    path: Path, seed: int, precision: str, folder: Path, kernel: KernelManager
) -> pd.DataFrame:
    """Kept under a digest of the notebook's code and the library's, so an edit runs it again."""
    notebook = prepared(path, seed, precision)
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    kept = folder / f"{digest(code)}.json"
    if not kept.exists():
        print(f"Running {path.name}, seed {seed}, {precision}", flush=True)
        kept.write_text(json.dumps(verdicts(nbclient.execute(notebook, km=kernel))))
    found = pd.DataFrame(json.loads(kept.read_text()))
    return found.assign(notebook=path.name[:2], precision=precision, seed=seed)


def report(trials: pd.DataFrame) -> bool:
    """Prints each claim's record, and returns whether every one is good enough."""
    good = True
    for names, runs in trials.groupby(["notebook", "precision", "claim"], sort=False):
        enough = runs.held.mean() >= NEEDED
        print("✓" if enough else "✗", f"{runs.held.sum()}/{len(runs)}", *names)
        for run in runs[~runs.held].itertuples():
            print(f"    seed {run.seed}: {run.measured}")
        good &= bool(enough)
    return good


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", help="such as 01 03; by default, all")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    both = ["float32", "bfloat16"]
    parser.add_argument("--precision", nargs="+", choices=both, default=both)
    asked = parser.parse_args()
    paths = [path for path in NOTEBOOKS if not asked.numbers or path.name[:2] in asked.numbers]
    if len(paths) < len(asked.numbers):
        parser.error(f"Choose from: {' '.join(path.name[:2] for path in NOTEBOOKS)}.")
    (store := ROOT / "build/claims").mkdir(parents=True, exist_ok=True)
    hide_progress_bars()
    cases = product(range(asked.first_seed, asked.first_seed + asked.seeds), asked.precision, paths)
    (kernel := KernelManager()).start_kernel(cwd=str(store))  # one for all, to import torch once
    try:
        everything = [trial(path, seed, kind, store, kernel) for seed, kind, path in cases]
    finally:
        kernel.shutdown_kernel(now=True)
    raise SystemExit(0 if report(pd.concat(everything)) else 1)
