"""Each competitor against its paper's equations, written out with plain indexing."""

from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import svlib
from svlib.methods.registry import make_plan
from svlib.methods.two_networks import CoTeaching, CoTeachingPlus, JoCoR

INDICES = torch.arange(20)


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(0)
    logits = [torch.randn(20, 3, generator=generator, requires_grad=True) for _ in range(2)]
    return logits, torch.randint(3, (20,), generator=generator)


def make(kind, selector=svlib.SmallLoss, **options):
    method = kind(**options)
    method.selectors = [selector(20, 1, noise_rate=0.25, ramp=1) for _ in range(method.voters)]
    return method


def step(method, logits, labels):
    """The loss and the selection, had the networks given these logits."""
    batch = svlib.Batch(torch.zeros(20, 1), labels, INDICES, 1, svlib.Settings())
    return method.loss(batch, *(lambda _, z=z: z for z in logits)), batch.kept


def peer_loss(logits, labels, rows):
    """Han et al., Algorithm 1, lines 4 to 7, on `rows`, with R(T) = 0.75."""
    picks = [
        rows[F.cross_entropy(z[rows], labels[rows], reduction="none").argsort()] for z in logits
    ]
    first, second = (pick[: int(np.ceil(0.75 * len(rows)))] for pick in picks)
    loss = F.cross_entropy(logits[0][second], labels[second])
    return loss + F.cross_entropy(logits[1][first], labels[first]), first


def assert_same_step(method, logits, labels, expected, rows):
    loss, keep = step(method, logits, labels)
    assert sorted(INDICES[keep].tolist()) == sorted(rows.tolist())
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits) for x in (loss, expected)))


def test_co_teaching_learns_from_the_peers_small_losses(batch):
    assert_same_step(make(CoTeaching), *batch, *peer_loss(*batch, INDICES))


def test_co_teaching_plus_selects_among_the_disagreements(batch):
    logits, _ = batch
    disagree = INDICES[logits[0].argmax(1) != logits[1].argmax(1)]
    assert 4 < len(disagree) < 20
    assert_same_step(make(CoTeachingPlus, plain_epochs=0), *batch, *peer_loss(*batch, disagree))


def test_co_teaching_plus_is_co_teaching_at_first_and_without_disagreement(batch):
    assert_same_step(make(CoTeachingPlus, plain_epochs=1), *batch, *peer_loss(*batch, INDICES))
    agreed = [batch[0][0], 2 * batch[0][0]], batch[1]
    loss, _ = step(make(CoTeachingPlus, plain_epochs=0), *agreed)
    torch.testing.assert_close(loss, peer_loss(*agreed, INDICES)[0])


def test_table_5_intersects_the_vote_with_the_disagreements(batch):
    logits, labels = batch
    method = make(CoTeachingPlus, svlib.SmallVote, plain_epochs=0)
    step(method, logits, labels)
    for selector in method.selectors:
        selector.end_epoch()
    _, keep = step(method, logits, labels)
    voted = method.selectors[0].votes <= method.selectors[0].threshold
    assert keep.equal(voted & (logits[0].argmax(1) != logits[1].argmax(1)))
    assert 0 < keep.sum() < voted.sum()


@pytest.mark.parametrize("weight", [0.0, 0.5, 0.9])
def test_jocor_descends_the_smallest_joint_losses(batch, weight):
    logits, labels = batch
    p, q = (z.softmax(1) for z in logits)
    supervised = -p[INDICES, labels].log() - q[INDICES, labels].log()
    contrastive = (p * (p / q).log()).sum(1) + (q * (q / p).log()).sum(1)
    joint = (1 - weight) * supervised + weight * contrastive
    rows = joint.argsort()[:15]
    assert_same_step(make(JoCoR, jocor_lambda=weight), *batch, joint[rows].mean(), rows)


def test_o2u_net_ranks_under_a_cyclic_rate_then_retrains_from_the_pretrained_weights():
    options = {"epochs": 20, "cycle": 3, "o2u_batch_size": 16, "noise_rate": 0.25}
    plan = make_plan("o2u-net", overrides=options | {"model": torch.nn.Linear(1, 2)})
    run = svlib.Run(svlib.Data(np.zeros((20, 1)), np.arange(20) % 2), plan, 0, torch.device("cpu"))
    method, net, labels = run.method, run.model, torch.zeros(20, dtype=torch.long)
    logits = torch.randn(20, 20, 3, generator=torch.Generator().manual_seed(0))
    plans, keeps, weights = [], [], []
    for epoch in range(1, 21):
        plans.append(method.schedule(run.settings, epoch))
        method.start_epoch(run, epoch)
        weights.append(deepcopy(net.weight.data))
        keeps.append(step(method, [logits[epoch - 1]], labels)[1])
        net.weight.data += 1
        method.end_epoch(run, epoch)
    rates, sizes = zip(*plans, strict=True)
    assert rates[:11] == pytest.approx([0.002] * 4 + [0.01, 0.0055, 0.001] * 2 + [0.002])
    assert sizes == (128,) * 4 + (16,) * 6 + (128,) * 10
    losses = -logits[4:10].log_softmax(2)[..., 0]
    suspects = (losses - losses.mean(1, keepdim=True)).sum(0).topk(5).indices
    assert all(keep.all() for keep in keeps[:10])
    assert all(INDICES[~keep].equal(suspects.sort().values) for keep in keeps[10:])
    assert weights[10].equal(weights[4]) and not weights[10].equal(weights[9])


def test_the_oracle_keeps_the_clean_samples_and_standard_keeps_all(fit, blobs):
    assert (fit(blobs, "oracle").kept == ~blobs.is_noisy).all()
    assert fit(blobs, "standard").kept.all()


@pytest.mark.parametrize("method", ["co-teaching", "co-teaching+", "jocor"])
@pytest.mark.parametrize("selector", ["hvs-g", "hvs", "small-vote"])
def test_two_networks_take_any_selector(fit, blobs, method, selector):
    run = fit(blobs, method, selector=selector, extra_pass=True)
    assert [len(s.past_ranks) for s in run.method.selectors] == [2] * run.method.voters
    assert not run.nets[0].module[1].weight.equal(run.nets[1].module[1].weight)
    assert run.history.test_accuracy.iloc[-1] > 0.7
