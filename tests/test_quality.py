"""What the methods must reach on real digits, on seeds that nothing was tuned to."""

import pytest

import svlib

pytestmark = pytest.mark.full


def last_epoch(method, noise, seed):
    data = svlib.load_dataset("mnist5k", noise, 0.4, seed)
    return svlib.train(data, method, "quick", seed, progress=False).history.iloc[-1]


def test_small_vote_beats_no_selection_and_small_loss_at_pair_40():
    leads = []
    for seed in (11, 12, 13):
        vote, loss, standard = (
            last_epoch(method, "pair", seed) for method in ("small-vote", "small-loss", "standard")
        )
        print(seed, vote.test_accuracy, loss.test_accuracy, standard.test_accuracy, vote.label_f1)
        assert vote.test_accuracy >= max(0.92, standard.test_accuracy + 0.10)
        assert vote.label_f1 >= 0.92
        leads.append(vote.test_accuracy - loss.test_accuracy)
    assert sum(leads) > 0


@pytest.mark.parametrize("method", ["co-teaching", "co-teaching+", "jocor", "o2u-net"])
def test_no_competitor_is_a_straw_man_at_symmetric_40(method):
    assert last_epoch(method, "symmetric", 11).test_accuracy >= 0.90
