"""Selectors in a user's own loop, and the slips that such a loop makes."""

import io

import pytest
import torch
import torch.nn.functional as F

import svlib
from svlib.methods.selecting import SELECTORS


def one_epoch(selector, losses):
    keep = [selector.select(losses[rows], rows) for rows in torch.arange(len(losses)).split(8)]
    selector.end_epoch()
    return torch.cat(keep)


def test_three_added_lines_find_the_wrong_labels(blobs):
    torch.manual_seed(0)
    x, y, net = torch.tensor(blobs.x_train), torch.tensor(blobs.y_train), torch.nn.Linear(5, 3)
    optimizer, kept = torch.optim.SGD(net.parameters(), 0.05), torch.zeros(100, dtype=torch.bool)
    selector = svlib.SmallVote(num_samples=100, window=4)
    for epoch in range(1, 9):
        for indices in torch.randperm(100).split(20):
            losses = F.cross_entropy(net(x[indices]), y[indices], reduction="none")
            kept[indices] = keep = selector.select(losses, indices)
            optimizer.zero_grad()
            losses[keep].mean().backward()
            optimizer.step()
        selector.end_epoch()
        assert kept.all() == (epoch <= 4)  # with no noise rate, the warm-up keeps everything
    assert blobs.is_noisy[kept].mean() < 0.05 < 0.4 < kept.float().mean()


def test_an_empty_selection_is_a_zero_loss_with_a_zero_gradient():
    losses = torch.tensor([1.0, 2.0, 6.0], requires_grad=True)
    assert svlib.selected_mean(losses, torch.tensor([True, False, True])) == 3.5
    loss = svlib.selected_mean(losses, torch.zeros(3, dtype=torch.bool))
    loss.backward()
    assert loss == 0 and losses.grad.tolist() == [0, 0, 0]


def test_a_sample_that_no_batch_held_stays_neutral():
    selector = svlib.SmallVote(5, window=1)
    selector.select(torch.tensor([4.0, 3, 2, 1]), [0, 1, 2, 3])  # as with drop_last=True
    selector.end_epoch()
    assert selector.global_votes.tolist() == [1, 0.75, 0.5, 0.25, 0.5]


def test_a_window_of_zero_is_the_small_loss_criterion():
    pair = [kind(16, 0, 0.5, 2) for kind in (svlib.SmallVote, svlib.SmallLoss)]
    for losses in torch.rand(3, 16, generator=torch.Generator().manual_seed(0)):
        assert one_epoch(pair[0], losses).equal(one_epoch(pair[1], losses))


@pytest.mark.parametrize("kind", SELECTORS.values())
def test_state_survives_a_file_and_is_not_shared(kind):
    losses = torch.rand(4, 32, generator=torch.Generator().manual_seed(0))
    first, loaded, copied = (kind(32, 2, 0.25) for _ in range(3))
    for epoch in losses[:3]:
        one_epoch(first, epoch)
    torch.save(first.state_dict(), file := io.BytesIO())
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    copied.load_state_dict(first.state_dict())
    assert one_epoch(loaded, losses[3]).equal(one_epoch(first, losses[3]))
    assert copied.losses.equal(losses[2])
    with pytest.raises(ValueError, match="32 samples, not 33"):
        kind(33, 2, 0.25).load_state_dict(first.state_dict())


def test_state_follows_the_batch_to_its_device():
    selector = svlib.SmallVote(16, window=1)
    selector.extra = {"mine": torch.zeros(16)}
    one_epoch(selector, torch.arange(16.0))
    assert selector.select(torch.ones(4, device="meta"), [0, 1, 2, 3]).is_meta
    assert selector.past_ranks[0].is_meta and selector.extra["mine"].is_meta


def test_a_misplaced_end_epoch_is_named():
    selector = svlib.SmallVote(16)
    selector.select(torch.ones(4), range(4))
    with pytest.raises(RuntimeError, match="not after each batch"):
        selector.end_epoch()
    selector.select(torch.ones(12), range(4, 16))
    with pytest.raises(RuntimeError, match=r"end_epoch\(\) after each epoch"):
        selector.select(torch.ones(4), range(4))


