"""Make the notebooks print under nbval just what they print in Jupyter."""

import os
import re

import matplotlib.font_manager  # noqa: F401  The first import on a machine announces a font cache.

os.environ["TQDM_DISABLE"] = "1"  # nbval compares stderr too
os.environ["SVLIB_STRICT_CLAIMS"] = "1"  # a false claim is an error here, and never for a student

collect_ignore = ["exercises"]  # here, a blank answer would be an error


def pytest_collection_modifyitems(items):
    """IPython looks in its history for the `;` that hides a cell's value, and nbval keeps none."""
    for item in items:
        if hasattr(item, "cell") and re.search(r";\s*(#.*)?\Z", item.cell.source):
            item.cell.source += "\npass"
