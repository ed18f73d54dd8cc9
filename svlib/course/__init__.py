"""What the notebooks need: parameters, claims, exercise checks, plots and the scoreboard."""

from svlib.course.exercises import attempted, close, expect, numbers, sealed, share, word
from svlib.course.lesson import Lesson, figure_one_batches
from svlib.course.own_methods import find_methods

__all__ = [
    "Lesson",
    "attempted",
    "close",
    "expect",
    "figure_one_batches",
    "find_methods",
    "numbers",
    "sealed",
    "share",
    "word",
]
