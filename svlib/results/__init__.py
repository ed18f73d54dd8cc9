"""Finished runs: their files, and the tables made from them."""

from svlib.results.records import SHIPPED, load_records, load_results
from svlib.results.tables import best_and_last, compare, summarize, to_latex

__all__ = [
    "SHIPPED",
    "best_and_last",
    "compare",
    "load_records",
    "load_results",
    "summarize",
    "to_latex",
]
