"""Methods as a researcher would add them, with no change to svlib."""

import importlib
import sys
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.mixture import GaussianMixture
from torch.optim.swa_utils import AveragedModel

import svlib
from svlib import course
from svlib.runtime.digest import digest


class Plain(svlib.Method):
    def loss(self, batch, net):
        return F.cross_entropy(net(batch.inputs()), batch.labels)


class Mixup(svlib.Method):
    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def loss(self, batch, net):
        x, y = batch.inputs(), batch.labels
        share, other = np.random.beta(self.alpha, self.alpha), torch.randperm(len(y))
        logits = net(share * x + (1 - share) * x[other])
        return share * F.cross_entropy(logits, y) + (1 - share) * F.cross_entropy(logits, y[other])


class Averaged(Plain):
    def start(self, run):
        self.average = AveragedModel(run.nets[0], use_buffers=True)

    def after_step(self, net):
        self.average.update_parameters(net)

    def scored(self, net):
        return self.average


class Taught(svlib.Method):
    """A mean teacher, with no hooks at all."""

    teacher = None

    def loss(self, batch, net):
        if self.teacher is None:
            self.teacher = deepcopy(net).eval().requires_grad_(False)
        for mean, weight in zip(self.teacher.parameters(), net.parameters(), strict=True):
            mean.lerp_(weight.detach(), 0.2)
        logits, guess = net(batch.inputs()), self.teacher(batch.inputs()).softmax(1)
        return F.cross_entropy(logits, batch.labels) + F.mse_loss(logits.softmax(1), guess)


class Divided(svlib.Method):
    """All that DivideMix asks of a trainer: two networks, a loss pass, views and a memory."""

    networks = 2

    def start(self, run):
        self.clean = torch.ones(2, len(run.data.y_train))

    def loss(self, batch, a, b):
        views, total = [batch.inputs(), batch.inputs()], 0
        with torch.no_grad():
            guess = sum(net(x).softmax(1) for net in (a, b) for x in views) / 4
        for net, clean in zip((a, b), self.clean.flip(0)[:, batch.indices, None], strict=True):
            target = clean * F.one_hot(batch.labels, guess.shape[1]) + (1 - clean) * guess
            total += F.cross_entropy(net(torch.cat(views)), target.repeat(2, 1))
        batch.kept = self.clean[0, batch.indices] > 0.5
        return total

    def end_epoch(self, run, epoch):
        for n, net in enumerate(run.nets if epoch > 1 else []):
            losses = F.cross_entropy(run.logits(net), run.loader.labels, reduction="none")[:, None]
            fit = GaussianMixture(2).fit(losses)
            self.clean[n] = torch.tensor(fit.predict_proba(losses)[:, fit.means_.argmin()])
        return {"clean_share": self.clean.mean()}


class Learned(svlib.Method):
    """It has weights of its own, and an option that changes as it runs."""

    def __init__(self, weights, floor=0.1):
        self.weights, self.floor = weights, floor

    def start(self, run):
        self.bias = torch.nn.Parameter(torch.zeros(run.data.num_classes, device=run.device))
        run.engine.optimizer.add_param_group({"params": [self.bias]})

    def loss(self, batch, net):
        self.floor *= 0.9
        logits, weights = net(batch.inputs()) + self.bias, torch.tensor(self.weights).float()
        return F.cross_entropy(logits, batch.labels, weights, label_smoothing=self.floor)


@dataclass(frozen=True)
class Record(Plain):
    q: float = 0.7


OWN = [Mixup(0.5), Averaged(), Taught(), Divided(), Learned(np.array([1, 2, 1]))]


def stop(run):
    raise KeyboardInterrupt


def test_plain_cross_entropy_is_standard_training(fit, squares):
    mine, standard = fit(squares, Plain()), fit(squares, "standard")
    columns = ["test_accuracy", "train_loss", "clean_fitted", "noisy_fitted", "kept_fraction"]
    np.testing.assert_allclose(mine.history[columns], standard.history[columns], atol=1e-3)
    assert mine.selector is None


