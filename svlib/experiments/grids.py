"""The grid behind each of the paper's figures and tables, and behind the shipped results."""

from functools import cache
from typing import NamedTuple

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


class Experiment(NamedTuple):
    methods: Methods
    noises: Noises = NOISES
    dataset: str = "cifar10"
    preset: str = "subset"  # this and the seeds are those of the runs that ship
    seeds: Seeds = 0


EXPERIMENTS = {
    "fig2": Experiment(["small-vote"], NOISES[:2]),
    "fig3": Experiment(COMPARED, dataset="mnist"),
    "fig4": Experiment(COMPARED),
    "fig5": Experiment(COMPARED, dataset="cifar100"),
    "table2": Experiment(["small-loss", *TWO_NETWORKS, "small-vote"], None, "clothing1m", seeds=[]),
    "table3": Experiment(["small-loss", "hvs-g", "hvs", "small-vote", "small-loss-matched"]),
    "table4": Experiment(["small-vote"]),
    "table5": Experiment([*TWO_NETWORKS, *WITH_VOTES]),
    "cifar10n": Experiment(COMPARED, HUMAN_NOISES),
    "mnist5k": Experiment([*COMPARED, *FIELD, "oracle"], NOISES, "mnist5k", "quick", [0, 1, 2]),
    "seeds": Experiment(["small-loss", "small-vote"], ("pair", 0.3), "mnist5k", "quick", range(10)),
    "headline": Experiment(["standard", "small-vote+"], NOISES[1], "cifar10", "laptop", 1),
    "laptop10": Experiment(["small-vote+"], [*NOISES, "worst"], "cifar10", "laptop", 1),
    "plain10": Experiment(["standard"], [NOISES[1], "worst"], "cifar10", "laptop", 1),
    "laptop100": Experiment(["small-vote+"], NOISES[1], "cifar100", "laptop", 1),
    "best10": Experiment(["small-vote+"], NOISES[1], "cifar10", "best", 1),
}


def windows(preset: str) -> list[int]:
    """Table 4's C = 0, 5, 10 and 50: none, half the usual, the usual, and a quarter of the run."""
    settings = resolve(preset)
    return [0, settings.window // 2, settings.window, round(settings.epochs / 4)]


def jobs(
    name: str, preset: str, dataset: str | None = None, seeds: Seeds = 0, methods: Methods = ()
) -> list[Job]:
    """The runs of one figure or table, for `run_jobs`. `methods` replace a comparison's own."""
    check_name("experiment", name, EXPERIMENTS)
    experiment = EXPERIMENTS[name]
    rest = (experiment.noises, dataset or experiment.dataset, seeds, preset)
    if name == "table3":  # and a row of our own, since the paper doesn't say how far EM runs
        return grid(experiment.methods, *rest) + grid("small-vote", *rest, tolerance=1e-3)
    if name == "table4":
        found = grid("small-loss", *rest)  # C = 0 is the local vote alone, with no ACES
        for window in windows(preset)[1:]:
            found += grid(experiment.methods, *rest, window=window)
        return found
    return grid(methods if methods and name != "fig2" else experiment.methods, *rest)


def shipped_jobs() -> list[Job]:
    return [job for name in EXPERIMENTS for job in _shipped_jobs(name)]


def _shipped_jobs(name: str) -> list[Job]:
    _, _, dataset, preset, seeds = EXPERIMENTS[name]
    return jobs(name, preset, dataset.replace("cifar100", "cifar100-lossy"), seeds)


def shipped(name: str) -> pd.DataFrame:
    """The results that ship for one figure or table. There are none for Clothing1M."""
    wanted = pd.DataFrame([job.labels() for job in _shipped_jobs(name)], columns=RUN)
    return wanted.merge(_everything_shipped())


_everything_shipped = cache(load_results)


def load(
    names: list[str], experiment: str, preset: str, seeds: Seeds, store: str, methods: Methods = ()
) -> dict[str, pd.DataFrame]:
    """For a notebook: the shipped results, unless a large preset asks to train `experiment`."""
    check_name("experiment", experiment, ["all", *names])
    trains = preset not in ("smoke", "quick")
    if experiment != "all" and not trains:
        raise ValueError(
            f"experiment={experiment!r} chooses what to train, but preset={preset!r} shows the "
            "stored results. Give a larger preset too, such as 'trial' or 'paper'."
        )
    tables = {name: shipped(name) for name in names}
    for name in names:
        if trains and experiment in ("all", name):
            wanted = jobs(name, preset, seeds=seeds, methods=methods)
            tables[name] = complete(run_jobs(wanted, store or "runs"))
    return tables


def complete(table: pd.DataFrame) -> pd.DataFrame:
    if len(errors := table["error"].dropna()):
        raise RuntimeError(f"{len(errors)} runs failed, and the rest are stored. {errors.iloc[0]}")
    return table
