"""Small-Vote: learning with noisy labels.

Each name is imported on first use, so that a training loop never waits for matplotlib or timm.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "data.dataset": ["Data"],
    "data.catalogue": ["load_dataset"],
    "noise": ["add_noise", "transition_matrix"],
    "models": ["build_model"],
    "selectors": ["Selector", "SmallLoss", "GlobalVote", "HierarchicalVote", "SmallVote"],
    "methods.base": ["selected_mean"],
    "methods.plus": ["SmallVotePlus"],
    "settings": ["PRESETS", "Settings"],
    "trainer": ["Run", "train"],
    "results": ["load_results", "summarize", "best_and_last"],
    "experiments.sweeps": ["sweep"],
    "audit": [
        "find_label_errors", "SmallVoteClassifier", "confused_classes", "plot_suspects",
        "read_review", "write_review", "with_values", "spot_check", "calibrate",
    ],
}  # fmt: skip
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("svlib.course.plots")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"svlib.{home}"), name)
    raise AttributeError(f"svlib has no name {name!r}. It has: {', '.join(sorted(__all__))}.")


def __dir__() -> list[str]:
    return __all__
