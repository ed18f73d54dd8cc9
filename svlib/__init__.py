"""Small-Vote: learning with noisy labels.

The files beside this one are the paper: read noise, hvs, aces and selectors, and then trainer.
Each name is imported on first use, so that a training loop never waits for matplotlib or timm.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # what editors and type checkers read
    from svlib.audit import SmallVoteClassifier as SmallVoteClassifier
    from svlib.audit import calibrate as calibrate
    from svlib.audit import confused_classes as confused_classes
    from svlib.audit import find_label_errors as find_label_errors
    from svlib.audit import plot_suspects as plot_suspects
    from svlib.audit import read_review as read_review
    from svlib.audit import spot_check as spot_check
    from svlib.audit import with_values as with_values
    from svlib.audit import write_review as write_review
    from svlib.course import plots as plots
    from svlib.course import scoreboard as scoreboard
    from svlib.data.batches import Batch as Batch
    from svlib.data.catalogue import load_dataset as load_dataset
    from svlib.data.dataset import Data as Data
    from svlib.experiments.sweeps import sweep as sweep
    from svlib.methods.base import Method as Method
    from svlib.methods.plus import SmallVotePlus as SmallVotePlus
    from svlib.models import build_model as build_model
    from svlib.noise import add_noise as add_noise
    from svlib.noise import transition_matrix as transition_matrix
    from svlib.results import best_and_last as best_and_last
    from svlib.results import compare as compare
    from svlib.results import load_results as load_results
    from svlib.results import summarize as summarize
    from svlib.results import to_latex as to_latex
    from svlib.runtime.saved_runs import load_run as load_run
    from svlib.selectors import GlobalVote as GlobalVote
    from svlib.selectors import HierarchicalVote as HierarchicalVote
    from svlib.selectors import MatchedSmallLoss as MatchedSmallLoss
    from svlib.selectors import Selector as Selector
    from svlib.selectors import SmallLoss as SmallLoss
    from svlib.selectors import SmallVote as SmallVote
    from svlib.selectors import selected_mean as selected_mean
    from svlib.settings import PRESETS as PRESETS
    from svlib.settings import Settings as Settings
    from svlib.trainer import Run as Run
    from svlib.trainer import train as train
else:
    from svlib.runtime.lazy import import_on_first_use

    __getattr__, __dir__, __all__ = import_on_first_use(__name__)
