"""GCE, forward correction, ELR and DivideMix against their papers' equations."""

from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import svlib
from svlib.methods import dividemix
from svlib.methods.dividemix import DivideMix
from svlib.methods.registry import make_plan
from svlib.methods.robust_losses import ELR, GCE, Forward

ROWS = torch.arange(20)
T = torch.tensor([[0.6, 0.4, 0.0], [0.0, 0.7, 0.3], [0.1, 0.1, 0.8]])


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def batch_of(epoch=1):
    return svlib.Batch(random(20, 4), ROWS % 3, ROWS, epoch, svlib.Settings())


def assert_same_loss(loss, expected, weights):
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, weights) for x in (loss, expected)))


@pytest.mark.parametrize("q", [0.1, 0.7, 1])
def test_gce_is_the_box_cox_loss(q):
    z = random(20, 3).requires_grad_()
    expected = ((1 - z.softmax(1)[ROWS, ROWS % 3] ** q) / q).mean()
    assert_same_loss(GCE(q).loss(batch_of(), lambda _: z), expected, z)


def test_forward_fits_the_prediction_after_noise():
    z, method = random(20, 3).requires_grad_(), Forward()
    method.transition = T
    expected = -(z.softmax(1) * T[:, ROWS % 3].T).sum(1).log().mean()
    assert_same_loss(method.loss(batch_of(), lambda _: z), expected, z)


@pytest.mark.parametrize("quantile", [0.97, 1.0])
def test_forwards_anchor_is_the_sample_at_the_percentile(quantile):
    p = random(101, 3).softmax(1)
    anchors = p.argsort(0)[round(100 * quantile)]
    assert Forward(forward_quantile=quantile, forward_anchors=1).estimate(p).equal(p[anchors])


def test_forward_recovers_the_noise_from_a_network_that_has_learnt_it():
    torch.testing.assert_close(Forward().estimate(T.repeat(100, 1)), T)


def test_forward_estimates_once_and_then_has_the_whole_schedule(fit, blobs):
    seen = []
    options = {"forward_warm_up": 0.5, "on_epoch": lambda r: seen.append(r.method.transition)}
    rates = fit(blobs, "forward", **options).history.lr.tolist()
    assert rates == [0.0015, 0.0005, *fit(blobs, "standard").history.lr]
    assert [t.equal(torch.eye(3)) for t in seen] == [True] * 2 + [False] * 4
    assert seen[2].equal(seen[5])


def test_elr_rewards_agreement_with_a_moving_average():
    method, targets = ELR(0.7, 3), 0
    method.targets = torch.zeros(20, 3)
    for seed in range(3):
        z = random(20, 3, seed=seed).requires_grad_()
        p = z.softmax(1)
        targets = 0.7 * targets + 0.3 * p.detach()
        expected = F.cross_entropy(z, ROWS % 3) + 3 * (1 - (p * targets).sum(1)).log().mean()
        assert_same_loss(method.loss(batch_of(), lambda _, z=z: z), expected, z)


@pytest.mark.parametrize("name", ["gce", "forward", "elr"])
def test_a_network_that_is_sure_and_wrong_has_a_finite_gradient(fit, blobs, name):
    method = fit(blobs, name, elr_beta=0).method
    z = (1e4 * F.one_hot((ROWS + 1) % 3).float()).requires_grad_()
    loss = method.loss(batch_of(), lambda _: z)
    assert loss.isfinite() and torch.autograd.grad(loss, z)[0].isfinite().all()


def test_dividemix_trusts_the_lower_heap_of_losses():
    losses = torch.cat([0.3 + 0.1 * random(60), 3 + 0.5 * random(40)])
    assert (dividemix.clean_probability(losses) > 0.5).tolist() == [True] * 60 + [False] * 40
    assert dividemix.clean_probability(torch.zeros(5)).tolist() == [1] * 5


def test_each_network_divides_the_data_for_the_other(fit, blobs):
    run, low = fit(blobs, "dividemix"), torch.arange(100) < 50
    run.method.losses = torch.stack([~low, low]) + 0.01 * random(2, 100)
    run.method.start_epoch(run, 5)
    assert (run.method.clean > 0.5).equal(torch.stack([~low, low]))


