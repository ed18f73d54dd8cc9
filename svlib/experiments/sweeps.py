"""Many runs in one call: in parallel through joblib, stored as they finish, never run twice."""

import hashlib
import json
import shutil
import warnings
from collections.abc import Iterable
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from tqdm import tqdm

from svlib import results
from svlib.data.catalogue import check_request, load_dataset
from svlib.methods.registry import DEFAULT, pick_selector
from svlib.noise import KINDS
from svlib.runtime.checks import check_count
from svlib.runtime.device import describe, pick_device
from svlib.settings import Settings, resolve
from svlib.trainer import Run, identity, train

Job = dict[str, Any]


def sweep(
    methods: Any = DEFAULT,
    noises: Any = (("symmetric", 0.4),),
    datasets: Any = "mnist5k",
    seeds: Any = 0,
    preset: str = "quick",
    *,
    store: str | Path | None = "runs",
    n_jobs: int | None = None,
    device: str = "auto",
    **overrides: Any,
) -> pd.DataFrame:
    """Train every combination, and return a row per run and epoch.

    A method is a name or (name, selector). A noise is (kind, rate), a CIFAR-N name, or "none".
    Runs found in `store` are not repeated. One that fails is a row with an `error`.
    """
    jobs = grid(methods, noises, datasets, seeds, preset, **overrides)
    return run_jobs(jobs, store, n_jobs, device)


def _listed(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's, as Python's own
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _pair(value: Any, form: str) -> list[Any]:
    if len(parts := _listed(value)) not in (1, 2):
        raise ValueError(f"Expected a name or {form}, not {value!r}.")
    return [*parts, None][:2]


def grid(
    methods: Any, noises: Any, datasets: Any, seeds: Any, preset: str, **overrides: Any
) -> list[Job]:
    noises = _listed(noises)
    if len(noises) == 2 and isinstance(noises[1], Real):  # a single (kind, rate)
        noises = [noises]
    jobs = []
    for dataset, noise, method, seed in product(
        _listed(datasets), noises, _listed(methods), _listed(seeds)
    ):
        noise, rate = _pair(noise, "(kind, rate)")
        method, selector = _pair(method, "(method, selector)")
        what = {"dataset": dataset, "noise": "none" if noise is None else noise, "noise_rate": rate}
        how = {"method": method, "selector": selector, "preset": preset, "seed": seed}
        jobs.append(what | how | {"overrides": overrides})
    return jobs


def run_jobs(
    jobs: list[Job],
    store: str | Path | None = "runs",
    n_jobs: int | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    folder = Path(store).expanduser().resolve() if store else None
    if folder and folder.is_relative_to(results.SHIPPED):
        raise ValueError(f"{folder} holds the results that ship with svlib. Choose another store.")
    for job in jobs:  # a slip in the last job should not wait for the first hundred
        _check(job)
    Parallel(n_jobs, prefer="threads")([delayed(pick_device)(device)])  # on the cluster, if any
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    stored = {record["key"]: record for record in results.load_records(folder)} if folder else {}
    jobs = list({repr(job): job for job in jobs}.values())
    options = {"device": device, "progress": effective_n_jobs(n_jobs) == 1}
    tasks = (delayed(_attempt)(n, job, set(stored), folder, options) for n, job in enumerate(jobs))
    done = {}
    # Workers only train. This process alone writes, so each run is stored exactly once.
    outcomes = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(tasks)
    for number, record in tqdm(outcomes, "runs", len(jobs), leave=False):
        key = record["key"]
        if "error" in record:
            warnings.warn(f"{record['run']} failed: {record['error']}", stacklevel=2)
        elif folder and key not in stored and _is_named(jobs[number]):
            results.save_record(folder, record)
            stored[key] = record
            shutil.rmtree(folder / "checkpoints" / key, ignore_errors=True)
        done[number] = stored.get(key, {}) | record
    distinct = {(done[n]["key"], repr(done[n]["run"])): done[n] for n in sorted(done)}
    return results.tidy(distinct.values())


def _check(job: Job) -> None:
    if not isinstance(job["noise"], str) or (job["noise"] in KINDS and job["noise_rate"] is None):
        raise ValueError("Give each noise with its rate, as ('pair', 0.4). A matrix needs train().")
    check_request(job["dataset"], job["noise"], job["noise_rate"])
    check_count("seed", job["seed"], 0)
    pick_selector(job["method"], job["selector"], _settings(job))


def _settings(job: Job) -> Settings:
    return resolve(job["preset"], job["dataset"], **job["overrides"])


def _is_named(job: Job) -> bool:
    """A user's own selector or model may be edited at any time, so its runs are never stored."""
    return isinstance(job["selector"], str | None) and isinstance(_settings(job).model, str)


def _attempt(
    number: int, job: Job, stored: set[str], folder: Path | None, options: dict[str, Any]
) -> tuple[int, dict[str, Any]]:
    key = f"unstored {uuid4().hex[:8]}"
    record: dict[str, Any] = {"format": results.FORMAT, "key": key, "run": job_labels(job)}
    method, selector, preset, seed = (job[k] for k in ("method", "selector", "preset", "seed"))
    try:
        settings, checkpoint = _settings(job), None
        data = load_dataset(job["dataset"], job["noise"], job["noise_rate"], seed)
        data = data.subset(settings.train_size, settings.test_size)
        record["settings"] = identity(data, method, selector, settings, seed)
        if _is_named(job):
            text = json.dumps(record["settings"], sort_keys=True)
            record["key"] = key = hashlib.sha256(text.encode()).hexdigest()[:16]
            if folder and (preset in ("gpu", "paper") or settings.model in ("cnn9", "resnet18")):
                checkpoint = folder / "checkpoints" / key  # a long run
        if key not in stored:
            options = options | job["overrides"] | {"selector": selector, "checkpoint": checkpoint}
            record |= _measurements(train(data, method, preset, seed, **options))
    except Exception as error:  # one failing run must not lose the others
        record["error"] = f"{type(error).__name__}: {error}"
    return number, record


def job_labels(job: Job) -> dict[str, Any]:
    """`changes` marks a run that departs from its preset, so that none passes as the paper's."""
    preset, actual = resolve(job["preset"], job["dataset"]).plain(), _settings(job).plain()
    selector = job["selector"] or ""
    if not isinstance(selector, str):
        selector = getattr(selector, "__name__", type(selector).__name__)
    return {name: job.get(name) for name in results.RUN} | {
        "noise_rate": float(job["noise_rate"]) if job["noise"] in KINDS else 0.0,
        "selector": selector,
        "changes": ", ".join(f"{k}={v}" for k, v in actual.items() if v != preset[k]),
        "seed": int(job["seed"]),
    }


def _measurements(run: Run) -> dict[str, Any]:
    history = run.history.round(5).astype(object)
    found = {
        "hardware": describe(run.device, run.settings.mixed_precision),
        "samples": {part: len(x) for part, x in run.x.items()},
        "true_noise_rate": run.data.noise_rate,
        "history": history.where(history.notna(), None).to_dict("list"),  # JSON has no NaN
    }
    if hasattr(run.selector, "votes") and run.data.y_true is not None:  # Fig. 2, at the last epoch
        votes, noisy = run.selector.votes.cpu().numpy(), run.data.is_noisy
        counts = [np.histogram(votes[part], 40, (0, 2))[0].tolist() for part in (~noisy, noisy)]
        found["votes"] = dict(zip(("clean", "noisy"), counts, strict=True))
    return found
