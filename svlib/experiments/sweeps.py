"""Many runs in one call: in parallel through joblib, stored as they finish, never run twice."""

import warnings
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from svlib.data.dataset import Data
from svlib.experiments.jobs import Datasets, Job, Methods, Noises, Seeds, grid
from svlib.experiments.store import Store
from svlib.methods.registry import DEFAULT
from svlib.results.records import FORMAT, Record, tidy
from svlib.runtime.checkpoints import CannotSave
from svlib.runtime.device import describe, pick_device, requested_device
from svlib.runtime.identity import identify, key_of, own_code
from svlib.runtime.progress import progress_bar
from svlib.runtime.standardise import is_standardised
from svlib.selectors import HierarchicalVote
from svlib.trainer import Run, train

LARGE_MODELS = ("cnn9", "resnet18")  # worth a checkpoint at any preset


def sweep(
    methods: Methods = DEFAULT,
    noises: Noises = "auto",
    datasets: Datasets = "mnist5k",
    seeds: Seeds = 0,
    preset: str = "quick",
    *,
    store: str | Path | None = "runs",
    n_jobs: int | None = None,
    device: str | None = None,
    progress: bool = True,
    **overrides: object,
) -> pd.DataFrame:
    """Train every combination, and return a row per run and epoch.

    A method is a name, (name, selector) or your own `Method`. A noise is (kind, rate), a CIFAR-N
    name or "none"; "auto" is symmetric 40% for a named dataset, and none for your own `Data`.
    Runs found in `store` are not repeated. One that fails is a row with an `error`.
    """
    jobs = grid(methods, noises, datasets, seeds, preset, **overrides)
    return run_jobs(jobs, store, n_jobs, device, progress)


def run_jobs(
    jobs: list[Job],
    folder: str | Path | None = "runs",
    n_jobs: int | None = None,
    device: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    jobs, device = _checked(jobs), requested_device(device)
    Parallel(n_jobs, prefer="threads")([delayed(pick_device)(device)])  # on the cluster, if any
    store, done = Store(folder) if folder else None, {}

    def tasks() -> Iterator[object]:
        for number, job in enumerate(jobs):
            yield delayed(_attempt)(number, job, _for_worker(store), device)

    with progress_bar("sweep", len(jobs), "run", progress) as bar:
        # Workers only train. This process alone writes, so each run is stored exactly once.
        for number, record in Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(
            tasks()
        ):
            if "error" in record:
                warnings.warn(f"{record['run']} failed: {record['error']}", stacklevel=3)
            elif store and record["key"] in store.finished:
                record = store.finished[record["key"]] | {"run": record["run"]}
            elif store:
                store.add(record)
            done[number] = record
            bar.reach(len(done))
    distinct = {(done[n]["key"], repr(done[n]["run"])): done[n] for n in sorted(done)}
    return tidy(distinct.values())


def _checked(jobs: list[Job]) -> list[Job]:
    """Each job once. A slip in the last should not wait for the first hundred."""
    own: dict[str, Data] = {}
    for job in jobs:
        job.check()
        if isinstance(data := job.dataset, Data) and own.setdefault(data.name, data) is not data:
            raise ValueError(f"Two datasets are named {data.name!r}. Give each Data its own name=.")
    return list({repr([job.labels(), own_code(job.plan())]): job for job in jobs}.values())


def _for_worker(store: Store | None) -> Store | None:
    """A worker needs to know which runs are finished, but not what came of them."""
    if store := copy(store):
        store.finished = {key: {} for key in list(store.finished)}
    return store


def _attempt(number: int, job: Job, store: Store | None, device: str) -> tuple[int, Record]:
    record: Record = {"format": FORMAT, "key": f"failed {uuid4().hex[:8]}", "run": job.labels()}
    try:
        plan = job.plan()
        data = job.load().subset(plan.settings.train_size, plan.settings.test_size)
        record["settings"] = identify(data, plan, job.seed)
        if isinstance(job.dataset, Data):  # these could change with no change to any array
            form = data.x_train.shape, data.num_classes, data.quoted_noise_rate
            record["settings"]["data form"] = str(form)
        if is_standardised(plan.settings.model, data.x_train.shape[1:]):
            record["settings"]["standardised"] = True  # unlike a run that 0.1.0 stored
        record["key"] = key = key_of(record["settings"])
        if store and key in store.finished:
            return number, record
        if store and store.refusal:
            raise store.refusal
        is_long = job.preset not in ("smoke", "quick") or plan.settings.model in LARGE_MODELS
        try:
            run = _train(job, data, device, store.checkpoint(key) if store and is_long else None)
        except (CannotSave, FileNotFoundError):  # as when another sweep clears it away
            # The user asked for no checkpoint, so that must not stop the run.
            run = _train(job, data, device, None)
        record |= _measurements(run)
    except Exception as error:  # one failing run must not lose the others
        if store and error is store.refusal:
            raise
        record["error"] = f"{type(error).__name__}: {error}"
    return number, record


def _train(job: Job, data: Data, device: str, checkpoint: Path | None) -> Run:
    # With no bar of its own it still moves the sweep's, if that is in this process.
    where: dict[str, Any] = {
        "checkpoint": checkpoint,
        "device": device,
        "progress": False,
        **job.overrides,
    }
    return train(data, job.method, job.preset, job.seed, selector=job.selector, **where)


def _measurements(run: Run) -> Record:
    history = run.history.round(5).astype(object)
    found: Record = {
        "hardware": describe(run.device, run.settings.mixed_precision),
        "samples": {part: len(x) for part, x in run.data.inputs().items()},
        "true_noise_rate": run.data.noise_rate,
        "history": history.where(history.notna(), None).to_dict("list"),  # JSON has no NaN
    }
    if isinstance(run.selector, HierarchicalVote) and run.data.y_true is not None:  # for Fig. 2
        votes, noisy = run.selector.votes.cpu().numpy(), run.data.is_noisy
        counts = [np.histogram(votes[part], 40, (0, 2))[0].tolist() for part in (~noisy, noisy)]
        found["votes"] = dict(zip(("clean", "noisy"), counts, strict=True))
    return found
