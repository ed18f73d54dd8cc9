"""nbval compares stderr too, so the notebooks' kernels must have nothing to say there."""

import os

import matplotlib.font_manager  # noqa: F401  The first import on a machine announces a font cache.

os.environ["TQDM_DISABLE"] = "1"

collect_ignore = ["exercises"]  # their checks fail until a student fills in the blanks
