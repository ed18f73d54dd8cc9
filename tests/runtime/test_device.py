"""Precision, and what a step may ask of its device."""

import gc
from contextlib import contextmanager
from unittest.mock import Mock

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import svlib
from svlib.methods import registry
from svlib.runtime import device, memory
from svlib.runtime.engine import Engine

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
    step, watched = svlib.Run.step, []

    def guarded(run, *batch):
        watched.append(run.epoch)
        with guard(run):
            return step(run, *batch)

    monkeypatch.setattr(svlib.Run, "step", guarded)
    return watched


@contextmanager
def no_reads(run):
    with NoCopies(), NoWaits():
        yield


@pytest.mark.parametrize("method", registry.METHODS)
def test_a_step_reads_nothing_back(fit, squares, monkeypatch, method):
    watched = watch_steps(monkeypatch, no_reads)
    run = fit(squares, method, batch_size=65, o2u_batch_size=65)
    assert watched == list(range(run.epochs))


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
    assert run.engine.scaler.get_scale() > 1 and run.history.test_accuracy.iloc[-1] > 0.85
    assert (
        fit(blobs, checkpoint=tmp_path).engine.scaler.state_dict() == run.engine.scaler.state_dict()
    )


def test_the_best_device_is_picked(monkeypatch):
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device.pick_device().type == "mps"
    with pytest.raises(ValueError, match="'cuda'.*Choose from: mps, cpu"):
        device.pick_device("cuda:0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(device, "_has_kernels", lambda device: True)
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
    assert run.epoch == run.epochs and next(run.model.parameters()).device.type == devices[1]


def test_svlib_device_chooses_unless_a_device_is_given(fit, blobs, monkeypatch):
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setenv("SVLIB_DEVICE", " CPU")
    assert fit(blobs, device=None).device.type == "cpu"
    assert device.pick_device("mps").type == "mps"
    monkeypatch.setenv("SVLIB_DEVICE", "gpu")
    with pytest.raises(ValueError, match=r"\$SVLIB_DEVICE.*'gpu'"):
        svlib.sweep("standard", store=None)


@pytest.mark.parametrize(
    ("capability", "built", "works"),
    [
        ((7, 0), "sm_75 sm_80 sm_120 compute_120", False),
        ((7, 5), "sm_75 sm_80", True),
        ((8, 9), "sm_75 sm_86 sm_90a", True),
        ((12, 0), "sm_80 sm_90", False),
        ((12, 0), "sm_80 compute_90", True),
        ((9, 0), "gfx90a gfx942", True),
    ],
)
def test_a_card_that_torch_has_no_kernels_for_is_passed_over(monkeypatch, capability, built, works):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "this card")
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    if works:
        assert device.pick_device("auto").type == "cuda"
        return
    with pytest.warns(UserWarning, match="no kernels for this card"):
        assert device.pick_device("auto").type == "cpu"
    with pytest.raises(ValueError, match="no kernels for this card"):
        device.pick_device("cuda")


def test_mps_is_never_channels_last():
    layouts = [device.memory_format("cnn9", torch.device(kind)) for kind in ("cuda", "mps")]
    assert layouts == [torch.channels_last, torch.contiguous_format]


def test_sgds_momentum_is_zero_after_a_first_step_that_the_scaler_skips(blobs, monkeypatch):
    monkeypatch.setattr(device, "fast_dtype", lambda device: torch.float16)
    monkeypatch.setattr(torch, "empty_like", lambda x, **_: torch.full_like(x, 7))  # as garbage
    settings = svlib.Settings(model="mlp", optimizer="sgd")
    engine = Engine(blobs, settings, 1, torch.device("cpu"))
    engine.descend(engine.nets[0](torch.ones(2, 5)).sum() * torch.inf)
    buffers = [state["momentum_buffer"] for state in engine.optimizer.state.values()]
    assert len(buffers) == 6 and not any(buffer.any() for buffer in buffers)


@pytest.mark.parametrize(("mixed", "precision"), [(True, "tf32"), (False, "ieee")])
def test_cudnn_is_repeatable_during_a_run_and_as_it_was_after(
    fit, blobs, monkeypatch, mixed, precision
):
    cudnn, net, during = torch.backends.cudnn, torch.nn.Linear(5, 3), set()
    monkeypatch.setattr(cudnn, "benchmark", True)

    def flags():
        return cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision

    assert flags() == (True, False, "tf32")
    net.register_forward_hook(lambda *_: during.add(flags()))
    fit(blobs, model=net, mixed_precision=mixed)
    assert during == {(False, True, precision)} and flags() == (True, False, "tf32")


@pytest.mark.parametrize("variable", [None, "MALLOC_TRIM_THRESHOLD_"])
def test_memory_goes_back_and_a_tuned_allocator_is_left_alone(fit, blobs, monkeypatch, variable):
    monkeypatch.setattr(memory, "_GLIBC", glibc := Mock())
    if variable:
        monkeypatch.setenv(variable, "1000")
    fit(blobs)
    assert glibc.mallopt.called == (variable is None) and glibc.mock_calls[-1][0] == "malloc_trim"


@pytest.mark.full
@pytest.mark.skipif(not memory._GLIBC, reason="only glibc is tuned")
def test_a_process_is_no_larger_after_a_run(fit):
    import psutil

    def megabytes_after(count):
        images = torch.randint(256, (count, 32, 32, 3), dtype=torch.uint8)
        data = svlib.Data(images, torch.arange(count) % 2)
        fit(data, "standard", model="cnn9", batch_size=count, epochs=1)
        gc.collect()
        return psutil.Process().memory_info().rss / 2**20

    before = megabytes_after(2)  # which loads the code
    assert megabytes_after(128) - before < 150  # its step holds over 500
