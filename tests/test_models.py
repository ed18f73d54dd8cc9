"""The networks, and what happens to a batch on its way into them."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

import svlib
from svlib import build_model
from svlib.data import batches, views
from svlib.models import MODELS


def test_cnn9_has_the_papers_size():
    net = build_model("cnn9", (32, 32, 3), 10)
    assert sum(weight.numel() for weight in net.parameters()) == 4_434_570
    assert [m.p for m in net if isinstance(m, torch.nn.Dropout2d)] == [0.25, 0.25]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 40, 3), (72, 72, 1)])
def test_every_model_fits_every_shape(name, shape):
    with torch.device("meta"):
        assert build_model(name, shape, 7)(views.to_input(torch.empty(2, *shape))).shape == (2, 7)


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_the_default_method_learns_clean_unscaled_rows(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    data = svlib.Data(x[::2], y[::2], x[1::2], y[1::2])
    for seed in range(3):
        assert svlib.train(data, seed=seed, model="mlp").rows[-1]["test_accuracy"] > 0.93


def test_a_columns_unit_makes_no_difference(fit, blobs, tmp_path):
    def run_in(unit, zero, **options):
        x = np.c_[blobs.x_train, np.ones(100)] * unit + zero  # the last column is constant
        run = fit(svlib.Data(x, blobs.y_train), "standard", mixed_precision=False, **options)
        return torch.tensor(x, dtype=torch.float32), run.predict(x)

    _, usual = run_in(1, 0)
    rows, other = run_in([1e4, 1e-4, 1, 1, 1, 7], [0, 0, 100, 0, 0, 0], checkpoint=tmp_path)
    torch.testing.assert_close(other, usual, atol=0.01, rtol=0)
    torch.testing.assert_close(svlib.load_run(tmp_path).model(rows), other)


def test_a_model_that_cannot_fit_says_so():
    with pytest.raises(ValueError, match="28 pixels or more.*mlp"):
        build_model("cnn9", (8, 8, 1), 10)


@pytest.mark.parametrize(("channels", "variants"), [(1, 9), (3, 18)])
def test_each_image_gets_its_own_shift_and_only_colour_is_mirrored(channels, variants):
    torch.manual_seed(0)
    image = torch.arange(1, 1 + 20 * channels, dtype=torch.uint8).view(4, 5, channels)
    padded = F.pad(image, (0, 0, 1, 1, 1, 1))
    allowed = [padded[y : y + 4, x : x + 5] for y in range(3) for x in range(3)]
    allowed += [view.flip(1) for view in allowed if channels == 3]
    made = views.augment(image.repeat(400, 1, 1, 1), shift=1, flip=True)
    assert len(allowed) == variants
    assert made.unique(dim=0).equal(torch.stack(allowed).unique(dim=0))


def test_inputs_are_channels_first_from_0_to_1():
    images = torch.tensor([[[[0, 51, 255]]]], dtype=torch.uint8)
    torch.testing.assert_close(views.to_input(images), torch.tensor([0, 0.2, 1]).view(1, 3, 1, 1))


@given(st.integers(2, 200), st.integers(2, 50))
def test_batches_hold_every_sample_once_and_none_alone(count, size):
    parts = batches.split(torch.arange(count), size, least=2)
    assert torch.cat(parts).equal(torch.arange(count))
    assert all(2 <= len(part) <= size + 1 for part in parts)
