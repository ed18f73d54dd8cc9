"""The verdicts, on made-up data whose wrong labels are known."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict

from svlib import add_noise, find_label_errors
from svlib.audit import judge
from svlib.audit.opinions import Poll, Ridge


def blobs(rows=600, shares=(1 / 3,) * 3, gap=3.0, rate=0.1, seed=0, width=4):
    """Rows, their given labels and their true ones."""
    rng = np.random.default_rng(seed)
    true = rng.choice(len(shares), rows, p=shares)
    x = rng.normal(size=(rows, width)) + gap * np.eye(len(shares), width)[true]
    return x, add_noise(true, "symmetric", rate, seed), true


def f1(x, given, true):
    return f1_score(given != true, find_label_errors(x, given).flagged)


@pytest.mark.parametrize(
    ("rows", "shares", "width"),
    [
        (2000, [0.25] * 4, 4),
        (300, [0.5, 0.5], 5),
        (1000, [0.9, 0.1], 4),
        (400, [0.7, 0.2, 0.1], 200),
        (60, [0.4, 0.3, 0.3], 4),
        (800, [0.05] * 20, 6),
    ],
)
def test_features_that_predict_nothing_flag_nothing_and_say_so(rows, shares, width):
    x, given, _ = blobs(rows, shares, gap=0, rate=0, width=width)
    with pytest.warns(UserWarning, match="no better than by chance"):
        assert not find_label_errors(x, given).flagged.any()


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.1), (0.25,) * 4])
@pytest.mark.parametrize("gap", [0.4, 1.4])
def test_overlap_is_not_noise(shares, gap):
    x, given, _ = blobs(1500, shares, gap, rate=0)
    assert find_label_errors(x, given).flagged.mean() <= 0.02


def test_a_clean_real_table():
    assert find_label_errors(*load_breast_cancer(return_X_y=True)).flagged.mean() <= 0.02


@pytest.mark.parametrize("grades", [3, 5, 10])
def test_grades_of_a_measurement_are_not_noise(grades):
    x, y = load_diabetes(return_X_y=True)
    assert find_label_errors(x, pd.qcut(y, grades, labels=False)).flagged.mean() <= 0.02


def test_nor_are_grades_that_the_models_fit_badly():
    x = np.random.default_rng(0).normal(size=(5000, 7))
    y = pd.qcut(abs(x[:, 0]) * x[:, 1] + np.sin(2 * x[:, 2]) + 0.7 * x[:, 6], 6, labels=False)
    assert find_label_errors(x[:, :6], y).flagged.mean() <= 0.02
    forest = ExtraTreesClassifier(50, bootstrap=True, oob_score=True, random_state=0)
    held_out = forest.fit(x[:, :6], y).oob_decision_function_
    assert find_label_errors(y=y, probabilities=held_out).flagged.mean() <= 0.1


@pytest.mark.parametrize(("rare", "rate"), [(0.05, 0.01), (0.015, 0.005), (0.02, 0.1)])
@pytest.mark.parametrize("seed", [3, 4])
def test_imbalanced_classes(rare, rate, seed):
    assert f1(*blobs(2000, (1 - rare, rare), 5, rate, seed)) > 0.85


@pytest.mark.parametrize(("noise", "rate", "least"), [("symmetric", 0.6, 0.9), ("pair", 0.3, 0.9)])
def test_heavy_noise(noise, rate, least):
    x, y = load_digits(return_X_y=True)
    assert f1(x[:1000], add_noise(y[:1000], noise, rate), y[:1000]) > least


@pytest.mark.parametrize("repeat", ["a tenth", "one class", "all", "some with other labels"])
def test_repeated_rows_hide_nothing(repeat):
    x, given, true = blobs()
    extra = {"one class": np.repeat(np.flatnonzero(given == 0), 4), "all": np.arange(1800) % 600}
    rows = np.r_[:600, extra.get(repeat, np.arange(60))]
    x, given, true = x[rows], given[rows], true[rows]
    if repeat == "some with other labels":
        given[-30:] = (given[-30:] + 1) % 3
    assert f1(x, given, true) > 0.85


def test_rows_alike_by_chance_are_all_evidence():
    kinds = np.arange(1500) % 50
    given = add_noise(true := kinds % 3, "symmetric", 0.1)
    assert f1(pd.DataFrame({"kind": [f"kind {chr(200 + k)}" for k in kinds]}), given, true) > 0.98


@pytest.mark.parametrize(("slip", "times"), [("dgo", 1), ("?", 1), ("dogg", 2), ("dogs", 6)])
def test_a_mistyped_label_is_a_suspect(slip, times):
    x, given, true = blobs()
    names = np.array(["cat", "dog", "owl"], object)[given]
    rows = np.argsort(np.linalg.norm(x - [0, 3, 0, 0], axis=1))[:100:17][:times]
    names[rows] = slip
    report = find_label_errors(x, names)
    assert report.flagged[rows].all() and set(report.suggested_label[rows]) == {"dog"}
    assert slip not in set(report.suggested_label)


def test_a_slip_is_known_by_its_name_where_there_are_no_features():
    names = np.array(["cat", "dog", "dogg", "owl"])[codes := np.r_[2, 3, np.arange(200) % 2]]
    held_out = 0.9 * np.eye(4)[np.minimum(codes, 1)] + 0.025
    assert find_label_errors(y=names, probabilities=held_out).flagged[:2].tolist() == [True, False]


@pytest.mark.parametrize("size", [1, 2, 3, 12])
@pytest.mark.parametrize("noise", [0, 0.15])
def test_a_rare_class_is_not_flagged_for_being_rare(size, noise):
    x, y = load_digits(return_X_y=True)
    common, rare = np.flatnonzero(y < 4)[:590], np.flatnonzero(y == 8)[:size]
    labels = np.r_[add_noise(y[common], "symmetric", noise), y[rare]]
    assert find_label_errors(x[np.r_[common, rare]], labels).flagged[590:].sum() <= size // 6


@pytest.mark.parametrize(("width", "classes"), [(200, 4), (1100, 3), (128, 60)])
def test_embeddings(width, classes):
    rng, y = np.random.default_rng(0), np.arange(600) % classes
    x = rng.normal(size=(classes, width))[y] + rng.normal(size=(600, width))
    assert f1(x, add_noise(y, "symmetric", 0.1), y) > 0.95


@pytest.mark.parametrize("width", [4, 150])
def test_rows_beyond_the_fit_are_judged_too(monkeypatch, width):
    monkeypatch.setattr(judge, "FIT_ROWS", 300)
    assert f1(*blobs(gap=5, width=width)) > 0.9


@pytest.mark.parametrize("distort", [np.asarray, np.sqrt, lambda p: p**8, lambda p: p > 0.33])
def test_held_out_probabilities_need_not_be_calibrated(distort):
    x, given, true = blobs()
    p = distort(cross_val_predict(LogisticRegression(), x, given, method="predict_proba"))
    report = find_label_errors(y=given, probabilities=p / p.sum(1, keepdims=True))
    assert f1_score(given != true, report.flagged) > 0.8


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_gradients_may_be_off(mode):
    with mode(), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert f1(*blobs()) > 0.85


def test_ridge_leaves_each_row_out():
    rng = np.random.default_rng(0)
    x, targets = rng.normal(size=(40, 5)), np.eye(2)[np.arange(40) % 2]
    x[:, 0] += 9 * targets[:, 0]
    left_out = (ours := Ridge()).fit(x, targets)
    theirs = RidgeCV(40 * x.var(0).mean() * np.logspace(-3, 1, 5)).fit(x, targets)
    assert ours.predict(x) == pytest.approx(theirs.predict(x), abs=1e-4)
    without = RidgeCV([theirs.alpha_]).fit(x[1:], targets[1:])
    assert left_out[0] == pytest.approx(without.predict(x[:1])[0], abs=1e-4)


def test_a_poll_does_not_ask_the_sample_itself():
    x = np.array([[1, 0], [1, 0.1], [0, 1], [0.1, 1]], np.float32)
    assert Poll(x, np.eye(4), 1, 0).ask(x).argmax(1).tolist() == [1, 0, 3, 2]
