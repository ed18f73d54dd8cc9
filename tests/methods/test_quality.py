"""What the methods must reach on real digits, on seeds that nothing was tuned to."""

import pandas as pd
import pytest

import svlib

pytestmark = pytest.mark.full


def last_epochs(method, noise, seeds):
    runs = svlib.sweep(method, noise, seeds=seeds, store=None, progress=False)
    ends = svlib.summarize(runs, last=1)[["test_accuracy", "label_f1"]]
    print(method, noise, pd.concat([ends, ends.mean().to_frame("mean").T]), sep="\n")
    return ends.mean()


@pytest.mark.parametrize(
    ("rate", "seeds", "lead"),
    [
        (0.3, range(11, 14), 0.05),
        pytest.param(
            0.4,
            range(11, 23),
            0.10,
            marks=pytest.mark.xfail(
                reason="small-vote often loses much of a class", raises=AssertionError, strict=True
            ),
        ),
    ],
)
def test_on_average_small_vote_beats_no_selection_and_small_loss(rate, seeds, lead):
    vote = last_epochs("small-vote", ("pair", rate), seeds)
    assert vote.test_accuracy >= 0.92 and vote.label_f1 >= 0.92
    assert vote.test_accuracy > last_epochs("small-loss", ("pair", rate), seeds).test_accuracy
    assert vote.test_accuracy >= last_epochs("standard", ("pair", rate), seeds).test_accuracy + lead


@pytest.mark.parametrize("method", ["co-teaching", "co-teaching+", "jocor", "o2u-net"])
def test_no_competitor_is_a_straw_man_at_symmetric_40(method):
    assert last_epochs(method, ("symmetric", 0.4), 11).test_accuracy >= 0.90
