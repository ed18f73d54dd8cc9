"""How well a selection matches the truth. Only evaluation reads the true labels."""

import numpy as np
from numpy.typing import ArrayLike


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")


def selection_scores(kept: ArrayLike, is_noisy: ArrayLike) -> dict[str, float]:
    """The paper's scores count *clean* as positive, which flatters: `noisy_f1` is the other F1."""
    kept, noisy = np.asarray(kept), np.asarray(is_noisy)
    hits, catches = (kept & ~noisy).sum(), (~kept & noisy).sum()
    return {
        "label_precision": _share(hits, kept.sum()),
        "label_recall": _share(hits, (~noisy).sum()),
        "label_f1": _share(2 * hits, kept.sum() + (~noisy).sum()),
        "noisy_f1": _share(2 * catches, (~kept).sum() + noisy.sum()),
    }


def memorisation(fitted: np.ndarray, is_noisy: np.ndarray) -> dict[str, float]:
    """How many of the clean labels, and of the wrong ones, the network now predicts."""
    return {
        "clean_fitted": _share(fitted[~is_noisy].sum(), (~is_noisy).sum()),
        "noisy_fitted": _share(fitted[is_noisy].sum(), is_noisy.sum()),
    }
