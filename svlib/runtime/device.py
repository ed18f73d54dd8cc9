"""Where a run happens: the device, its precision, and the processes that share a batch."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from svlib.runtime.checks import check_name

_GENERATOR = RLock()  # torch has one a process, so runs in a Dask worker's threads must take turns


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """The named device, or the best one present. Under torchrun, this process's own GPU."""
    found = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    present = [kind for kind in found if found[kind]]
    name = present[0] if name == "auto" else str(name)
    check_name("device on this machine", name.split(":")[0], [*present, "auto"])
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)


def fast_dtype(device: torch.device) -> torch.dtype:
    """The narrowest float that the hardware computes natively. Emulation is slower than fp32."""
    if device.type == "cuda":  # a T4 (7.5) claims bf16, but only emulates it
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def autocast(device: torch.device, enabled: bool = True) -> torch.autocast:
    dtype = fast_dtype(device)
    if dtype == torch.float32 or not enabled:
        return torch.autocast("cpu", enabled=False)
    return torch.autocast(device.type, dtype)


def describe(device: torch.device, mixed_precision: bool = True) -> str:
    """The hardware, in words, to stand beside a result."""
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif (cpuinfo := Path("/proc/cpuinfo")).exists() and "model name" in cpuinfo.read_text():
        model = cpuinfo.read_text().partition("model name")[2].partition(":")[2].splitlines()[0]
        name = f"{model.strip()}, {torch.get_num_threads()} thread(s)"
    else:
        name = f"{platform.machine()} {device.type}"
    dtype = fast_dtype(device) if mixed_precision else torch.float32
    return f"{name}, {str(dtype).removeprefix('torch.')}, torch {torch.__version__}"


@contextmanager
def seeded(device: torch.device, seed: int, epoch: int) -> Iterator[None]:
    """Seed each epoch afresh, so that resuming needs no random state. The user's is restored."""
    devices = [] if device.type == "cpu" else [device]
    with (
        _GENERATOR,
        torch.random.fork_rng(devices, device_type=device.type),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        seeds = np.random.SeedSequence([seed, epoch, place()[0]])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        yield


@contextmanager
def reusing_memory(device: torch.device) -> Iterator[None]:
    """glibc hands big blocks back to Linux, and cnn9 loses a fifth of a step getting them again."""
    glibc = device.type == "cpu" and platform.libc_ver()[0] == "glibc"
    mallopt: Any = ctypes.CDLL(None).mallopt if glibc else lambda option, value: None
    trim_threshold, mmap_threshold, mmap_max = -1, -3, -4
    mallopt(mmap_max, 0), mallopt(trim_threshold, -1)
    try:
        yield
    finally:  # the values that glibc's own tuning settles on
        mallopt(mmap_max, 65536), mallopt(trim_threshold, 2**26), mallopt(mmap_threshold, 2**25)


def join_processes(device: torch.device) -> None:
    """Under torchrun, meet the other processes. Otherwise do nothing."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if dist.is_available() and dist.is_torchelastic_launched() and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")


def place() -> tuple[int, int]:
    """This process's number, and how many there are."""
    shared = dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if shared else (0, 1)


def my_share(batch: Tensor) -> Tensor:
    rank, processes = place()
    return batch[rank::processes]


def gather(logits: Tensor, batch_size: int) -> Tensor:
    """The whole batch's logits, from each process's share; gradients reach only our own.

    Every process then sees the same losses, and so holds the same ranks and threshold.
    """
    if place()[1] == 1:
        return logits
    whole = logits.new_zeros(batch_size, logits.shape[1])
    my_share(whole).copy_(logits.detach())
    dist.all_reduce(whole)
    my_share(whole).copy_(logits)
    return whole
