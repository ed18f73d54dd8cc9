import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from joblib import Parallel, delayed
from torch import nn

import svlib
from svlib.methods import registry
from svlib.settings import resolve


def same_weights(one, other):
    pairs = zip(*(run.engine.modules.state_dict().values() for run in (one, other)), strict=True)
    return all(a.equal(b) for a, b in pairs)


def test_the_paper_preset_is_the_papers_protocol():
    paper = resolve("paper", "cifar10")
    assert (paper.model, paper.epochs, paper.batch_size, paper.window) == ("cnn9", 200, 128, 10)
    assert (paper.optimizer, paper.extra_pass, paper.shift, paper.flip) == ("adam", True, 0, False)
    assert paper.train_size is None and paper.test_size is None
    rates = [paper.learning_rate(epoch, 200) for epoch in range(1, 201)]
    assert rates == pytest.approx(np.tile(np.linspace(0.1, 0.001, 10), 20))
    assert resolve("paper", "clothing1m").model == "resnet18"
    for method, values in {"jocor": [0.95, 0.9, 0.85], "co-teaching+": [0, 20, 5]}.items():
        datasets = ("mnist", "cifar10", "cifar100")
        plans = [registry.make_plan(method, None, "paper", name) for name in datasets]
        assert [value for plan in plans for value in plan.options.values()] == values


def test_the_linear_schedule_by_hand(fit, blobs):
    rates = fit(blobs, epochs=5, lr=0.003).history.lr
    assert rates.tolist() == pytest.approx([0.003, 0.003, 0.003, 0.002, 0.001])


def test_the_history_describes_the_run(fit, blobs):
    run = fit(blobs)
    last, clean = run.history.iloc[-1], ~blobs.is_noisy
    assert run.history.epoch.tolist() == [1, 2, 3, 4] and not run.model.training
    assert (
        last.test_accuracy == (run.predict(blobs.x_test).argmax(1).numpy() == blobs.y_test).mean()
    )
    assert last.test_accuracy > 0.85 and last.kept_fraction == run.kept.mean()
    assert last.label_precision == clean[run.kept].mean() > 0.9
    assert last.label_recall == run.kept[clean].mean()
    assert last.threshold == run.selector.threshold


def test_the_extra_pass_ranks_the_losses_of_the_finished_epoch(fit, squares):
    run = fit(squares, extra_pass=True)
    labels = torch.tensor(squares.y_train)
    after = F.cross_entropy(run.predict(squares.x_train), labels, reduction="none")
    torch.testing.assert_close(run.selector.losses, after)


@pytest.mark.parametrize("method", registry.METHODS)
def test_a_seed_repeats_a_run_and_only_the_oracle_reads_true_labels(fit, squares, method):
    # As many labels are wrong, since some methods are told the rate, but they are other labels.
    shuffled = replace(squares, y_true=(squares.y_train + np.roll(squares.is_noisy, 1)) % 3)
    run = fit(squares, method)
    assert same_weights(run, fit(squares, method))
    assert not same_weights(run, fit(squares, method, seed=1))
    assert same_weights(run, fit(shuffled, method)) == (method != "oracle")


def test_runs_in_threads_repeat_and_leave_the_users_generator_alone(fit, squares):
    before = torch.get_rng_state()
    alone = fit(squares)
    together = Parallel(2, backend="threading")(delayed(fit)(squares) for _ in range(2))
    assert all(same_weights(alone, run) for run in together)
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize("method", registry.METHODS)
@pytest.mark.parametrize("count", [2, 3, 17])
def test_tiny_datasets_train(fit, squares, method, count):
    history = fit(squares.subset(count, 1), method).history
    assert len(history) == {"o2u-net": 6, "forward": 5}.get(method, 4)
    assert np.isfinite(history.train_loss).all()


def test_numpy_scalars_are_as_good_as_pythons(fit, blobs, tmp_path):
    plain = {"batch_size": 16, "epochs": 3, "lr": 0.25, "seed": 1, "flip": True, "window": 1}
    numpy = {name: np.array(value)[()] for name, value in plain.items()}
    assert same_weights(fit(blobs, **plain), fit(blobs, **numpy, checkpoint=tmp_path))


def test_data_of_unknown_noise_trains_or_says_what_to_pass(fit, blobs):
    own = svlib.Data(blobs.x_train, blobs.y_train)
    assert "label_f1" not in fit(own).history
    for method in ("small-loss", "hvs", "co-teaching", "jocor", "o2u-net"):
        with pytest.raises(ValueError, match="share of wrong labels: pass noise_rate="):
            fit(own, method)
    assert fit(own, "o2u-net", noise_rate=0.3).kept.sum() == 70
    with pytest.raises(ValueError, match="true labels of own data are not known"):
        fit(own, "oracle")


class Viewer(nn.Module):
    """Like many a tutorial's network, it flattens with view()."""

    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 2, 3), nn.Linear(72, 3)

    def forward(self, x):
        return self.head(self.conv(x).view(len(x), -1))


