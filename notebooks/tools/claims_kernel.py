"""Readies a kernel for claims.py: sets the precision, and trains only once what notebooks share."""

import sys
from collections.abc import Callable
from functools import wraps
from inspect import unwrap
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import torch
import torch.nn.functional as F
from torch import Tensor

import svlib
from svlib import trainer
from svlib.experiments import sweeps
from svlib.methods.registry import make_plan
from svlib.runtime import device, identity


def ready(precision: str, runs: Path) -> None:
    def train(data: svlib.Data, *args: Any, **options: Any) -> trainer.Run:
        asked = dict(zip(["method", "preset", "seed"], args, strict=False)) | options
        if "on_epoch" not in asked:  # which has to see every epoch
            asked["checkpoint"] = runs / precision / key(data, **asked)
        return trainer.train(data, **asked)

    device.fast_dtype = lambda device: getattr(torch, precision)
    if not torch.cpu._is_avx512_bf16_supported():
        F.conv2d, F.linear = emulated(unwrap(F.conv2d)), emulated(unwrap(F.linear))
    svlib.train = sweeps.train = train
    plt.close("all")


def emulated(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """bf16 hardware rounds what goes in and comes out, and adds up in fp32. So does this.

    PyTorch's own emulation takes ten times as long.
    """

    @wraps(product)
    def rounded(*args: Any, **options: Any) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return product(*args, **options)
        with torch.autocast("cpu", enabled=False):
            inputs = [x.bfloat16().float() if isinstance(x, Tensor) else x for x in args]
            return product(*inputs, **options).bfloat16()

    return rounded


def key(data: svlib.Data, method: Any = None, preset: str = "quick", **options: Any) -> str:
    seed, selector = options.pop("seed", 0), options.pop("selector", None)
    changes = {k: v for k, v in options.items() if k not in ("checkpoint", "device", "progress")}
    plan = make_plan(method, selector, preset, data.name, changes)
    return identity.key_of(identity.identify(data, plan, seed))


if __name__ == "__main__":
    ready(sys.argv[1], Path(sys.argv[2]))
