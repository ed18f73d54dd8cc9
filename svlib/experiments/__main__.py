"""Regenerate the shipped results. It resumes, and they change only once every run is done."""

import argparse
import shutil
from pathlib import Path

from svlib.experiments.grids import complete, shipped_jobs
from svlib.experiments.sweeps import run_jobs
from svlib.results import SHIPPED


def regenerate(store: Path, n_jobs: int) -> None:
    table = complete(run_jobs(shipped_jobs(), store, n_jobs))
    for path in SHIPPED.glob("*.json"):
        path.unlink()
    for key in table["key"].unique():
        shutil.copy(next(store.glob(f"*_{key}.json")), SHIPPED)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, default=Path("runs/shipped"))
    parser.add_argument("--n-jobs", type=int, default=-1)
    arguments = parser.parse_args()
    regenerate(arguments.store, arguments.n_jobs)
