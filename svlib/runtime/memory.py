"""glibc hands big blocks back to Linux, and cnn9 loses a fifth of a step getting them again."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h


@contextmanager
def reusing_memory(device: torch.device) -> Iterator[None]:
    """glibc's settings can't be read back, so we leave them alone if the user has made any."""
    tuned = any(name.startswith("MALLOC_") and name != "MALLOC_ARENA_MAX" for name in os.environ)
    tuned |= "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "")
    if not _GLIBC or tuned or device.type != "cpu":
        yield
        return
    _GLIBC.mallopt(_MMAP_MAX, 0)
    _GLIBC.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:  # the values that glibc's own tuning settles on
        _GLIBC.mallopt(_MMAP_MAX, 65536)
        _GLIBC.mallopt(_TRIM_THRESHOLD, 2**26)
        _GLIBC.mallopt(_MMAP_THRESHOLD, 2**25)


@contextmanager
def giving_memory_back() -> Iterator[None]:
    try:
        yield
    finally:
        if _GLIBC:
            _GLIBC.malloc_trim(0)
