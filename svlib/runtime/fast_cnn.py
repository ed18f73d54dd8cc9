"""`fast-cnn`: few layers, made to learn in few epochs.

The design is that of Keller Jordan's cifar10-airbench, but for a first layer that needs no data.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CONTRAST = 5.0  # in photographs, the sum of two neighbours varies this much more than their gap


def sum_and_differences(count: int) -> Tensor:
    """The cosine basis for `count` numbers, with all rows but the sum's amplified."""
    places = torch.arange(count)
    basis = F.normalize(torch.cos(torch.pi * places[:, None] * (places + 0.5) / count))
    basis[1:] *= CONTRAST
    return basis


class Whiten(nn.Module):
    """Fixed 2x2 filters that make edges and hues as loud as brightness, each with its negative."""

    basis: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        pair = sum_and_differences(2)
        basis = sum_and_differences(channels).kron(pair).kron(pair)
        self.register_buffer("basis", torch.cat([basis, -basis]))

    def forward(self, images: Tensor) -> Tensor:
        return F.conv2d(images - 0.5, self.basis.view(len(self.basis), -1, 2, 2))


def layer(inputs: int, outputs: int, pool: bool) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.dirac_(conv.weight[:inputs])  # it starts by passing its input on
    norm = nn.BatchNorm2d(outputs, momentum=0.2)
    norm.weight.requires_grad_(False)
    return nn.Sequential(conv, nn.MaxPool2d(2) if pool else nn.Identity(), norm, nn.GELU())


class FastCNN(nn.Module):
    """Three blocks of two layers. Images of 64 pixels or more are first averaged down."""

    def __init__(self, shape: Sequence[int], num_classes: int, width: int = 48) -> None:
        super().__init__()
        side, colours = min(shape[:2]), shape[2]
        shrink = max(side // 32, 1)
        self.body = nn.Sequential(
            nn.AvgPool2d(shrink) if shrink > 1 else nn.Identity(), Whiten(colours), nn.GELU()
        )
        side, channels = side // shrink - 1, 8 * colours
        for filters in (width, 4 * width, 4 * width):
            self.body.append(layer(channels, filters, pool=side > 1))
            self.body.append(layer(filters, filters, pool=False))
            side, channels = side // 2, filters
        self.head = nn.Linear(channels, num_classes, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.body(images).amax((2, 3))) / 4  # small logits, for large steps
