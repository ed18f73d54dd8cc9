"""Many runs at once: sweeps, and the grids behind the paper's figures and tables."""

from svlib.experiments.grids import (
    FIELD,
    HUMAN_NOISES,
    NOISES,
    TWO_NETWORKS,
    load,
    shipped,
    windows,
)

__all__ = ["FIELD", "HUMAN_NOISES", "NOISES", "TWO_NETWORKS", "load", "shipped", "windows"]