def test_dividemix_is_mixmatch_on_refined_and_guessed_labels(monkeypatch):
    batch, method, partner = batch_of(epoch=3), DivideMix(dividemix_lambda=25), ROWS.roll(1)
    monkeypatch.setattr(np.random, "beta", lambda *_: 0.3)
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: partner)
    weights = [random(4, 3, seed=seed).requires_grad_() for seed in (1, 2)]
    method.warm_epochs, method.losses = 2, torch.zeros(2, 20)
    method.clean = random(2, 20, seed=3).sigmoid()
    x, y, expected = batch.stored, F.one_hot(batch.labels), 0
    guesses = [(x @ weight).softmax(1).detach() for weight in weights]
    for weight, guess, w in zip(weights, guesses, method.clean, strict=True):
        labelled = w > 0.5
        targets = (guesses[0] + guesses[1]) / 2
        targets[labelled] = (w[:, None] * y + (1 - w[:, None]) * guess)[labelled]
        targets = targets**2 / (targets**2).sum(1, keepdim=True)
        targets = 0.7 * targets + 0.3 * targets[partner]
        p = ((0.7 * x + 0.3 * x[partner]) @ weight).softmax(1)
        expected += -(targets * p.log())[labelled].sum(1).mean()
        expected += 25 / 3.2 * F.mse_loss(p[~labelled], targets[~labelled])
        expected += ((1 / 3 / p.mean(0)).log() / 3).sum()
    loss = method.loss(batch, *(lambda x, weight=weight: x @ weight for weight in weights))
    assert_same_loss(loss, expected, weights)
    assert batch.kept.equal(method.clean[0] > 0.5)
    torch.testing.assert_close(method.losses, -torch.stack(guesses)[:, ROWS, ROWS % 3].log())


def test_dividemixs_warm_up_can_penalise_confidence():
    z = random(20, 3).requires_grad_()
    expected = F.cross_entropy(z, ROWS % 3) + (z.softmax(1) * z.log_softmax(1)).sum(1).mean()
    assert_same_loss(DivideMix(dividemix_entropy=1).warm_up_loss(batch_of(), z), expected, z)


@pytest.mark.parametrize(("shift", "sizes"), [(0, [65, 65]), (1, [65, 65, 130])])
def test_dividemix_takes_a_second_view_only_if_it_can_differ(fit, squares, shift, sizes):
    run, seen = fit(squares, "dividemix", shift=shift, flip=False, dividemix_views=2), []
    run.nets[0].register_forward_hook(lambda net, x, logits: seen.append(len(logits)))
    run.step(next(run.loader.shuffled(65, 0, 5)))
    assert seen == sizes


def test_dividemix_is_scored_and_saved_as_both_networks(fit, squares, tmp_path):
    run = fit(squares, "dividemix", checkpoint=tmp_path, mixed_precision=False)
    x, before = random(5, 3, 8, 8), deepcopy(run.engine.modules.state_dict())
    both = (run.nets[0](x) + run.nets[1](x)) / 2
    torch.testing.assert_close(run.model(x), both)
    torch.testing.assert_close(svlib.load_run(tmp_path).model(x), both)
    run.predict(squares.x_test)
    assert not any(module.training for module in run.engine.modules)
    torch.testing.assert_close(run.engine.modules.state_dict(), before)


@pytest.mark.parametrize("method", ["gce", "forward", "elr", "dividemix"])
def test_each_learns_from_rows(fit, blobs, method):
    assert fit(blobs, method, epochs=8).history.test_accuracy.iloc[-1] > 0.8


BAD = {"gce_q": 0, "forward_warm_up": 3, "forward_quantile": 97, "forward_anchors": 0}
BAD |= {"elr_beta": 1.5, "elr_lambda": -1, "o2u_lr": 0, "dividemix_warm_up": 10}
BAD |= {"dividemix_alpha": 0, "dividemix_lambda": np.nan, "dividemix_threshold": 2}
BAD |= {"dividemix_views": 0, "dividemix_entropy": "1"}


@pytest.mark.parametrize(("option", "value"), BAD.items())
def test_a_bad_option_is_named(option, value):
    with pytest.raises(ValueError, match=option):
        make_plan("standard", overrides={option: value})
