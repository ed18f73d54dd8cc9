"""The calls that wrote this folder's files, under release 0.1.0 (commit 495591e).

Never regenerate the files with a later release: they stand for what users have stored.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

import svlib

NAMES = "standard small-loss hvs-g hvs small-vote co-teaching co-teaching+ jocor o2u-net oracle"
METHODS = [*NAMES.split(), "small-vote+", ("jocor", "small-vote")]
SMALL = {"batch_size": 16, "epochs": 6, "mixed_precision": False, "device": "cpu"}
STOPPED = ["o2u-net", "jocor", "small-vote+", "own selector"]


def hand_out(folder):
    y = np.arange(64) % 2
    x = (np.arange(256).reshape(64, 2, 2) * 37 % 150 + 100 * np.eye(2)[y, None]).astype(np.uint8)
    np.savez(Path(folder, "tiny.npz"), x_train=x[:48], y_train=y[:48], x_test=x[48:], y_test=y[48:])


def sweep(store):
    options = SMALL | {"model": "mlp", "jocor_lambda": 0.7, "o2u_batch_size": 8}
    return svlib.sweep(METHODS, ("pair", 0.25), "tiny", 1, "smoke", store=store, **options)


def long_sweep(store):
    options = SMALL | {"model": "small-cnn", "shift": 0}
    return svlib.sweep("small-loss", ("pair", 0.25), "tiny", 1, "gpu", store=store, **options)


class Below(svlib.Selector):
    def __init__(self, num_samples, limit):
        super().__init__(num_samples)
        self.limit = limit

    def choose(self, losses, indices):
        return losses < self.limit


def linear():
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4, 2))


def train(name, limit=2.0, **options):
    how = {"selector": Below(48, limit)} if name == "own selector" else {"method": name}
    data = svlib.load_dataset("tiny", "pair", 0.25)
    return svlib.train(data, preset="smoke", model=linear, shift=0, **how | SMALL | options)


def stop(run):
    if run.epoch == 3:
        raise KeyboardInterrupt


if __name__ == "__main__":
    import svlib.sweeps

    here = Path(__file__).parent
    hand_out(os.environ.setdefault("SVLIB_DATA", tempfile.mkdtemp()))
    shutil.rmtree(here / "store", ignore_errors=True)
    sweep(here / "store")
    for name in STOPPED:
        with suppress(KeyboardInterrupt):
            train(name, checkpoint=here / "stopped" / name.replace(" ", "-"), on_epoch=stop)
    svlib.sweeps.train = lambda *args, **kwargs: svlib.train(*args, **kwargs, on_epoch=stop)
    with suppress(KeyboardInterrupt):
        long_sweep(here / "store")
