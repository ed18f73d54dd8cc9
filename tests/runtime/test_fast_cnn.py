"""`fast-cnn`, Muon, and the presets that use them."""

from contextlib import suppress

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import svlib
from svlib.data.batches import Batch
from svlib.data.views import to_input
from svlib.methods.registry import METHODS, make_plan
from svlib.runtime import device
from svlib.runtime.engine import Engine
from svlib.runtime.fast_cnn import FastCNN, Whiten
from svlib.runtime.muon import Muon, orthogonalised

SMALL = {"preset": "laptop", "model": "fast-cnn-narrow", "batch_size": 33, "epochs": 3}


def test_whitening_by_hand():
    patch = 0.5 + torch.tensor([[[[0.1, 0.3], [0.1, 0.3]]]])  # a vertical edge
    expected = [0.4, -1, 0, 0, -0.4, 1, 0, 0]
    assert Whiten(1)(patch).flatten().tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", [(2, 2, 1), (3, 9, 2), (8, 8, 4), (224, 300, 3)])
def test_it_takes_images_of_any_size_and_colours(shape):
    net = FastCNN(shape, 5, width=4)
    assert net(torch.rand(2, shape[2], *shape[:2])).shape == (2, 5)


@pytest.mark.parametrize(("has_bf16", "error"), [(False, 1e-4), (True, 0.05)])
def test_orthogonalising_evens_out_singular_values_and_keeps_directions(
    monkeypatch, has_bf16, error
):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    torch.manual_seed(0)
    u, _, v = torch.linalg.svd(torch.randn(4, 9), full_matrices=False)
    inner = u.T @ orthogonalised(u @ torch.tensor([100.0, 30, 10, 3]).diag() @ v) @ v.T
    assert ((inner.diag() > 0.6) & (inner.diag() < 1.3)).all()
    torch.testing.assert_close(inner, inner.diag().diag(), atol=error, rtol=0)
    assert not orthogonalised(torch.zeros(2, 3)).any()


def test_a_filter_step_by_hand():
    filters = torch.nn.Parameter(torch.tensor([3.0, 4]).view(1, 2, 1, 1))
    optimizer = Muon([filters], lr=0.01)
    filters.grad = torch.tensor([7.0, 0]).view(1, 2, 1, 1)
    optimizer.step()
    # Reset to length 1, then a step of 0.12 times what three rounds make of 1: 0.7206.
    assert filters.flatten().tolist() == pytest.approx([0.6 - 0.12 * 0.7206, 0.8], abs=3e-3)


@pytest.mark.parametrize(("shape", "lr"), [((3, 2), 0.01), ((3,), 0.03)])
def test_other_weights_move_as_under_adam(shape, lr):
    torch.manual_seed(0)
    ours, theirs = (torch.ones(shape, requires_grad=True) for _ in range(2))
    optimizers = Muon([ours], lr=0.01), torch.optim.Adam([theirs], lr=lr)
    for _ in range(4):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_with_it(fit, method):
    rng, y = np.random.default_rng(0), np.arange(96) % 3
    x = (rng.integers(0, 20, (96, 8, 8, 3)) + 200 * np.eye(3)[y, None, None]).astype(np.uint8)
    colours = svlib.Data(x[:64], svlib.add_noise(y[:64], "symmetric", 0.1), x[64:], y[64:], y[:64])
    tiny = {"model": lambda: FastCNN((8, 8, 3), 3, width=4), "optimizer": "muon", "lr": 0.01}
    run = fit(colours, method, **tiny, epochs=6, schedule="falling", smoothing=0.2, shift=0)
    assert run.history.test_accuracy.iloc[-1] > 0.6  # a selector may starve one class of the three


def stop(run):
    raise KeyboardInterrupt


def test_it_resumes_exactly_and_opens_without_its_data(fit, squares, tmp_path):
    with suppress(KeyboardInterrupt):
        fit(squares, None, **SMALL, checkpoint=tmp_path, on_epoch=stop)
    resumed, unbroken = (fit(squares, None, **SMALL, checkpoint=c) for c in (tmp_path, None))
    assert isinstance(resumed.engine.optimizer, Muon)
    for run in (resumed, svlib.load_run(tmp_path)):
        torch.testing.assert_close(
            run.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0
        )


