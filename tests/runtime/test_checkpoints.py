import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import svlib
from svlib.methods import registry
from svlib.runtime import checkpoints

FORMAT_1 = Path(__file__).parents[1] / "format1"


def stop(run):
    raise KeyboardInterrupt


def assert_same_end(run, unbroken):
    histories = (r.history.drop(columns="seconds") for r in (run, unbroken))
    pd.testing.assert_frame_equal(*histories, check_exact=True)
    weights = (r.engine.modules.state_dict() for r in (run, unbroken))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert (run.kept == unbroken.kept).all()


class Streaks(svlib.Selector):
    """An own selector with a memory."""

    def __init__(self, *args):
        super().__init__(*args)
        self.streaks = torch.zeros(self.num_samples)

    def choose(self, losses, indices):
        self.streaks[indices] += losses > losses.median()
        return self.streaks[indices] < 2


def with_dropout():
    return nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(192, 3))


CASES = [{"method": name} for name in registry.METHODS] + [
    {"method": "co-teaching+", "selector": "small-vote", "extra_pass": True},
    {"method": "co-teaching", "selector": Streaks, "model": with_dropout, "optimizer": "sgd"},
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["method"])
def test_a_run_stopped_after_every_epoch_ends_as_an_unbroken_one(fit, squares, tmp_path, case):
    unbroken = fit(squares, **case, epochs=6)
    for _ in range(unbroken.epochs):
        with pytest.raises(KeyboardInterrupt):
            fit(squares, **case, epochs=6, checkpoint=tmp_path, on_epoch=stop)
    finished = fit(squares, **case, epochs=6, checkpoint=tmp_path, on_epoch=stop)  # trains no more
    assert_same_end(finished, unbroken)


def test_a_kill_while_writing_keeps_the_last_checkpoint(fit, blobs, tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        fit(blobs, checkpoint=tmp_path, on_epoch=lambda run: monkeypatch.setattr(os, "fsync", stop))
    monkeypatch.undo()
    assert os.listdir(tmp_path) == ["checkpoint.pt"]
    (abandoned := tmp_path / "checkpoint.pt.0.partial").touch()
    os.utime(abandoned, (0, 0))
    (in_use := tmp_path / "checkpoint.pt.1.partial").touch()  # as by another process, just now
    epochs = []
    run = fit(blobs, checkpoint=tmp_path, on_epoch=lambda run: epochs.append(run.epoch))
    assert epochs == [2, 3, 4] and in_use.exists() and not abandoned.exists()
    assert_same_end(run, fit(blobs))


def test_another_runs_checkpoint_is_refused_and_left_intact(fit, blobs, tmp_path):
    fit(blobs, checkpoint=tmp_path)
    saved = (tmp_path / "checkpoint.pt").read_bytes()
    for data, options, words in [
        (blobs, {"lr": 0.01}, "lr was 0.002, now 0.01"),
        (blobs, {"seed": 1}, "seed was 0, now 1"),
        (blobs, {"method": "hvs"}, "method was 'small-vote', now 'hvs'"),
        (replace(blobs, y_train=blobs.y_true), {}, "data y_train was"),
        (replace(blobs, x_train=blobs.x_train + 1), {}, "data x_train was"),
    ]:
        with pytest.raises(ValueError, match=words):
            fit(data, checkpoint=tmp_path, **options)
    assert (tmp_path / "checkpoint.pt").read_bytes() == saved


def test_another_factorys_checkpoint_is_refused(fit, blobs, tmp_path):
    fit(blobs, checkpoint=tmp_path, model=lambda: nn.Sequential(nn.Linear(5, 3), nn.ReLU()))
    with pytest.raises(ValueError, match="model was .*ReLU.*now .*Tanh"):
        fit(blobs, checkpoint=tmp_path, model=lambda: nn.Sequential(nn.Linear(5, 3), nn.Tanh()))


def test_state_that_could_not_be_loaded_is_refused_before_training(fit, blobs, tmp_path):
    class Counts(svlib.Selector):
        def choose(self, losses, indices):
            pytest.fail("training began")

    selector = Counts(100)
    selector.counts = np.zeros(100)
    with pytest.raises(TypeError, match="only tensors and plain values.*numpy"):
        fit(blobs, None, selector=selector, checkpoint=tmp_path)


def test_loading_runs_no_pickled_code(fit, blobs, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"format": 1, "state": Maker()}, tmp_path / "checkpoint.pt")
    with pytest.raises(ValueError, match="not an svlib checkpoint"):
        fit(blobs, checkpoint=tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "damaged"),
        (b"some notes", "damaged"),
        ({"weights": 1}, "not written by svlib"),
        ({"format": 99}, "newer svlib"),
    ],
)
def test_a_foreign_file_is_refused_and_left_intact(fit, blobs, tmp_path, content, words):
    path = tmp_path / "checkpoint.pt"
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match=words):
        fit(blobs, checkpoint=tmp_path)
    assert path.read_bytes() == saved


