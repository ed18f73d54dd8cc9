"""From stored uint8 images to a network's input, a whole batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from svlib.data.images import ImageFiles


def on_device(x: Any, device: torch.device) -> Tensor | ImageFiles:
    """Arrays move to the device once, and stay uint8 there. Files stay on disk."""
    if isinstance(x, np.ndarray):
        x = torch.from_numpy(np.require(x, requirements=["C", "W"]))
    return x if isinstance(x, ImageFiles) else x.to(device)


def split(order: Tensor, batch_size: int, least: int) -> list[Tensor]:
    """Batches of indices. A last one of under `least` joins the one before: batch norm needs 2."""
    batches = list(order.split(batch_size))
    if len(batches) > 1 and len(batches[-1]) < least:
        batches[-2:] = [torch.cat(batches[-2:])]
    return batches


def fetch(x: Tensor | ImageFiles, batches: Sequence[Tensor]) -> Iterator[Tensor]:
    if isinstance(x, ImageFiles):
        on_host = torch.cat(list(batches)).cpu().split([len(batch) for batch in batches])
        for images in x.stream(batch.tolist() for batch in on_host):
            yield torch.from_numpy(images).to(batches[0].device, non_blocking=True)
    else:
        yield from (x.index_select(0, batch) for batch in batches)


def augment(images: Tensor, shift: int, flip: bool) -> Tensor:
    """Give each uint8 image (N, height, width, channels) its own random shift and mirror."""
    if images.ndim != 4:
        return images
    count, height, width, channels = images.shape
    device = images.device
    if shift:
        # Every shifted copy is a view into the padded batch, so one lookup picks them all.
        rows = F.pad(images, (0, 0, shift, shift, shift, shift)).flatten(2)
        copies = rows.unfold(1, height, 1).unfold(2, width * channels, channels)
        down, across = torch.randint(2 * shift + 1, (2, count), device=device)
        images = copies[torch.arange(count, device=device), down, across].view(images.shape)
    if flip and channels == 3:
        images = images.where(torch.rand(count, 1, 1, 1, device=device) < 0.5, images.flip(2))
    return images


def to_input(images: Any, channels_last: bool = False) -> Tensor:
    """uint8 (N, height, width, channels) as floats from 0 to 1, (N, channels, height, width)."""
    images = torch.as_tensor(images)
    if images.ndim != 4:
        return images.float()
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return images.permute(0, 3, 1, 2).to(torch.float32, memory_format=layout, copy=True).div_(255)
