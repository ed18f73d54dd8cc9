"""Your own data: find its wrong labels, review them, and train through them.

input (tables, photos) -> features -> opinions -> judge -> belief -> report -> review
"""

from svlib.audit.estimator import SmallVoteClassifier
from svlib.audit.find import find_label_errors
from svlib.audit.report import confused_classes, plot_suspects
from svlib.audit.review import read_review, write_review

__all__ = [
    "SmallVoteClassifier",
    "confused_classes",
    "find_label_errors",
    "plot_suspects",
    "read_review",
    "write_review",
]
