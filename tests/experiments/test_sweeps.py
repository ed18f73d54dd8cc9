import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import svlib
from svlib import results
from svlib.experiments import store, sweeps
from svlib.methods import registry
from svlib.runtime import checkpoints, disk, saved_runs

FORMAT_1 = Path(__file__).parents[1] / "format1"
SMALL = {"preset": "smoke", "model": "mlp", "train_size": 32, "test_size": 16}


@pytest.fixture
def trained(monkeypatch):
    """The method of each run that a sweep really trains."""
    calls = []

    def train(data, method, *args, **kwargs):
        calls.append(method)
        return svlib.train(data, method, *args, **kwargs)

    monkeypatch.setattr(sweeps, "train", train)
    return calls


@pytest.fixture
def sweep(tmp_path):
    return lambda *args, **kwargs: svlib.sweep(*args, **SMALL | {"store": tmp_path} | kwargs)


def test_a_sweep_is_a_tidy_table_of_what_train_gives(sweep, tmp_path):
    table = sweep(["hvs", ("jocor", "small-vote")], [("pair", 0.4), "none"], seeds=np.arange(2))
    assert len(table) == 8 * 4 and len(list(tmp_path.iterdir())) == 8
    assert set(table.changes) == {"model=mlp, train_size=32, test_size=16"}
    rows = table.query("selector == 'small-vote' and noise == 'pair' and seed == 1")
    data = svlib.load_dataset("mnist5k", "pair", 0.4, seed=1)
    direct = svlib.train(data, "jocor", selector="small-vote", seed=1, **SMALL).history
    np.testing.assert_allclose(rows.train_loss, direct.train_loss, atol=1e-5)
    stored = svlib.load_results(tmp_path)[table.columns]
    ordered = (t.sort_values(["key", "epoch"], ignore_index=True) for t in (table, stored))
    pd.testing.assert_frame_equal(*ordered)


def test_finished_runs_are_skipped(sweep, trained):
    first = sweep("hvs")
    again = sweep(["hvs", "standard", "standard"])
    assert trained == ["hvs", "standard"] and len(again) == 8
    pd.testing.assert_frame_equal(again[:4], first)


def test_other_settings_data_or_versions_are_never_reused(sweep, trained, data_folder, monkeypatch):
    def hand_out(x):
        np.savez(data_folder / "mine.npz", x_train=x, y_train=[0, 1] * 4, x_test=x, y_test=[0] * 8)

    hand_out(np.eye(8))
    sweep("hvs", datasets="mine")
    sweep("hvs", datasets="mine", lr=0.01)
    hand_out(2 * np.eye(8))
    sweep("hvs", datasets="mine")
    monkeypatch.setattr(registry.METHODS["hvs"], "version", 99)
    sweep("hvs", datasets="mine")
    assert len(trained) == 4


def test_one_run_under_two_names_is_trained_once_and_listed_twice(sweep, trained):
    summary = svlib.summarize(sweep("hvs", [("pair", 0), ("symmetric", 0)]))
    assert summary.noise.tolist() == ["pair", "symmetric"] and trained == ["hvs"]


def test_one_failing_run_loses_no_others(sweep, tmp_path):
    with pytest.warns(UserWarning, match="O2U-Net's epochs"):
        table = sweep(["standard", "o2u-net", "small-loss"], epochs=1)
    assert svlib.summarize(table).error.notna().tolist() == [False, True, False]
    assert set(svlib.load_results(tmp_path).method) == {"standard", "small-loss"}


def test_an_interrupted_sweep_resumes_even_within_a_long_run(sweep, tmp_path, monkeypatch):
    epochs = []

    def stop_once(run):
        epochs.append(run.epoch)
        if len(epochs) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(sweeps, "train", lambda *a, **k: svlib.train(*a, **k, on_epoch=stop_once))
    with pytest.raises(KeyboardInterrupt):
        sweep("standard", seeds=[0, 1], preset="gpu", epochs=3)
    assert len(sweep("standard", seeds=[0, 1], preset="gpu", epochs=3)) == 6
    assert epochs == [1, 2, 3, 1, 2, 3] and not list(tmp_path.rglob("*.pt"))


def test_two_sweeps_may_share_a_store(sweep, tmp_path, monkeypatch):
    def train_while_another_sweep_finishes(*args, **kwargs):
        monkeypatch.undo()
        sweep(["hvs", "standard"])
        return svlib.train(*args, **kwargs)

    monkeypatch.setattr(sweeps, "train", train_while_another_sweep_finishes)
    assert sweep("hvs").error.isna().all()
    assert len(svlib.load_results(tmp_path)) == 2 * 4


def test_another_sweep_may_clear_a_checkpoint_away_as_it_is_read(sweep, tmp_path, monkeypatch):
    def train_and_leave_it(*args, **kwargs):
        svlib.train(*args, **kwargs)
        raise KeyboardInterrupt

    def read_too_late(path):
        path.unlink()
        return saved_runs.read_checkpoint(path)

    for reader in (store, checkpoints):
        with monkeypatch.context() as first, pytest.raises(KeyboardInterrupt):
            first.setattr(sweeps, "train", train_and_leave_it)
            sweep("standard", preset="gpu", epochs=1, store=tmp_path / reader.__name__)
        with monkeypatch.context() as second:
            second.setattr(reader, "read_checkpoint", read_too_late)
            table = sweep("standard", preset="gpu", epochs=1, store=tmp_path / reader.__name__)
        assert table.error.isna().all()


@pytest.mark.parametrize("inside", ["", "mine", "../results"])
def test_the_shipped_results_are_protected(sweep, inside):
    with pytest.raises(ValueError, match="ship with svlib"):
        sweep("hvs", store=results.SHIPPED / inside)