def test_the_fp16_scaler_skips_an_overflow_and_then_steps(squares, monkeypatch):
    monkeypatch.setattr(device, "fast_dtype", lambda device: torch.float16)
    settings = svlib.Settings(model=lambda: FastCNN((4, 4, 3), 3, width=4), optimizer="muon")
    engine = Engine(squares, settings, 1, torch.device("cpu"))
    weights = list(engine.modules.parameters())
    start = [weight.clone() for weight in weights]
    for factor, moves in ((torch.inf, False), (0.01, True)):
        engine.descend(factor * engine.nets[0](torch.rand(2, 3, 4, 4)).mean())
        assert all(weight.isfinite().all() for weight in weights)
        assert any(not a.equal(b) for a, b in zip(start, weights, strict=True)) == moves


@pytest.mark.parametrize("method", ["standard", "small-vote+"])
def test_smoothing_reaches_the_loss(fit, blobs, method):
    net = torch.nn.Linear(5, 3)
    run = fit(blobs, method, model=net, smoothing=0.5, epochs=1, batch_size=100)
    logits, labels = net(torch.tensor(blobs.x_train)), torch.tensor(blobs.y_train)
    expected = F.cross_entropy(logits, labels, label_smoothing=0.5).item()
    assert run.history.train_loss[0] == pytest.approx(expected, rel=0.01)


def test_the_falling_schedule_is_a_straight_line_to_zero():
    settings = svlib.Settings(lr=0.8, schedule="falling")
    rates = [settings.learning_rate(epoch, 4) for epoch in (1, 2, 3, 4)]
    np.testing.assert_allclose(rates, [0.7, 0.5, 0.3, 0.1])


@pytest.mark.parametrize(
    ("dataset", "overrides", "expected"),
    [
        ("cifar10", {}, ("muon", 0.01, 500)),
        ("cifar10", {"model": "fast-cnn-narrow"}, ("muon", 0.01, 500)),
        ("cifar10", {"model": torch.nn.Identity()}, ("adam", 0.002, 128)),
        ("cifar10", {"model": "mlp", "optimizer": "muon"}, ("muon", 0.002, 128)),
        ("clothing1m", {}, ("adam", 0.002, 128)),
    ],
)
def test_another_network_gets_adams_small_steps(dataset, overrides, expected):
    settings = make_plan(None, None, "laptop", dataset, overrides).settings
    assert (settings.optimizer, settings.lr, settings.batch_size) == expected


def views(stored, epoch, **changes):
    indices, settings = torch.arange(len(stored)), svlib.Settings(shift=0, epochs=8, **changes)
    batch = Batch(stored, indices, indices, epoch, settings)
    return batch.inputs(), batch.inputs()


def test_alternating_shows_each_image_both_ways_in_two_epochs_or_two_views():
    stored = torch.randint(256, (200, 4, 4, 3), dtype=torch.uint8)
    (first, again), (second, _) = (views(stored, epoch, alternate=True) for epoch in (1, 2))
    assert first.flip(3).equal(second) and first.flip(3).equal(again)
    mirrored = (first != to_input(stored)).flatten(1).any(1).float()
    assert 0.4 < mirrored[::2].mean() < 0.6 and 0.4 < mirrored[1::2].mean() < 0.6


def test_distorting_tints_each_image_and_hides_one_patch_of_it():
    torch.manual_seed(0)
    stored = torch.tensor([220, 200, 180], dtype=torch.uint8).expand(300, 32, 48, 3)
    view, again = views(stored, 1, distort=True)
    hidden = (view == 0.5).all(1)
    rows, columns = hidden.any(2).sum(1), hidden.any(1).sum(1)
    assert hidden.sum((1, 2)).equal(rows * columns)
    assert (rows.min(), rows.max(), columns.max()) == (6, 12, 18)  # an edge may cut it in half
    red = view[:, 0].amax((1, 2))
    assert red.mean() == pytest.approx(220 / 255, abs=0.02) and 0.04 < red.std() < 0.1
    assert view.max() <= 1 and not view.equal(again)
    assert view.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("shape", [(8, 8, 1), (3,)])
def test_grey_images_and_rows_are_never_distorted(shape):
    stored = torch.randint(256, (5, *shape), dtype=torch.uint8)
    assert views(stored, 1, distort=True)[0].equal(to_input(stored))