@pytest.mark.parametrize("method", OWN, ids=repr)
def test_it_resumes_exactly_and_leaves_the_users_object_alone(fit, squares, tmp_path, method):
    before, numpy_before = digest(method), np.random.get_state()[1].copy()
    for _ in range(6):
        with pytest.raises(KeyboardInterrupt):
            fit(squares, method, epochs=6, checkpoint=tmp_path, on_epoch=stop)
    resumed, unbroken = (fit(squares, method, epochs=6, checkpoint=c) for c in (tmp_path, None))
    for model in (resumed.model, svlib.load_run(tmp_path).model):
        torch.testing.assert_close(model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)
    assert digest(method) == before and (np.random.get_state()[1] == numpy_before).all()


@pytest.mark.parametrize("method", [*OWN, Record()], ids=repr)
def test_it_learns(fit, blobs, method):
    assert fit(blobs, method).history.test_accuracy.iloc[-1] > 0.8


def test_each_call_is_a_fresh_view_and_a_method_may_ask_for_none(fit, squares):
    class Looks(Plain):
        def loss(self, batch, net):
            images = torch.tensor(squares.x_train)[batch.indices].permute(0, 3, 1, 2) / 255
            assert batch.inputs(shift=0, flip=False, distort=False).equal(images)
            assert batch.labels.tolist() == squares.y_train[batch.indices].tolist()
            assert not batch.inputs().equal(batch.inputs())
            self.epoch = batch.epoch
            return super().loss(batch, net)

    assert fit(squares, Looks).method.epoch == 4


def test_the_averaged_weights_are_the_ones_scored(fit, squares):
    run = fit(squares, Averaged())
    assert not run.model[0].weight.equal(run.nets[0].module[0].weight)
    guesses = run.predict(squares.x_test).argmax(1).numpy()
    assert run.history.test_accuracy.iloc[-1] == (guesses == squares.y_test).mean()


def test_the_history_has_what_the_method_reports_and_no_more(fit, blobs):
    history = fit(blobs, Divided()).history
    assert history.label_precision.iloc[-1] > 0.9 and 0.5 < history.clean_share.iloc[-1] < 0.9
    assert "noisy_fitted" not in fit(blobs, Mixup()).history  # its network saw only mixtures


@pytest.mark.parametrize(
    ("method", "name"),
    [
        (Plain(), "Plain"),
        (Mixup(), "Mixup(alpha=1.0)"),
        (deepcopy(Mixup(np.float32(0.5))), "Mixup(alpha=0.5)"),
        (Record(0.3), "Record(q=0.3)"),
        (Learned(torch.eye(9), floor=np.tanh), "Learned(weights=Tensor, floor=tanh)"),
    ],
)
def test_it_shows_under_its_name_and_arguments(method, name):
    assert list(course.find_methods(method)) == [name]


class Unreduced(svlib.Method):
    def loss(self, batch, net):
        return F.cross_entropy(net(batch.inputs()), batch.labels, reduction="none")


class Late(Plain):
    def after_step(self, net):
        self.copy = AveragedModel(net)


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (svlib.Method(), r"must define loss\(self, batch, net\)"),
        (type("Two", (Plain,), {"networks": 2})(), r"loss\(self, batch, a, b\)"),
        (type("Delayed", (Plain,), {"start": 10})(), r"self.start hides .*start\(\)"),
        (Unreduced(), r"one number.*shape \(16,\)"),
        (Late(), r"Create self.copy in start\(\)"),
    ],
)
def test_slips_are_named(fit, blobs, tmp_path, method, words):
    with pytest.raises(TypeError, match=words):
        fit(blobs, method, checkpoint=tmp_path)


def test_a_sweep_goes_on_without_a_checkpoint_that_it_cannot_write(blobs, tmp_path):
    table = svlib.sweep(Late(), datasets=blobs, preset="gpu", model="mlp", epochs=2, store=tmp_path)
    assert table.error.isna().all() and len(svlib.load_results(tmp_path)) == 2