def test_an_own_module_is_copied_and_its_twin_starts_afresh(fit, squares):
    net = Viewer()
    before = net.head.weight.clone()
    run = fit(squares, "co-teaching", model=net, lr=1e-9)
    assert net.head.weight.equal(before) and run.model is not net
    assert run.nets[0].head.weight.allclose(before, atol=1e-6)
    assert not run.nets[1].head.weight.allclose(before, atol=1e-2)


def test_an_own_factory_is_seeded_and_must_make_new_networks(fit, squares):
    assert same_weights(*(fit(squares, "jocor", model=Viewer) for _ in range(2)))
    net = Viewer()
    with pytest.raises(ValueError, match="new network each time"):
        fit(squares, "jocor", model=lambda: net)


class Below(svlib.Selector):
    limit = 1.0

    def choose(self, losses, indices):
        return losses < self.limit


class Positions(svlib.Selector):
    def choose(self, losses, indices):
        return losses.argsort()


def test_an_own_selector_works_as_a_class_or_an_object(fit, blobs):
    mine = Below(100)
    run = fit(blobs, None, selector=mine)
    assert (run.kept == (run.selector.losses < 1).numpy()).all() and 0 < run.kept.mean() < 1
    assert mine.epoch == 1 and same_weights(run, fit(blobs, None, selector=Below))
    with pytest.raises(ValueError, match="earlier run"):
        fit(blobs, None, selector=run.selector)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"method": "smallvote"}, ValueError, "Did you mean 'small-vote'.*co-teaching"),
        ({"preset": "fast"}, ValueError, "Choose from: smoke, quick"),
        ({"epoch": 3}, ValueError, "setting 'epoch'. Did you mean 'epochs'"),
        ({"model": "vgg"}, ValueError, "Choose from: small-cnn"),
        ({"device": "gpu"}, ValueError, "Choose from: .*cpu"),
        ({"noise_rate": 40}, ValueError, "40% is 0.4"),
        ({"jocor_lambda": None}, ValueError, "jocor_lambda"),
        ({"lr": "1e-3"}, ValueError, "lr must be a number"),
        ({"lr": np.inf}, ValueError, "lr must be a number"),
        ({"flip": "false"}, ValueError, "True or False"),
        ({"epochs": 2.5}, ValueError, "whole number"),
        ({"batch_size": 1}, ValueError, "batch_size"),
        ({"train_size": 1}, ValueError, "number of training samples"),
        ({"window": 4}, ValueError, "never leave the warm-up"),
        ({"method": "o2u-net", "epochs": 1}, ValueError, "O2U-Net's epochs"),
        ({"method": "o2u-net", "o2u_batch_size": 1}, ValueError, "o2u_batch_size"),
        ({"method": "o2u-net", "selector": "hvs"}, ValueError, "its own selection"),
        ({"method": None, "selector": Below(7)}, ValueError, "7 samples, not 100"),
        ({"method": None, "selector": Positions}, TypeError, "must return a bool tensor"),
        ({"model": nn.Linear(5, 2)}, ValueError, r"logit for each class, \(16, 3\)"),
        ({"model": nn.Linear(5, 1000)}, ValueError, "logit for each class"),
        ({"lr": 1e30, "optimizer": "sgd"}, FloatingPointError, "NaN or infinite in epoch 1"),
    ],
)
def test_slips_are_named(fit, blobs, options, error, words):
    with pytest.raises(error, match=words):
        fit(blobs, **options)


def test_unusable_inputs_are_named(fit, blobs):
    with pytest.raises(ValueError, match="number of classes"):
        fit(svlib.Data(blobs.x_train, np.zeros(100, dtype=int)))
    with pytest.raises(TypeError, match=r"svlib.Data\(x, y\)"):
        svlib.train(blobs.x_train, blobs.y_train)
    with pytest.raises(ValueError, match="unlike x_train"):
        fit(blobs).predict(np.zeros((2, 6)))


def test_training_needs_no_notebook_or_plotting_package():
    code = """if True:
        import sys
        absent = "IPython ipykernel jupyterlab papermill mlxtend matplotlib seaborn timm"
        sys.modules.update(dict.fromkeys(absent.split()))
        import numpy, svlib
        assert "torch" not in sys.modules
        data = svlib.Data(numpy.eye(8), numpy.arange(8) % 2)
        for method in (None, "small-vote"):
            assert svlib.train(data, method, "smoke", model="mlp").epoch == 4
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("channels", [[0, 0, 0], [0, 1, 2]])
def test_grey_images_are_not_mirrored_even_in_three_channels(fit, squares, channels):
    data = svlib.Data(squares.x_train[..., channels], squares.y_train)
    mirrored, plain = (fit(data, "standard", shift=0, flip=flip) for flip in (True, False))
    is_grey = len(set(channels)) == 1
    assert mirrored.history.train_loss.equals(plain.history.train_loss) == is_grey
