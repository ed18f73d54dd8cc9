"""Eqs. 1 to 8, against cases worked by hand and against plain Python."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from svlib import aces, hvs, metrics
from svlib.selectors import GlobalVote, HierarchicalVote, SmallLoss, SmallVote, clean_rate, smallest

tied_losses = st.lists(st.integers(0, 5).map(float), min_size=1, max_size=40)


def naive_ranks(values):
    """Count what comes before: smaller values, and equal ones that stand earlier."""
    pairs = [(value, place) for place, value in enumerate(values)]
    return [sum(other <= pair for other in pairs) / len(pairs) for pair in pairs]


def mixture(weights, means, stds):
    return aces.Mixture(np.array(weights), np.array(means), np.array(stds))


def test_eq1_keeps_the_smallest_and_rounds_up():
    losses = torch.tensor([0.9, 0.1, 2.0, 0.4, 0.3])
    assert smallest(losses, 0.5 * 5).tolist() == [False, True, False, True, True]
    assert smallest(torch.arange(30.0), (1 - 0.2) * 30).sum() == 24


@given(tied_losses, st.integers(0, 100))
def test_eq1_is_the_least_subset_of_the_least_size(losses, percent):
    keep = smallest(torch.tensor(losses), (1 - percent / 100) * len(losses))
    count = math.ceil(Fraction(100 - percent, 100) * len(losses))
    assert sorted(torch.tensor(losses)[keep].tolist()) == sorted(losses)[:count]


def test_eq2_by_hand():
    assert [clean_rate(0.4, t, 10) for t in (1, 5, 10, 200)] == pytest.approx([0.96, 0.8, 0.6, 0.6])


def test_eq3_and_eq5_by_hand():
    assert hvs.normalized_ranks(torch.tensor([0.7, 0.1, 0.7, 0.3])).tolist() == [0.75, 0.25, 1, 0.5]


@given(tied_losses)
def test_ranks_match_counting_and_ignore_the_scale(losses):
    ranks = hvs.normalized_ranks(torch.tensor(losses))
    assert ranks.tolist() == pytest.approx(naive_ranks(losses))
    assert ranks.equal(hvs.normalized_ranks(torch.tensor(losses).exp() * 7))


def test_eq4_and_eq6_by_hand():
    past = [torch.tensor([0.25, 0.5, 0.75, 1.0]), torch.tensor([0.75, 0.25, 0.5, 1.0])]
    votes = hvs.global_vote(past)
    assert votes.tolist() == [0.5, 0.375, 0.625, 1.0]
    assert hvs.hierarchical_vote(votes[[3, 0]], torch.tensor([0.2, 0.9])).tolist() == [1.5, 1.5]
    assert past[0].tolist() == [0.25, 0.5, 0.75, 1.0]


def test_eq7_recovers_two_gaussians_and_its_density_is_theirs():
    rng = np.random.default_rng(0)
    fit = aces.fit_mixture(np.r_[rng.normal(1.6, 0.1, 3000), rng.normal(0.6, 0.2, 7000)])
    np.testing.assert_allclose(fit, [[0.7, 0.3], [0.6, 1.6], [0.2, 0.1]], atol=0.01)
    expected = fit.weights * norm.pdf(1.0, fit.means, fit.stds)
    np.testing.assert_allclose(np.exp(fit.log_densities(1.0)), expected)


def test_eq7_on_quantiles_agrees_with_em_on_every_vote():
    rng = np.random.default_rng(1)
    votes = np.r_[rng.normal(0.7, 0.3, 12_000), rng.normal(1.6, 0.2, 8_000)]
    em = GaussianMixture(2, tol=1e-6, max_iter=1000, random_state=0).fit(votes[:, None])
    clean = em.predict(votes[:, None]) == em.means_.argmin()
    assert (clean == (votes <= aces.threshold(votes, 1e-6))).mean() > 0.998


def test_the_crossing_by_hand():
    assert aces.crossing(mixture([0.5, 0.5], [0.5, 1.5], [0.2, 0.2])) == pytest.approx(1)
    # With equal widths, the midpoint moves by gamma^2 ln(pi_1 / pi_2) / (m_2 - m_1).
    lopsided = mixture([0.9, 0.1], [0.5, 1.5], [0.3, 0.3])
    assert aces.crossing(lopsided) == pytest.approx(1 + 0.09 * math.log(9))
    assert aces.crossing(mixture([0.999, 0.001], [0.9, 1.3], [0.5, 0.5])) == pytest.approx(1.1)


@given(
    st.floats(0.001, 0.999), st.floats(0, 2), st.floats(0, 2), st.floats(0.001, 1),
    st.floats(0.001, 1),
)  # fmt: skip
def test_the_crossing_matches_a_scan(weight, one, other, first, second):
    fit = mixture([weight, 1 - weight], sorted([one, other]), [first, second])
    grid = np.linspace(*fit.means, 2001)
    lead = np.subtract(*(np.log(fit.weights) + norm.logpdf(grid[:, None], fit.means, fit.stds)).T)
    expected = grid[(lead < 0).argmax()] if lead[0] > 0 > lead[-1] else grid.mean()
    assert aces.crossing(fit) == pytest.approx(expected, abs=2e-3)


@given(st.lists(st.tuples(st.floats(0, 2), st.sampled_from([1, 2, 3000])), min_size=1, max_size=3))
def test_a_degenerate_mixture_still_keeps_something(heaps):
    votes = np.repeat(*zip(*heaps, strict=True))
    assert votes.min() <= aces.threshold(votes) <= 2


@pytest.mark.parametrize("votes", [[1.0], [1.0] * 50, [1.0] * 5000 + [1.5]])
def test_votes_that_are_alike_drop_nothing(votes):
    assert aces.threshold(votes) == 2


def test_eq8_by_hand():
    selector = SmallVote(4, window=1)
    selector.select(torch.tensor([1.0, 2, 3, 4]), range(4))
    selector.end_epoch()
    selector.threshold = 1.25  # a vote on the threshold is kept
    keep = selector.select(torch.tensor([1.0, 4, 2, 3]), range(4))
    assert selector.votes.tolist() == [0.5, 1.5, 1.25, 1.75]
    assert keep.tolist() == [True, False, True, False]


@pytest.mark.parametrize("kind", [SmallLoss, GlobalVote, HierarchicalVote, SmallVote])
@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([16, 32, 64]), st.sampled_from([1, 2]), st.booleans())
def test_algorithm_1_matches_a_naive_loop(kind, seed, batch_size, window, extra_pass):
    """The sizes are powers of two, so that float32 ties exactly where Python's floats do."""
    rng, count = np.random.default_rng(seed), 128
    selector, past, alpha = kind(count, window, noise_rate=0.5, ramp=2), [], None
    fit = None
    for t in range(1, 6):
        losses, cast = rng.integers(0, 9, count).astype(float), np.zeros(count)
        edges = [*range(batch_size, 96 + 1, 16 if batch_size == 16 else 32), 112, 120, 124]
        for rows in np.split(rng.permutation(count), edges if batch_size < 64 else 2):
            local = np.array(naive_ranks(losses[rows]))
            overall = np.mean(past[-window:], axis=0)[rows] if past else local
            cast[rows] = votes = overall + local
            if kind is SmallVote and t > window:
                expected = votes.astype(np.float32) <= np.float32(alpha)
            else:
                warm = kind is SmallLoss or t <= window
                score = losses[rows] if warm else overall if kind is GlobalVote else votes
                size = math.ceil((1 - 0.5 * min(t / 2, 1)) * len(rows))
                expected = np.round(np.array(naive_ranks(score)) * len(rows)) <= size
            assert selector.select(torch.tensor(losses[rows]), rows).tolist() == expected.tolist()
        losses = rng.random(count) if extra_pass else losses
        selector.end_epoch(torch.tensor(losses) if extra_pass else None)
        past.append(naive_ranks(losses))
        if kind is SmallVote and t >= window:
            fit = aces.fit_mixture(cast, start=fit or aces.split_at(cast, 0.5))
            alpha = aces.crossing(fit)


def test_label_scores_by_hand():
    kept, noisy = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 0, 0, 1]], dtype=bool)
    assert metrics.selection_scores(kept, noisy) == pytest.approx(
        {"label_precision": 2 / 3, "label_recall": 1 / 2, "label_f1": 4 / 7, "noisy_f1": 2 / 5}
    )
    assert metrics.memorisation(kept, noisy) == {"clean_fitted": 0.5, "noisy_fitted": 0.5}
    assert math.isnan(metrics.selection_scores(kept & False, noisy)["label_precision"])
