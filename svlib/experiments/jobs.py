"""A job is one run of a sweep, before anything is loaded or trained."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from svlib.data.catalogue import check_dataset, check_noise, load_dataset, with_noise
from svlib.data.dataset import Data
from svlib.methods.base import Method
from svlib.methods.registry import Plan, make_plan
from svlib.methods.selecting import SelectorChoice
from svlib.noise import KINDS
from svlib.runtime.checks import check_count

# Each of these is one value, or several.
type Methods = str | Method | Iterable[str | Method | tuple[str, SelectorChoice]]
type Noises = str | tuple[str, float] | Iterable[str | tuple[str, float] | None] | None
type Datasets = str | Data | Iterable[str | Data]
type Seeds = int | Iterable[int]


@dataclass(frozen=True, eq=False)
class Job:
    dataset: str | Data
    noise: str
    noise_rate: float | None
    method: str | Method
    selector: SelectorChoice | None
    preset: str
    seed: int
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @property
    def dataset_name(self) -> str:
        return self.dataset.name if isinstance(self.dataset, Data) else self.dataset

    def plan(self) -> Plan:
        return make_plan(self.method, self.selector, self.preset, self.dataset_name, self.overrides)

    def check(self) -> None:
        if not isinstance(self.noise, str) or (self.noise in KINDS and self.noise_rate is None):
            raise ValueError(
                "Give each noise with its rate, as ('pair', 0.4). A matrix needs train(), and your "
                "own Data goes in datasets=."
            )
        check_noise(self.noise, self.noise_rate)
        check_count("seed", self.seed, 0)
        if not isinstance(self.dataset, Data):
            check_dataset(self.dataset)
        elif self.dataset.y_true is None:
            self.load()  # which refuses to add noise
        self.plan()

    def load(self) -> Data:
        if isinstance(self.dataset, Data):
            return with_noise(self.dataset, self.noise, self.noise_rate, self.seed)
        return load_dataset(self.dataset, self.noise, self.noise_rate, self.seed)

    def labels(self) -> dict[str, object]:
        """`changes` marks a run that leaves its preset, so that none passes as the paper's."""
        plan = self.plan()
        usual = make_plan(self.method, None, self.preset, self.dataset_name)
        then, now = (p.settings.plain() | p.options for p in (usual, plan))
        as_given = isinstance(self.dataset, Data) and self.noise == "none"
        return {
            "dataset": self.dataset_name,
            "noise": "as given" if as_given else self.noise,
            "noise_rate": float(self.noise_rate or 0) if self.noise in KINDS else 0.0,
            "method": plan.name,
            "selector": plan.selector_name,
            "preset": self.preset,
            "changes": ", ".join(f"{k}={v}" for k, v in now.items() if v != then[k]),
            "seed": int(self.seed),
        }


def grid(
    methods: Methods,
    noises: Noises,
    datasets: Datasets,
    seeds: Seeds,
    preset: str,
    **overrides: Any,
) -> list[Job]:
    listed = _listed(noises)
    if len(listed) == 2 and isinstance(listed[1], Real):  # a single (kind, rate)
        listed = [listed]
    jobs = []
    for dataset, noise, method, seed in product(
        _listed(datasets), listed, _listed(methods), _listed(seeds)
    ):
        if isinstance(noise, str) and noise == "auto":
            noise = "none" if isinstance(dataset, Data) else ("symmetric", 0.4)
        kind, rate = _pair(noise, "(kind, rate)")
        method, selector = _pair(method, "(method, selector)")
        kind = "none" if kind is None else kind
        jobs.append(Job(dataset, kind, rate, method, selector, preset, seed, overrides))
    return jobs


def _listed(value: object) -> list[Any]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()  # NumPy's numbers, as Python's own
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _pair(value: object, form: str) -> list[Any]:
    if len(parts := _listed(value)) not in (1, 2):
        raise ValueError(f"Expected a name or {form}, not {value!r}.")
    return [*parts, None][:2]
