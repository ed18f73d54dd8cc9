"""Networks and their optimiser on the hardware, so that no method need know what that is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel

from svlib import models
from svlib.data.dataset import Data
from svlib.runtime import device as hardware
from svlib.runtime import processes
from svlib.runtime.attributes import move_attributes
from svlib.runtime.memory import reusing_memory
from svlib.runtime.muon import Muon
from svlib.runtime.standardise import Standardise, is_standardised
from svlib.settings import Settings

if TYPE_CHECKING:
    from svlib.methods.base import Method


class Network(nn.Module):
    """`module` as a method sees it: fp32 logits for the whole batch, however they were computed."""

    def __init__(self, module: nn.Module, num_classes: int, mixed_precision: bool) -> None:
        super().__init__()
        self.module, self.num_classes, self.mixed_precision = module, num_classes, mixed_precision
        self.parallel: DistributedDataParallel | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        if processes.count() == 1:
            return self.logits(inputs)
        # Dropout gets its own generator, so that the method's draws stay alike in every process.
        seed = int(torch.randint(2**31, ())) + processes.rank()
        with hardware.forked_generator(inputs.device, seed):
            return processes.gather(self.logits(processes.my_share(inputs)), len(inputs))

    def logits(self, inputs: Tensor) -> Tensor:
        net = self.module if self.parallel is None else self.parallel
        with hardware.autocast(inputs.device, self.mixed_precision):
            logits = net(inputs)
        wanted = (len(inputs), self.num_classes)
        if (got := getattr(logits, "shape", type(logits))) != wanted:
            raise ValueError(f"The model must give a logit for each class, {wanted}, not {got}.")
        return logits.float()  # bf16 losses would tie

    def __getattr__(self, name: str) -> Any:
        """So that a method can reach the layers of a user's own network."""
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("module"), name)


def unwrapped(net: nn.Module) -> nn.Module:
    while isinstance(net, Network | AveragedModel):
        net = net.module
    return net


def make_optimizer(name: str, nets: nn.Module) -> torch.optim.Optimizer:
    if name == "muon":
        return Muon(nets.parameters())
    if name == "adam":
        return torch.optim.Adam(nets.parameters(), fused=True)
    optimizer = torch.optim.SGD(nets.parameters(), momentum=0.9, weight_decay=5e-4, fused=True)
    for weight in nets.parameters():  # a first step that the scaler skips would leave garbage here
        optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return optimizer


class Engine:
    def __init__(self, data: Data, settings: Settings, count: int, device: torch.device) -> None:
        self.device, self.num_classes = device, data.num_classes
        self.mixed_precision = settings.mixed_precision
        shape = data.x_train.shape[1:]
        self.modules = models.networks(settings.model, count, shape, data.num_classes).to(device)
        if is_standardised(settings.model, shape):
            for module in self.modules:
                cast(Standardise, next(module.children())).fit(np.asarray(data.x_train))
        if hardware.memory_format(settings.model, device) == torch.channels_last:
            self.modules.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.nets = [self._wrap(module) for module in self.modules]
        if processes.count() > 1:
            for net in self.nets:
                net.parallel = DistributedDataParallel(net.module)
                net.parallel.broadcast_buffers = False  # which would break a second view's graph
        self.optimizer = make_optimizer(settings.optimizer, self.modules)
        fp16 = settings.mixed_precision and hardware.fast_dtype(device) == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=fp16)
        self._set_training(False)

    def reset_optimizer(self, settings: Settings) -> None:
        """Between epochs: forget every moment, as a new run would."""
        self.optimizer = make_optimizer(settings.optimizer, self.modules)

    def _wrap(self, module: nn.Module) -> Network:
        return Network(module, self.num_classes, self.mixed_precision)

    def _set_training(self, training: bool) -> None:
        for net in self.nets:
            net.train(training)

    @contextmanager
    def training(self, lr: float, method: "Method") -> Iterator[None]:
        """Surrounds an epoch's steps."""
        for group in self.optimizer.param_groups:
            group["lr"] = float(lr) * group.get("scale", 1)
        move_attributes(method, self.device)
        self._set_training(True)
        try:
            with reusing_memory(self.device), hardware.repeatable_cudnn(self.mixed_precision):
                yield
        finally:
            self._set_training(False)
        processes.agree_on_buffers(nn.ModuleList([self.modules, method.scored(*self.nets)]))

    def descend(self, loss: Tensor) -> None:
        if not isinstance(loss, Tensor) or loss.ndim:
            got = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else repr(loss)
            raise TypeError(f"loss() must return one number, as losses.mean() is, not {got}.")
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()

    @torch.no_grad()
    def logits(self, net: nn.Module, batches: Iterable[Tensor], shared: bool = True) -> Tensor:
        """In evaluation mode. If `shared`, every process must make the same call."""
        was_training, wrapped = net.training, self._wrap(unwrapped(net)).eval()
        with hardware.repeatable_cudnn(self.mixed_precision):
            logits = torch.cat([wrapped(x) if shared else wrapped.logits(x) for x in batches])
        net.train(was_training)
        return logits
