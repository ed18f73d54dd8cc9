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


@pytest.mark.parametrize("kind", [svlib.SmallVote, svlib.HierarchicalVote, svlib.GlobalVote])
def test_table_5_changes_only_the_criterion(batch, kind):
    logits, labels = batch
    disagree = INDICES[logits[0].argmax(1) != logits[1].argmax(1)]
    method = make(CoTeachingPlus, kind, plain_epochs=0)
    assert_same_step(method, *batch, *peer_loss(*batch, disagree))  # the warm-up is small-loss
    for selector in method.selectors:
        selector.end_epoch()
    _, keep = step(method, logits, labels.roll(1))
    first = method.selectors[0]
    votes = first.global_votes if kind is svlib.GlobalVote else first.votes
    share = (votes <= first.threshold).float().mean() if kind is svlib.SmallVote else 0.75
    count = int(np.ceil(float(share) * len(disagree) - 1e-4))
    best = disagree[votes[disagree].argsort(stable=True)[:count]]
    assert 0 < count < len(disagree) and INDICES[keep].equal(best.sort().values)


def test_only_co_teaching_plus_with_votes_has_a_new_version():
    selectors = [None, "small-loss", "hvs", "small-vote"]
    assert [make_plan("co-teaching+", s).method.version for s in selectors] == [1, 1, 2, 2]


def test_the_matched_control_keeps_small_votes_count_by_smallest_loss():
    vote, matched = (kind(20, 1, 0.25, 1) for kind in (svlib.SmallVote, svlib.MatchedSmallLoss))
    differed = False
    for losses in torch.rand(4, 20, generator=torch.Generator().manual_seed(0)):
        voted, keep = (selector.select(losses, INDICES) for selector in (vote, matched))
        assert INDICES[keep].equal(losses.argsort()[: voted.sum()].sort().values)
        differed |= not keep.equal(voted)
        vote.end_epoch()
        matched.end_epoch()
    assert differed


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
    for epoch in range(1, run.epochs + 1):
        plans.append(method.schedule(run.settings, epoch))
        method.start_epoch(run, epoch)
        weights.append(deepcopy(net.weight.data))
        keeps.append(method.drawn_samples())
        step(method, [logits[(epoch - 1) % 20]], labels)
        net.weight.data += 1
        method.end_epoch(run, epoch)
    rates, sizes = zip(*plans, strict=True)
    assert rates[:4] == pytest.approx([0.00175, 0.00125, 0.00075, 0.00025])
    assert rates[4:10] == pytest.approx([0.01, 0.0055, 0.001] * 2)
    assert list(rates[10:]) == [run.settings.learning_rate(n, 20) for n in range(1, 21)]
    assert sizes == (128,) * 4 + (16,) * 6 + (128,) * 20
    losses = -logits[4:10].log_softmax(2)[..., 0]
    suspects = (losses - losses.mean(1, keepdim=True)).sum(0).topk(5).indices
    assert all(keep is None for keep in keeps[:10])
    assert all(INDICES[~keep].equal(suspects.sort().values) for keep in keeps[10:])
    assert weights[10].equal(weights[4]) and not weights[10].equal(weights[9])


def test_o2u_net_retrains_with_a_new_optimiser_and_never_meets_a_dropped_sample(
    fit, blobs, monkeypatch
):
    met, real_step = [], svlib.Run.step

    def noting(run, batch):
        if batch.epoch > 2:
            met.append(batch.indices)
        return real_step(run, batch)

    monkeypatch.setattr(svlib.Run, "step", noting)
    run = fit(blobs, "o2u-net", noise_rate=0.3)
    assert run.kept.sum() == 70 and torch.cat(met).bincount(minlength=100).tolist() == [
        4 * kept for kept in run.kept
    ]
    assert {int(state["step"]) for state in run.engine.optimizer.state.values()} == {len(met)}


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