@pytest.mark.parametrize("noises", [("pair", 0.5), ["pair", np.float32(0.5)], [["pair", 0.5]]])
def test_one_noise_needs_no_list(noises):
    (job,) = sweeps.grid("hvs", noises, "mnist5k", np.int64(3), "smoke")
    assert (job.noise, job.noise_rate, job.seed) == ("pair", 0.5, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"methods": ["hvs", "jocr"]}, "Did you mean 'jocor'"),
        ({"noises": [("pair", 0.4), ("pair", 40)]}, "40% is 0.4"),
        ({"noises": "pair"}, "with its rate"),
        ({"noises": [("pair", 0.2, 0.4)]}, r"\(kind, rate\)"),
        ({"noises": [np.eye(2)]}, "A matrix needs train"),
        ({"datasets": ["mnist5k", "cifar"]}, "Unknown dataset"),
        ({"seeds": [0, 0.5]}, "seed"),
        ({"device": "gpu"}, "Unknown device"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
    ],
)
def test_a_slip_stops_the_sweep_before_any_run(sweep, trained, options, words):
    with pytest.raises(ValueError, match=words):
        sweep(**{"methods": "hvs"} | options)
    assert not trained


def test_a_format_1_result_still_opens_and_is_still_reused(sweep, trained, tmp_path):
    """The file is this same sweep's. Never regenerate it: users' stores are keyed as it is."""
    (path,) = FORMAT_1.glob("*.json")
    shutil.copy(path, tmp_path)
    accuracy = json.loads(path.read_text())["history"]["test_accuracy"]
    assert svlib.load_results(FORMAT_1).test_accuracy.tolist() == accuracy
    table = sweep("small-vote", ("pair", 0.4), tolerance=0.001)  # that release's default
    assert table.test_accuracy.tolist() == accuracy and not trained
    sweep("small-vote", ("pair", 0.4))  # which fits ACES otherwise
    assert trained == ["small-vote"]


@pytest.mark.parametrize(("text", "words"), [("{", "damaged"), ('{"format": 99}', "newer svlib")])
def test_an_unreadable_result_is_named(tmp_path, text, words):
    (tmp_path / "a_0123456789abcdef.json").write_text(text)
    with pytest.raises(ValueError, match=f"a_0123456789abcdef.json.*{words}"):
        svlib.load_results(tmp_path)


def test_summaries_by_hand():
    table = pd.DataFrame({
        "key": list("bbbaaa"), "method": list("xxxyyy"), "epoch": [1, 2, 3] * 2, "seconds": 2.0,
        "val_accuracy": [0.1, 0.9, 0.5, 0.8, 0.8, 0.2],
        "test_accuracy": [0.7, 0.6, 0.4, 0.3, 0.5, 0.1],
    }, index=[0, 1, 2] * 2)  # fmt: skip
    summary = svlib.summarize(table, last=2)
    assert summary.test_accuracy.tolist() == pytest.approx([0.5, 0.3])
    assert summary.seconds.tolist() == [6, 6]
    both = svlib.best_and_last(table)[["method", "best", "last"]]
    assert both.to_numpy().tolist() == [["x", 0.6, 0.4], ["y", 0.3, 0.1]]
    with pytest.raises(ValueError, match="validation set"):
        svlib.best_and_last(table.drop(columns="val_accuracy"))


def test_own_data_is_used_as_given_unless_noise_is_asked_for(sweep, blobs, trained):
    blobs.name = "site/2: rows"
    table = sweep("hvs", datasets=blobs, seeds=[0, 1])
    direct = svlib.train(blobs, "hvs", seed=1, **SMALL).history
    np.testing.assert_allclose(table.query("seed == 1").train_loss, direct.train_loss, atol=1e-5)
    assert set(table.dataset + ", " + table.noise) == {"site/2: rows, as given"}
    assert sweep("hvs", datasets=replace(blobs), seeds=[0, 1]).equals(table) and len(trained) == 2
    assert sweep("hvs", ("pair", 0), blobs).label_precision.eq(1).all()
    assert sweep("hvs", datasets=replace(blobs, class_names="abcd")).key[0] not in set(table.key)


def test_slips_with_own_data_are_named(sweep, blobs, trained):
    with pytest.raises(ValueError, match="own Data goes in datasets="):
        sweep("hvs", blobs)
    with pytest.raises(ValueError, match="Two datasets are named 'own data'"):
        sweep("hvs", datasets=[blobs, replace(blobs)])
    with pytest.raises(ValueError, match="no true labels"):
        sweep("standard", ("pair", 0.4), replace(blobs, y_true=None))
    assert not trained


def test_an_option_counts_only_for_the_method_that_owns_it(sweep, trained):
    sweep(["hvs", "jocor"])
    table = sweep(["hvs", "jocor"], jocor_lambda=0.1, tolerance=0.5)
    assert trained == ["hvs", "jocor", "jocor"]
    assert set(table.method[table.changes.str.contains("jocor_lambda=0.1")]) == {"jocor"}


def test_a_store_that_cannot_be_written_fails_before_the_run(sweep, trained, monkeypatch):
    def full_disk(**options):
        raise OSError(28, "No space left on device")

    sweep("hvs")
    monkeypatch.setattr(disk, "TemporaryFile", full_disk)
    assert len(sweep("hvs")) == 4  # which only reads
    with pytest.raises(OSError, match="Cannot write to .*No space left"):
        sweep(["hvs", "standard"])
    assert trained == ["hvs"]


def test_a_summary_has_its_accuracy_column_even_if_every_run_failed(sweep):
    with pytest.warns(UserWarning):
        assert svlib.summarize(sweep("o2u-net", epochs=1)).test_accuracy.isna().all()
