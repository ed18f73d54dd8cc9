"""Your own data: find its wrong labels, review them, and train through them.

readers (files, samples, labels) -> features (cells, texts, photos) -> opinions -> judge
-> report -> review
"""

from svlib.audit.calibration import calibrate as calibrate
from svlib.audit.calibration import spot_check as spot_check
from svlib.audit.estimator import SmallVoteClassifier as SmallVoteClassifier
from svlib.audit.find import find_label_errors as find_label_errors
from svlib.audit.report import confused_classes as confused_classes
from svlib.audit.report import plot_suspects as plot_suspects
from svlib.audit.review import read_review as read_review
from svlib.audit.review import with_values as with_values
from svlib.audit.review import write_review as write_review
