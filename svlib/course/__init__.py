"""What the notebooks need: parameters, claims, exercise checks, plots and the scoreboard."""

from svlib.course.lesson import Lesson, attempted, expect, figure_one_batches
from svlib.course.own_methods import find_methods

__all__ = ["Lesson", "attempted", "expect", "figure_one_batches", "find_methods"]
