"""Python takes longer to ask for a small network's step than a GPU takes to do it.

So one step of each epoch is recorded as a CUDA graph, and replayed on the batches after it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from svlib.data.batches import Batch
from svlib.models import MODELS
from svlib.runtime import processes
from svlib.runtime.device import TURNS
from svlib.selectors import TINY_BATCH

if TYPE_CHECKING:
    from svlib.trainer import Run

_latest: dict[torch.device, torch.cuda.CUDAGraph] = {}  # the next graph takes over its memory
_side_stream = cache(torch.cuda.Stream)  # the usual stream can't be recorded


def stepper(run: "Run") -> Callable[[Batch], Tensor]:
    """`run.step`, for one epoch. No Python runs in a replay, so a user's code is never recorded."""
    plan = run.plan
    ours = not plan.is_own and isinstance(plan.selector, str | None)
    ours = ours and isinstance(plan.settings.model, str) and plan.settings.model in MODELS
    alone_on_a_gpu = run.device.type == "cuda" and processes.count() == 1
    fused = run.engine.optimizer.defaults["fused"]  # the others count their steps on the host
    return Replay(run) if ours and alone_on_a_gpu and fused and run.method.replayable else run.step


class Replay:
    recorded: Batch  # the graph reads this batch's tensors, and writes its masks and `loss`
    loss: Tensor

    def __init__(self, run: "Run") -> None:
        self.run, self.size = run, 0
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch) -> Tensor:
        # An epoch's first step sets things up, and its last may be of another size.
        if len(batch.labels) != self.size or self.size < TINY_BATCH:
            self.size = self.size or len(batch.labels)
            return self.run.step(batch)
        if self.graph is None:
            batch.indices = batch.indices.clone()  # it was a view of the epoch's order
            with _recording(self.run) as self.graph:
                self.recorded, self.loss = batch, self.run.step(batch)
        else:
            self._load(batch)
        self.graph.replay()
        batch.kept, batch.guesses = self.recorded.kept, self.recorded.guesses
        return self.loss

    def _load(self, batch: Batch) -> None:
        self.recorded.stored.copy_(batch.stored)
        self.recorded.labels.copy_(batch.labels)
        self.recorded.indices.copy_(batch.indices)
        for selector in self.run.method.selectors:
            selector.count_batch(self.size)


@contextmanager
def _recording(run: "Run") -> Iterator[torch.cuda.CUDAGraph]:
    """Not `torch.cuda.graph`, which would empty the allocator's cache in every epoch."""
    graph, previous = torch.cuda.CUDAGraph(), _latest.get(run.device)
    adams = [group for group in run.engine.optimizer.param_groups if "capturable" in group]
    usual, side = torch.cuda.current_stream(run.device), _side_stream(run.device)
    side.wait_stream(usual)
    with torch.cuda.stream(side):
        graph.capture_begin(previous.pool() if previous else None, "thread_local")
        try:
            for group in adams:  # fused Adam needs only the permission
                group["capturable"] = True
            yield graph
        finally:
            for group in adams:
                group["capturable"] = False
            graph.capture_end()
    usual.wait_stream(side)
    _latest[run.device] = graph


@contextmanager
def forgetting_graphs() -> Iterator[None]:
    """Surrounds a run. A graph's memory is of no use to anything else until it is handed back."""
    try:
        yield
    finally:
        with TURNS:
            if _latest:
                _latest.clear()
                torch.cuda.empty_cache()
