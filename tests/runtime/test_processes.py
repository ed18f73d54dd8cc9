"""Real processes, all on loopback. Run as a script, this file is what torchrun launches."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
import pytest
import torch

import svlib
from svlib.experiments import store

pytestmark = [pytest.mark.full, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
GRID = {"methods": ["small-vote", "jocor"], "seeds": range(3), "preset": "smoke", "device": "cpu"}


def test_a_dask_worker_killed_midway_loses_nothing(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    saved, killed, save = [], [], store.save_record
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        pids = client.run(os.getpid)

        def save_then_kill(folder, record):
            save(folder, record)
            saved.append(record["key"])
            if not killed:
                killed.append(next(name for name, tasks in client.processing().items() if tasks))
                os.kill(pids[killed[0]], signal.SIGKILL)

        monkeypatch.setattr(store, "save_record", save_then_kill)
        with joblib.parallel_config(backend="dask"):
            table = svlib.sweep(**GRID, store=tmp_path)
        assert killed[0] not in client.scheduler_info()["workers"]
    assert table.error.isna().all() and len(table) == 6 * 4
    assert len(saved) == len(set(saved)) == len(os.listdir(tmp_path)) == 6
    assert set(svlib.load_results(tmp_path).key) == set(table.key)


def test_local_workers_give_the_table_that_one_process_gives(monkeypatch):
    class Own(svlib.Method):  # which travels by value, as one from a notebook does
        def loss(self, batch, net):
            return torch.nn.functional.cross_entropy(net(batch.inputs()), batch.labels)

    grid, threads = GRID | {"methods": ["small-vote", "jocor", Own()]}, torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        alone = svlib.sweep(**grid, store=None)
    finally:
        torch.set_num_threads(threads)
    for library in ("OMP", "MKL"):  # the number of threads changes the rounding
        monkeypatch.setenv(f"{library}_NUM_THREADS", "1")
    shared = svlib.sweep(**grid, store=None, n_jobs=2)
    pd.testing.assert_frame_equal(alone.drop(columns="seconds"), shared.drop(columns="seconds"))


class FirstProcessOnly(svlib.Selector):
    def choose(self, losses, indices):
        return torch.arange(len(losses)) % 2 == 0  # the odd places are the second process's


class TwoViews(svlib.Method):
    """Mixup of one view with another, two calls of the network, and a penalty on its weights."""

    def loss(self, batch, net):
        x, y, other = batch.inputs(), batch.labels, torch.randperm(len(batch.labels))
        share = np.random.beta(2, 2)
        logits = net(share * x + (1 - share) * batch.inputs()[other]) + net(x)
        losses = [torch.nn.functional.cross_entropy(logits, labels) for labels in (y, y[other])]
        penalty = sum(weight.square().sum() for weight in net.parameters())
        return share * losses[0] + (1 - share) * losses[1] + 0.01 * penalty


def stop(run):
    raise KeyboardInterrupt


def experiments(folder):
    """The same calls for one process or two. 101 samples leave shares of unequal size."""
    rng = np.random.default_rng(0)
    y = np.arange(101) % 3
    x = 3 * np.eye(3, 5)[y] + rng.normal(size=(101, 5))
    rows = svlib.Data(x, svlib.add_noise(y, "pair", 0.3), x, y, y)
    usual = {"preset": "smoke", "device": "cpu", "mixed_precision": False, "progress": False}
    found = {}
    for selector in (FirstProcessOnly, "small-loss"):  # one step, whose gradients stay in place
        run = svlib.train(rows, selector=selector, model="mlp", epochs=1, **usual)
        found[f"gradients {len(found)}"] = [weight.grad for weight in run.model.parameters()]
    run = svlib.train(rows, TwoViews(), model="mlp", epochs=1, **usual)
    found["own method"] = [weight.grad for weight in run.model.parameters()]
    run = svlib.train(rows, "small-vote", model="mlp", batch_size=31, extra_pass=True, **usual)
    found["votes"] = run.selector.past_ranks, run.selector.threshold, torch.tensor(run.kept)
    found["default"] = svlib.train(rows, model="mlp", batch_size=31, **usual).model.state_dict()
    # With a second process, each pass draws a seed, which would give mixup other partners.
    with patch("torch.randperm", lambda count, device: torch.arange(count).roll(1)):
        for method in ("forward", "elr", "dividemix", "o2u-net"):
            run = svlib.train(rows, method, model="mlp", batch_size=31, **usual)
            found[method] = torch.tensor(run.history.train_loss.tolist())

    # Streamed files, batch norm, two networks and a resumed checkpoint, all at once.
    data = svlib.load_dataset("clothing1m")
    run = svlib.train(data, TwoViews(), batch_size=4, epochs=1, model="small-cnn", **usual)
    found["batch norm"] = run.model.state_dict()
    fast = {"model": "fast-cnn-narrow", "optimizer": "muon", "batch_size": 4, "epochs": 2}
    found["muon"] = svlib.train(data, **fast, **usual).model.state_dict()
    usual |= {"model": "small-cnn", "selector": "small-vote", "batch_size": 4, "epochs": 3}
    with suppress(KeyboardInterrupt):
        svlib.train(data, "co-teaching", checkpoint=folder, on_epoch=stop, **usual)
    runs = [svlib.train(data, "co-teaching", checkpoint=c, **usual) for c in (folder, None)]
    found["resumed"], found["unbroken"] = ([*run.engine.modules.parameters()] for run in runs)
    if os.environ.get("RANK") == "0":  # the usual way to report: it must not wait for the others
        assert runs[0].predict(data.x_test).shape == (3, 14)
    return found


def test_two_processes_under_torchrun_agree_with_each_other_and_with_one(tmp_path, clothing1m):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    subprocess.run(
        [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--master-addr=127.0.0.1",
            "--local-addr=127.0.0.1",
            f"--master-port={port}",
            __file__,
            tmp_path,
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        check=True,
        timeout=300,
    )
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first["resumed"], first["unbroken"], rtol=0, atol=0)
    alone = experiments(tmp_path / "alone")
    for name in ("gradients 0", "gradients 1", "own method", "votes"):
        torch.testing.assert_close(first[name], alone[name])
    for method in ("forward", "elr", "dividemix", "o2u-net"):
        torch.testing.assert_close(first[method], alone[method], rtol=0, atol=1e-3)
    assert all(gradient.any() for gradient in first["gradients 0"])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.save(experiments(folder / "shared"), folder / f"{os.environ['RANK']}.pt")
    torch.distributed.destroy_process_group()
