"""The grid behind each of the paper's figures and tables, and behind the shipped results."""

from functools import cache

import pandas as pd

from svlib.experiments.jobs import Job, Methods, Noises, Seeds, grid
from svlib.experiments.sweeps import run_jobs
from svlib.results.records import RUN, load_results
from svlib.runtime.checks import check_name
from svlib.settings import resolve

NOISES = [("symmetric", 0.2), ("symmetric", 0.4), ("pair", 0.4)]
HUMAN_NOISES = ["aggregate", "random1", "worst"]
TWO_NETWORKS = ["co-teaching", "co-teaching+", "jocor"]
FIELD = ["gce", "forward", "elr", "dividemix"]  # families that the paper does not compare with
WITH_VOTES = [(name, "small-vote") for name in TWO_NETWORKS]
COMPARED = ["standard", "small-loss", *TWO_NETWORKS, "o2u-net", "small-vote", "small-vote+"]

EXPERIMENTS: dict[str, tuple[Methods, Noises, str]] = {  # the last is the paper's dataset
    "fig2": (["small-vote"], NOISES[:2], "cifar10"),
    "fig3": (COMPARED, NOISES, "mnist"),
    "fig4": (COMPARED, NOISES, "cifar10"),
    "fig5": (COMPARED, NOISES, "cifar100"),
    "table2": (["small-loss", *TWO_NETWORKS, "small-vote"], ["none"], "clothing1m"),
    "table3": (["small-loss", "hvs-g", "hvs", "small-vote"], NOISES, "cifar10"),
    "table4": (["small-vote"], NOISES, "cifar10"),
    "table5": ([*TWO_NETWORKS, *WITH_VOTES], NOISES, "cifar10"),
    "cifar10n": (COMPARED, HUMAN_NOISES, "cifar10"),
    "mnist5k": ([*COMPARED, *FIELD, "oracle"], NOISES, "mnist5k"),
    "headline": (["small-vote+"], NOISES[1:2], "cifar10"),
    "laptop10": (["small-vote+"], [NOISES[2], "worst"], "cifar10"),
    "laptop100": (["small-vote+"], NOISES[1:2], "cifar100"),
}


def windows(preset: str) -> list[int]:
    """Table 4's C = 0, 5, 10 and 50, scaled as the preset scales the paper's C = 10."""
    return [round(c * resolve(preset).window / 10) for c in (0, 5, 10, 50)]


def jobs(name: str, preset: str, dataset: str | None = None, seeds: Seeds = 0) -> list[Job]:
    """The runs of one figure or table, for `run_jobs`."""
    check_name("experiment", name, EXPERIMENTS)
    methods, noises, papers = EXPERIMENTS[name]
    rest = (noises, dataset or papers, seeds, preset)
    if name == "table3":  # and a row of our own, since the paper doesn't say how far EM runs
        return grid(methods, *rest) + grid("small-vote", *rest, tolerance=1e-3)
    if name != "table4":
        return grid(methods, *rest)
    found = grid("small-loss", *rest)  # C = 0 is the local vote alone, with no ACES
    for window in windows(preset)[1:]:
        found += grid(methods, *rest, window=window)
    return found


def shipped_jobs() -> list[Job]:
    return [job for name in EXPERIMENTS for job in _shipped_jobs(name)]


def _shipped_jobs(name: str) -> list[Job]:
    if name == "mnist5k":
        return jobs(name, "quick", seeds=[0, 1, 2])
    if name == "table2":
        return []
    dataset = EXPERIMENTS[name][2].replace("cifar100", "cifar100-lossy")
    if name in ("headline", "laptop10", "laptop100"):
        return jobs(name, "laptop", dataset, seeds=1)
    return jobs(name, "subset", dataset)


def shipped(name: str) -> pd.DataFrame:
    """The results that ship for one figure or table. There are none for Clothing1M."""
    wanted = pd.DataFrame([job.labels() for job in _shipped_jobs(name)], columns=RUN)
    return wanted.merge(_everything_shipped())


_everything_shipped = cache(load_results)


def load(
    names: list[str], experiment: str, preset: str, seed: int, store: str
) -> dict[str, pd.DataFrame]:
    """For a notebook: the shipped results, unless a large preset asks to train `experiment`."""
    check_name("experiment", experiment, ["all", *names])
    tables = {name: shipped(name) for name in names}
    for name in names:
        if preset not in ("smoke", "quick") and experiment in ("all", name):
            tables[name] = complete(run_jobs(jobs(name, preset, seeds=seed), store))
    return tables


def complete(table: pd.DataFrame) -> pd.DataFrame:
    if len(errors := table["error"].dropna()):
        raise RuntimeError(f"{len(errors)} runs failed, and the rest are stored. {errors.iloc[0]}")
    return table
