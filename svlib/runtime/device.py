"""Where a run happens: the device, its precision, and its random numbers."""

import os
import platform
import random
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import RLock

import numpy as np
import torch

from svlib.runtime.checks import check_name

_GENERATOR = RLock()  # torch has one a process, so runs in a Dask worker's threads must take turns


def requested_device(name: str | torch.device | None) -> str:
    return str(name or os.environ.get("SVLIB_DEVICE") or "auto").strip().lower()


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or $SVLIB_DEVICE, or the best one. Under torchrun, this process's GPU."""
    found = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    present = [kind for kind in found if found[kind]]
    request = requested_device(name)
    check_name(
        "device (or $SVLIB_DEVICE) on this machine", request.partition(":")[0], [*present, "auto"]
    )
    name = present[0] if request == "auto" else request
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
    if device.type == "cuda" and not _has_kernels(device):
        problem = (
            f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name(device)}. "
            "To use it, install a build for an older CUDA from pytorch.org."
        )
        if request != "auto":
            raise ValueError(problem)
        warnings.warn(f"{problem} Training on the CPU.", stacklevel=2)
        return torch.device("cpu")
    return device


def _has_kernels(device: torch.device) -> bool:
    """A binary (sm_75) runs within its major version, and PTX (compute_75) on any later card."""
    major, minor = torch.cuda.get_device_capability(device)
    for kind, _, number in (arch.partition("_") for arch in torch.cuda.get_arch_list()):
        if kind not in ("sm", "compute"):
            return True  # AMD's cards are named otherwise
        built = divmod(int(number.rstrip("af")), 10)
        if built <= (major, minor) and (kind == "compute" or built[0] == major):
            return True
    return False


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


def memory_format(model: object, device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but it breaks a user's .view(), and batch norm on Apple's MPS."""
    safe = isinstance(model, str) and device.type != "mps"
    return torch.channels_last if safe else torch.contiguous_format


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
    number = int(np.random.SeedSequence([seed, epoch, 0]).generate_state(1)[0])
    with _GENERATOR, forked_generator(device, number), ExitStack() as undo:
        # A user's method may draw from these, as mixup does with np.random.beta.
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(random.setstate, random.getstate())
        np.random.seed(number)
        random.seed(number)
        yield


@contextmanager
def forked_generator(device: torch.device, seed: int) -> Iterator[None]:
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed every GPU
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(seed)
        yield


@contextmanager
def repeatable_cudnn(mixed_precision: bool) -> Iterator[None]:
    """Not `cudnn.flags`, which resets every flag that it isn't given."""
    cudnn = torch.backends.cudnn
    changes: list[tuple[object, str, object]] = [
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
    ]
    if not mixed_precision:  # or an A100 would round "float32" to TF32
        conv = getattr(cudnn, "conv", None)  # from torch 2.9
        changes.append((conv, "fp32_precision", "ieee") if conv else (cudnn, "allow_tf32", False))
    with ExitStack() as undo:
        for owner, name, value in changes:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
