"""Under torchrun, every process sees the whole batch, and puts its share through the network."""

import torch
import torch.distributed as dist
from torch import Tensor, nn


def join_processes(device: torch.device) -> None:
    """Under torchrun, meet the other processes. Otherwise do nothing."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if dist.is_available() and dist.is_torchelastic_launched() and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def my_share(batch: Tensor) -> Tensor:
    return batch[rank() :: count()]


def gather(share: Tensor, batch_size: int) -> Tensor:
    """The whole batch, from each process's share; gradients reach only our own.

    Every process then sees the same losses, and so holds the same ranks and threshold.
    """
    if count() == 1:
        return share
    if share.requires_grad:  # DistributedDataParallel averages gradients, and we want their sum
        share.register_hook(lambda gradient: gradient * count())
    whole = share.new_zeros(batch_size, *share.shape[1:])
    my_share(whole).copy_(share.detach())
    dist.all_reduce(whole)
    my_share(whole).copy_(share)
    return whole


def agree_on_buffers(net: nn.Module) -> None:
    """Batch norm's statistics drift apart, and the first process's are the ones that count."""
    if count() > 1:
        for buffer in net.buffers():
            dist.broadcast(buffer, 0)
