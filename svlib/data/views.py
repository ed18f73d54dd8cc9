"""From stored uint8 images to a network's input, a whole batch at a time."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

TINT = 0.2  # the most that contrast changes by. Brightness moves half as far, and saturation twice
PATCH = 0.375  # the hidden patch's side, as a share of the image's


def augment(images: Tensor, shift: int, flip: bool, mirrored: Tensor | None = None) -> Tensor:
    """Shift uint8 images (N, height, width, channels), and mirror those marked, or any half."""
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
    if flip and is_colour(images):
        if mirrored is None:
            mirrored = torch.rand(count, device=device) >= 0.5
        images = images.flip(2).where(mirrored[:, None, None, None], images)
    return images


def is_colour(stored: Tensor) -> bool:
    return stored.ndim == 4 and stored.shape[3] == 3


def to_input(
    images: Tensor | np.ndarray, layout: torch.memory_format = torch.contiguous_format
) -> Tensor:
    """uint8 (N, height, width, channels) as floats from 0 to 1, (N, channels, height, width)."""
    images = torch.as_tensor(images)
    if images.ndim != 4:
        return images.to(torch.float32, copy=True)
    return images.permute(0, 3, 1, 2).to(torch.float32, memory_format=layout, copy=True).div_(255)


def distorted(view: Tensor) -> Tensor:
    """Inputs with their colours changed, and a patch greyed out (DeVries and Taylor's cutout)."""
    count, _, height, width = view.shape
    contrast, light, colour = TINT * (2 * torch.rand(3, count, 1, 1, 1, device=view.device) - 1)
    view = view + 2 * colour * (view - view.mean(1, keepdim=True))
    view = (view - 0.5) * (1 + contrast) + 0.5 + light / 2

    def band(side: int) -> Tensor:
        centre = torch.rand(count, 1, device=view.device)
        return (torch.linspace(0, 1, side, device=view.device) - centre).abs() < PATCH / 2

    hidden = band(height)[:, None, :, None] & band(width)[:, None, None, :]
    return view.clamp_(0, 1).masked_fill_(hidden, 0.5)
