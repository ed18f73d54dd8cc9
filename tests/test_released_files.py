"""What users stored with format 1 still opens and resumes, and is skipped if it is current."""

import runpy
import shutil
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import svlib
from svlib import settings
from svlib.experiments import sweeps
from svlib.methods.registry import METHODS
from svlib.runtime import engine, identity, saved_runs

FORMAT_1 = Path(__file__).parent / "format1"
calls = type("calls", (), runpy.run_path(str(FORMAT_1 / "calls.py")))
CHANGED = [name for name in METHODS if name in calls.METHODS and METHODS[name].version > 1]


@pytest.fixture
def old(data_folder, tmp_path):
    calls.hand_out(data_folder)
    return shutil.copytree(FORMAT_1, tmp_path / "old")


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(sweeps, "train", lambda *a, **k: pytest.fail("a stored run was repeated"))


def in_order(table):
    return table.sort_values(["method", "selector", "epoch"], ignore_index=True)


def unchanged(table):
    return in_order(table[~table.method.isin(CHANGED)])


def test_a_finished_run_is_skipped_unless_its_method_has_changed(old, monkeypatch):
    stored, trained = svlib.load_results(old / "store"), []
    assert len(stored) == 12 * 6

    def train(data, method, *args, **kwargs):
        trained.append(method)
        return svlib.train(data, method, *args, **kwargs)

    monkeypatch.setattr(sweeps, "train", train)
    swept, columns = calls.sweep(old / "store"), ["key", "train_loss"]
    assert trained == CHANGED and "o2u-net" in trained
    pd.testing.assert_frame_equal(unchanged(swept)[columns], unchanged(stored)[columns])
    assert svlib.load_results(old / "store").key.nunique() == 12 + len(CHANGED)


def test_every_unchanged_methods_curves_are_what_they_were(old):
    then, now = unchanged(svlib.load_results(old / "store")), unchanged(calls.sweep(None))
    for column in ("train_loss", "test_accuracy", "label_f1", "clean_fitted", "lr"):
        np.testing.assert_allclose(now[column], then[column], atol=2e-4, err_msg=column)


def test_the_first_releases_laptop_is_todays_subset(old, no_training):
    assert set(svlib.load_results(old / "laptop").preset) == {"subset"}
    assert len(calls.laptop_sweep(old / "laptop", "subset")) == 30


def test_todays_laptop_keeps_its_name_and_reuses_no_run_of_the_old(old):
    calls.laptop_sweep(old / "laptop", "laptop")
    epochs = svlib.load_results(old / "laptop").groupby("preset").epoch.max()
    assert epochs.to_dict() == {"laptop": 14, "subset": 30}


def test_a_new_setting_orphans_no_run_until_it_is_used(old, monkeypatch):
    field = [("weight_decay", float, 0.01)]
    Later = make_dataclass("Later", field, bases=(svlib.Settings,), frozen=True)
    monkeypatch.setitem(settings.PRESETS, "smoke", Later(**settings.PRESETS["smoke"].plain()))
    monkeypatch.setattr(identity, "Settings", Later)
    [record, *_] = svlib.results.load_records(old / "store")
    keys = {identity.key_of(record["settings"] | {"weight_decay": x}) for x in (0.01, 0.02)}
    assert len(keys) == 2 and identity.key_of(record["settings"]) in keys
    assert len(unchanged(calls.sweep(old / "store"))) == (12 - len(CHANGED)) * 6
    assert svlib.load_results(old / "store").key.nunique() == 12 + len(CHANGED)


def test_a_sweeps_unfinished_run_resumes(old):
    [folder] = (old / "store/checkpoints").iterdir()
    before = svlib.load_run(folder).history.seconds
    table = calls.long_sweep(old / "store")
    assert table.seconds[:3].tolist() == before.round(5).tolist() and len(table) == 6
    assert not folder.exists()


@pytest.mark.parametrize("name", [name for name in calls.STOPPED if name in CHANGED])
def test_a_checkpoint_of_an_older_version_goes_on_under_todays_method(old, name):
    before = svlib.load_run(folder := old / "stopped" / name).history
    run = calls.train(name, checkpoint=folder)
    pd.testing.assert_frame_equal(run.history[before.columns][:3], before)
    assert run.history.lr[3:].tolist() == calls.train(name).history.lr[3:].tolist()
    assert np.isfinite(run.history.train_loss).all()
    assert svlib.load_run(folder).settings["method_version"] == 1
    assert calls.train(name, checkpoint=folder).rows[-1]["seconds"] == run.rows[-1]["seconds"]


def test_a_checkpoint_of_a_newer_version_is_refused(old, monkeypatch):
    monkeypatch.setattr(METHODS["jocor"], "version", 0)
    with pytest.raises(ValueError, match="method_version was 1, now 0"):
        calls.train("jocor", checkpoint=old / "stopped/jocor")


@pytest.mark.parametrize("name", [name for name in calls.STOPPED if name not in CHANGED])
def test_a_checkpoint_resumes_to_the_end_of_an_unbroken_run(old, name):
    epochs, folder = [], old / "stopped" / name.replace(" ", "-")
    run = calls.train(name, checkpoint=folder, on_epoch=lambda run: epochs.append(run.epoch))
    assert epochs == [4, 5, 6]
    torch.testing.assert_close(run.model.state_dict(), calls.train(name).model.state_dict())


def test_a_checkpoint_still_notices_a_selectors_argument(old):
    with pytest.raises(ValueError, match="'limit': 2.0.*'limit': 3.0"):
        calls.train("own selector", 3.0, checkpoint=old / "stopped/own-selector")


def test_load_run_opens_a_checkpoint_with_no_data():
    run = svlib.load_run(FORMAT_1)
    saved = torch.load(FORMAT_1 / "checkpoint.pt", weights_only=True)["state"]
    assert run.history.epoch.tolist() == [1, 2, 3]
    assert run.model[0].weight.equal(saved["nets"]["0.0.weight"])
    assert run.model(torch.rand(5, 1, 2, 2)).shape == (5, 2)


@pytest.mark.parametrize("model", ["small-cnn", "cnn9", "resnet18", "mlp"])
@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 90, 3), (100, 70, 3), (224, 224, 3)])
def test_the_layers_of_any_built_in_model_are_recovered_from_its_weights(model, shape):
    with torch.device("meta"):
        weights = svlib.build_model(model, shape, 7).state_dict()
        again = svlib.build_model(model, *saved_runs._sizes(model, weights))
        again.load_state_dict(weights)
        assert again(torch.empty(2, shape[2], *shape[:2])).shape == (2, 7)


def test_an_mlp_from_before_standardising_takes_its_rows_as_they_come(fit, blobs):
    nn = torch.nn
    layers = nn.Linear(5, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 3)
    released, net = nn.Sequential(nn.Flatten(), *layers), fit(blobs).model
    net.load_state_dict(released.state_dict())
    assert net(rows := torch.randn(4, 5)).equal(released(rows))


def test_a_sweep_reuses_no_run_on_rows_that_were_not_standardised(blobs, tmp_path, monkeypatch):
    options = {"datasets": blobs, "preset": "smoke", "model": "mlp", "store": tmp_path}
    with monkeypatch.context() as before:
        for module in (engine, sweeps):
            before.setattr(module, "is_standardised", lambda *_: False)
        then = svlib.sweep("standard", **options)
    assert svlib.sweep("standard", **options).train_loss[0] != then.train_loss[0]