def test_labels_passed_as_indices_are_noticed():
    selector = svlib.SmallVote(400)
    for labels in (torch.arange(400) % 10).split(40):
        selector.select(torch.ones(40), labels)
    with pytest.raises(ValueError, match="place in the dataset"):
        selector.end_epoch()


@pytest.mark.parametrize(
    ("slip", "error", "words"),
    [
        (lambda s: s.select(torch.tensor(1.0), [0]), ValueError, "reduction='none'"),
        (lambda s: s.select(torch.ones(2, 1), [0, 1]), ValueError, r"shape \(2, 1\).*squeeze"),
        (lambda s: s.select(torch.ones(3), [0, 1]), ValueError, "as many indices"),
        (lambda s: s.end_epoch(torch.ones(3)), ValueError, "16 losses"),
        (lambda s: one_epoch(s, torch.full((16,), torch.nan)), FloatingPointError, "NaN"),
        (lambda s: svlib.SmallVote(16, noise_rate=40), ValueError, "40% is 0.4"),
        (lambda s: svlib.SmallVote(range(16)), ValueError, "num_samples"),
        (lambda s: svlib.SmallLoss(16), ValueError, "pass noise_rate="),
    ],
)
def test_slips_are_named(slip, error, words):
    with pytest.raises(error, match=words):
        slip(svlib.SmallVote(16))


def test_a_dropped_infinite_loss_does_not_spoil_the_mean():
    losses = torch.tensor([3.0, torch.inf, torch.nan])
    assert svlib.selected_mean(losses, torch.tensor([True, False, False])) == 3


@pytest.mark.parametrize(("count", "draws"), [(200, 300), (200, 5000), (50_000, 200)])
def test_a_sampler_may_draw_any_number_with_replacement(count, draws):
    selector, generator = svlib.SmallVote(count, window=1), torch.Generator().manual_seed(0)
    for _ in range(2):
        for rows in torch.randint(count, (draws,), generator=generator).split(20):
            selector.select(torch.rand(20, generator=generator), rows)
        selector.end_epoch()
    assert 0 < selector.threshold <= 2


@pytest.mark.parametrize("count", [100, 600, 50_000])
def test_places_in_the_batch_are_not_taken_for_indices(count):
    selector = svlib.SmallVote(count)
    for rows in torch.arange(count).split(64):
        selector.select(torch.ones(len(rows)), range(len(rows)))
    with pytest.raises(ValueError, match="place in the dataset"):
        selector.end_epoch()


def test_a_subclass_gets_the_runs_tolerance(fit, blobs):
    mine = type("Mine", (svlib.SmallVote,), {})
    assert fit(blobs, None, selector=mine, tolerance=1e-5).selector.tolerance == 1e-5


@pytest.mark.parametrize("kind", [svlib.SmallLoss, svlib.HierarchicalVote])
@pytest.mark.parametrize("size", [1, 4, 8])
def test_tiny_batches_still_drop_the_wrong_labels(kind, size):
    generator = torch.Generator().manual_seed(0)
    noisy = torch.rand(1000, generator=generator) < 0.2
    selector, losses = kind(1000, 1, 0.2, 1), 2 * noisy + torch.rand(1000, generator=generator)
    for _ in range(2):
        batches = torch.arange(1000).split(size)
        keep = torch.cat([selector.select(losses[rows], rows) for rows in batches])
        selector.end_epoch()
    assert keep.float().mean() == pytest.approx(0.8, abs=0.03)
    assert noisy[keep].float().mean() < (0.03 if kind is svlib.SmallLoss else 0.1)  # from 0.2


def test_a_batch_with_less_than_one_wrong_label_still_drops_some():
    losses = torch.rand(1600, generator=torch.Generator().manual_seed(0))
    selector, batches = svlib.SmallLoss(1600, 1, 0.05, 1), torch.arange(1600).split(16)
    keep = torch.cat([selector.select(losses[rows], rows) for rows in batches])
    assert keep.float().mean() == pytest.approx(0.95, abs=0.01) and losses[~keep].min() > 0.85