def test_a_format_1_checkpoint_still_resumes(fit, tmp_path):
    """The file is this same call's, stopped after epoch 3. Never regenerate it."""
    shutil.copy(FORMAT_1 / "checkpoint.pt", tmp_path)
    data = svlib.Data(np.arange(128, dtype=np.uint8).reshape(32, 2, 2), np.arange(32) % 2)
    epochs = []
    run = fit(data, checkpoint=tmp_path, on_epoch=lambda run: epochs.append(run.epoch))
    saved = torch.load(FORMAT_1 / "checkpoint.pt", weights_only=True)["state"]
    assert epochs == [4] and run.rows[2] == saved["rows"][2]
    assert run.selector.tolerance == 0.001  # it ends as it began
    assert run.selector.past_ranks[0].equal(saved["method"]["selectors"][0]["past_ranks"][1])


@pytest.mark.full
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_process_resumes_exactly(tmp_path):
    code = f"""if True:
        import sys, svlib, torch
        torch.set_num_threads({torch.get_num_threads()})
        data = svlib.load_dataset("mnist5k", "pair", 0.4)
        svlib.train(data, "small-vote", "smoke", epochs=30, checkpoint=sys.argv[1], device="cpu")
    """
    path, done = tmp_path / "checkpoint.pt", 0
    for delay in (0.02, 0.15):
        before = done
        with subprocess.Popen([sys.executable, "-c", code, tmp_path]) as process:
            while done < before + 3 and process.poll() is None:
                time.sleep(0.02)
                with suppress(FileNotFoundError):  # a reader never meets half a file
                    done = len(torch.load(path, weights_only=True)["state"]["rows"])
            time.sleep(delay)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert len(torch.load(path, weights_only=True)["state"]["rows"]) < 30
    call = svlib.load_dataset("mnist5k", "pair", 0.4), "small-vote", "smoke"
    resumed = svlib.train(*call, epochs=30, checkpoint=tmp_path, device="cpu")
    assert_same_end(resumed, svlib.train(*call, epochs=30, device="cpu"))


def test_a_few_damaged_bytes_are_noticed(fit, blobs, tmp_path):
    fit(blobs, checkpoint=tmp_path)
    content = bytearray((path := tmp_path / "checkpoint.pt").read_bytes())
    content[len(content) // 5] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="checkpoint.pt is damaged"):
        fit(blobs, checkpoint=tmp_path)


def test_a_selectors_changed_list_is_noticed(fit, blobs, tmp_path):
    first, second = Streaks(100), Streaks(100)
    first.shares, second.shares = [0.9], [0.3]
    fit(blobs, None, selector=first, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="own code was"):
        fit(blobs, None, selector=second, checkpoint=tmp_path)


def test_other_starting_weights_are_noticed_and_the_run_is_not_lost(fit, blobs, tmp_path):
    first, second = nn.Linear(5, 3), nn.Linear(5, 3)
    with pytest.raises(KeyboardInterrupt):
        fit(blobs, model=first, checkpoint=tmp_path, on_epoch=stop)
    with pytest.raises(ValueError, match="starting weights was.*load_run"):
        fit(blobs, model=second, checkpoint=tmp_path)
    resumed = fit(blobs, model=svlib.load_run(tmp_path, second).model, checkpoint=tmp_path)
    assert_same_end(resumed, fit(blobs, model=first))


@pytest.mark.parametrize("model", [None, with_dropout])
def test_load_run_gives_the_history_and_the_model(fit, squares, tmp_path, model):
    options = {"model": model} if model else {}
    run = fit(squares, "jocor", checkpoint=tmp_path, mixed_precision=False, **options)
    saved = svlib.load_run(tmp_path, model)
    pd.testing.assert_frame_equal(saved.history, run.history)
    images = torch.tensor(squares.x_test).permute(0, 3, 1, 2) / 255
    torch.testing.assert_close(saved.model(images), run.predict(squares.x_test))


def test_load_run_says_what_it_lacks(fit, squares, tmp_path):
    with pytest.raises(FileNotFoundError, match="no checkpoint.pt in"):
        svlib.load_run(tmp_path)
    fit(squares, model=with_dropout, checkpoint=tmp_path)
    assert len((saved := svlib.load_run(tmp_path)).history) == 4
    with pytest.raises(ValueError, match=r"load_run\(folder, model=...\)"):
        saved.model.eval()


@pytest.mark.parametrize(("folder", "saves"), [("/content/drive/MyDrive/a", 2), ("/content/a", 4)])
def test_colabs_drive_is_not_filled_with_replaced_files(fit, blobs, monkeypatch, folder, saves):
    written = []
    monkeypatch.setattr(checkpoints, "make_writable", lambda folder: None)
    monkeypatch.setattr(checkpoints, "write_atomically", lambda _, content: written.append(content))
    fit(blobs, checkpoint=folder)
    assert len(written) == saves and len(torch.load(BytesIO(written[-1]))["state"]["rows"]) == 4
