"""What the methods must reach on real digits, on seeds that nothing was tuned to."""

from functools import cache

import pandas as pd
import pytest

import svlib

pytestmark = pytest.mark.full


def last_epoch(method, noise, seed):
    data = svlib.load_dataset("mnist5k", noise, 0.4, seed)
    return svlib.train(data, method, "quick", seed, progress=False).history.iloc[-1]


@cache
def at_pair_40(method):
    return pd.DataFrame([last_epoch(method, "pair", seed) for seed in range(11, 23)])


def test_on_average_small_vote_beats_no_selection_and_small_loss_at_pair_40():
    vote, loss, standard = (at_pair_40(m).mean() for m in ("small-vote", "small-loss", "standard"))
    print(vote.test_accuracy, loss.test_accuracy, standard.test_accuracy, vote.label_f1)
    assert vote.test_accuracy >= max(0.92, standard.test_accuracy + 0.10)
    assert vote.test_accuracy > loss.test_accuracy
    assert vote.label_f1 >= 0.92


@pytest.mark.xfail(reason="on about one seed in four, small-vote loses a class early in the run")
def test_small_vote_reaches_the_target_on_every_seed():
    assert at_pair_40("small-vote")[["test_accuracy", "label_f1"]].min().min() >= 0.92


@pytest.mark.parametrize("method", ["co-teaching", "co-teaching+", "jocor", "o2u-net"])
def test_no_competitor_is_a_straw_man_at_symmetric_40(method):
    assert last_epoch(method, "symmetric", 11).test_accuracy >= 0.90
