"""What the notebooks need: parameters, claims, exercise checks, plots and the scoreboard."""

from svlib.course.exercises import (
    attempted,
    by_name,
    close,
    expect,
    gap,
    number,
    numbers,
    share,
    shares,
    try_out,
    word,
)
from svlib.course.lesson import Lesson, figure_one_batches
from svlib.course.own_methods import find_methods
from svlib.course.scrubber import Scrubber

__all__ = [
    "Lesson",
    "Scrubber",
    "attempted",
    "by_name",
    "close",
    "expect",
    "figure_one_batches",
    "find_methods",
    "gap",
    "number",
    "numbers",
    "share",
    "shares",
    "try_out",
    "word",
]
