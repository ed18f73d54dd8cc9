"""Precision, and what a step may ask of its device."""

from contextlib import contextmanager

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import svlib
from svlib import device, registry, trainer

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class NoCopies(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        assert func.__name__ not in ("cpu", "numpy", "tolist", "__array__"), f"read back: {func}"
        return func(*args, **kwargs or {})


class NoWaits(TorchDispatchMode):
    """Refuses what makes a GPU report a value, or the size of a result."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        waits = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "bincount", "_unique2")
        masks = name in ("index", "index_put_") and torch.bool in [
            index.dtype for index in args[1] if index is not None
        ]
        assert name not in waits and not masks, f"read back: {func}"
        return func(*args, **kwargs or {})


def watch_steps(monkeypatch, guard):
    step, watched = trainer.Run._step, []

    def guarded(run, *batch):
        watched.append(run.epoch)
        with guard(run):
            return step(run, *batch)

    monkeypatch.setattr(trainer.Run, "_step", guarded)
    return watched


@contextmanager
def no_reads(run):
    with NoCopies(), NoWaits():
        yield


@pytest.mark.parametrize("method", registry.METHODS)
def test_a_step_reads_nothing_back(fit, squares, monkeypatch, method):
    watched = watch_steps(monkeypatch, no_reads)
    fit(squares, method, batch_size=65, o2u_batch_size=65)
    assert watched == [0, 1, 2, 3]


@pytest.mark.parametrize("read", [lambda x: x[x > 1], lambda x: bool(x[0]), torch.Tensor.tolist])
def test_the_watch_notices_a_read(fit, squares, monkeypatch, read):
    class Nosy(svlib.Selector):
        def choose(self, losses, indices):
            read(losses)

    watch_steps(monkeypatch, no_reads)
    with pytest.raises(AssertionError, match="read back"):
        fit(squares, None, selector=Nosy)


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [((6, 1), torch.float32), ((7, 5), torch.float16), ((8, 0), torch.bfloat16)],
    ids=["GTX 1080", "T4", "A100"],
)
def test_a_gpu_gets_the_precision_that_it_really_has(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert device.fast_dtype(torch.device("cuda")) == dtype


@pytest.mark.parametrize(
    ("has_bf16", "mixed", "dtype"),
    [(False, True, torch.float32), (True, True, torch.bfloat16), (True, False, torch.float32)],
)
def test_a_cpu_uses_bf16_only_if_it_has_it(fit, blobs, monkeypatch, has_bf16, mixed, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    seen, net = set(), torch.nn.Linear(5, 3)
    net.register_forward_hook(lambda net, x, logits: seen.add(logits.dtype))
    run = fit(blobs, model=net, mixed_precision=mixed)
    assert seen == {dtype} and run.predict(blobs.x_test).dtype == torch.float32
    assert str(dtype).removeprefix("torch.") in device.describe(run.device, mixed)


def test_fp16_as_on_a_t4_scales_the_loss(fit, blobs, monkeypatch, tmp_path):
    monkeypatch.setattr(device, "fast_dtype", lambda device: torch.float16)
    run = fit(blobs, checkpoint=tmp_path)
    assert run.scaler.get_scale() > 1 and run.history.test_accuracy.iloc[-1] > 0.85
    assert fit(blobs, checkpoint=tmp_path).scaler.state_dict() == run.scaler.state_dict()


def test_the_best_device_is_picked(monkeypatch):
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device.pick_device().type == "mps"
    with pytest.raises(ValueError, match="'cuda'.*Choose from: mps, cpu"):
        device.pick_device("cuda:0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert device.pick_device() == torch.device("cuda:3")


@needs_cuda
@pytest.mark.parametrize("method", registry.METHODS)
def test_cuda_repeats_a_seed_and_never_waits(fit, squares, monkeypatch, method):
    @contextmanager
    def no_sync(run):
        # The first epoch moves the selector's state to the GPU.
        torch.cuda.set_sync_debug_mode("error" if run.epoch else "default")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    watch_steps(monkeypatch, no_sync)
    first, again = (fit(squares, method, device="cuda").history for _ in range(2))
    assert first.train_loss.tolist() == pytest.approx(again.train_loss.tolist())


@needs_cuda
@pytest.mark.parametrize("method", registry.METHODS)
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_checkpoint_moves_between_cpu_and_cuda(fit, squares, tmp_path, method, devices):
    with pytest.raises(ZeroDivisionError):
        fit(
            squares,
            method,
            device=devices[0],
            checkpoint=tmp_path,
            on_epoch=lambda r: 1 / (3 - r.epoch),
        )
    run = fit(squares, method, device=devices[1], checkpoint=tmp_path)
    assert run.epoch == 4 and next(run.model.parameters()).device.type == devices[1]