SOURCE = """
import functools, torch, svlib
import helpers
POWER = 1

@functools.cache
def weight():
    return 2

@torch.no_grad()
def target(labels):
    return labels

class Base(svlib.Method):
    smoothing = 0.0

    @property
    def factor(self):
        return 3

class Mine(Base):
    def __init__(self, shares):
        self.shares = shares

    def loss(self, batch, net, offset=0):
        from extras import SCALE
        logits, labels = net(batch.inputs()), target(batch.labels)
        loss = helpers.entropy(logits, labels, self.smoothing) ** POWER + offset
        return loss * weight() * self.factor * SCALE * sum(share * 4 for share in self.shares)

method = Mine([0.5])
"""
FILES = {
    "mine.py": SOURCE,
    "extras.py": "SCALE = 5",
    "helpers.py": "import torch\ndef entropy(z, y, s):\n"
    "    return torch.nn.functional.cross_entropy(z, y, label_smoothing=s)",
}
EDITS = [
    ("POWER = 1", "POWER = 2"),
    ("return 2", "return 1"),
    ("return labels", "return 0 * labels"),
    ("smoothing = 0.0", "smoothing = 0.1"),
    ("return 3", "return 1"),
    ("offset=0", "offset=1"),
    ("+ offset", "- offset"),
    ("share * 4", "share * 1"),
    ("[0.5]", "[0.6]"),
    ("SCALE = 5", "SCALE = 1"),
    ("label_smoothing=s", "label_smoothing=s / 2"),
]


@pytest.fixture
def written(tmp_path, monkeypatch):
    """The method from a researcher's three files, after an edit and a restart."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(old="", new=""):
        for file, text in FILES.items():
            (tmp_path / file).write_text(text.replace(old, new))
            monkeypatch.delitem(sys.modules, file[:-3], raising=False)
        importlib.invalidate_caches()
        return importlib.import_module("mine").method

    return load


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit[0])
def test_after_an_edit_nothing_stale_comes_back(written, fit, blobs, tmp_path, edit):
    options = {"datasets": blobs, "store": tmp_path / "store", "model": "mlp", "epochs": 1}
    before = svlib.sweep(written(), **options)
    fit(blobs, written(), epochs=1, checkpoint=tmp_path / "run")
    after = svlib.sweep(written(*edit), **options)
    assert after.error.isna().all() and after.key[0] != before.key[0]
    with pytest.raises(ValueError, match="own code was"):
        fit(blobs, written(*edit), epochs=1, checkpoint=tmp_path / "run")
    assert len(svlib.compare(svlib.load_results(tmp_path / "store"))) == 2  # and no mean mixes them


def test_after_a_restart_or_a_new_comment_the_stored_run_is_reused(written, blobs, tmp_path):
    options = {"datasets": blobs, "store": tmp_path / "store", "model": "mlp", "epochs": 1}
    before = svlib.sweep(written(), **options)
    after = svlib.sweep(written("class Base", "# A comment.\nclass Base"), **options)
    assert after.seconds.equals(before.seconds) and after.method[0] == "Mine(shares=[0.5])"


@pytest.mark.parametrize(
    "text", ["mine:Mine([0.5]); jocor", ["{}/mine.py:Mine(shares=[0.5])", "jocor"]]
)
def test_a_notebook_finds_a_method_from_text(written, tmp_path, text):
    written()
    found = course.find_methods(
        text if isinstance(text, str) else [t.format(tmp_path) for t in text]
    )
    assert list(found) == ["Mine(shares=[0.5])", "jocor"]
    assert found["Mine(shares=[0.5])"].shares == [0.5]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mine:Mien", "no subclass of svlib.Method named Mien"),
        ("mine:Mine(print(1))", "must be plain values"),
        ("Mine([0.5])", "Give the file and the class"),
        ("jocr", "Did you mean 'jocor'"),
    ],
)
def test_a_slip_in_that_text_is_named(written, text, words):
    written()
    with pytest.raises(ValueError, match=words):
        course.find_methods(text)


def test_a_digest_ignores_annotations_and_whether_they_have_been_read():
    def defined(annotation, blank_lines=0):
        space = {"__name__": "a_users_file", "Plain": Plain}
        exec("\n" * blank_lines + f"class Mine(Plain):\n    q{annotation} = 0.5", space)
        return space["Mine"]

    annotated = defined(": float")
    before = digest(annotated())
    assert annotated.__annotations__ == {"q": float}
    others = annotated, defined(": float", blank_lines=3), defined("")
    assert {digest(kind()) for kind in others} == {before}
