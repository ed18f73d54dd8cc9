"""timm's pretrained networks, made to take what ours take: images as floats from 0 to 1."""

import re
from importlib import import_module

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIDE = 168  # for a folder's photographs, and for DINOv2, whose own 518 cost fifteen times as much
HEAD_SPEED = 100  # scaling the logits makes the new last layer learn this much faster than the rest


def is_timm(name: object) -> bool:
    """A name with its weights' tag, as resnet18.a1_in1k, or their place, as in local-dir:PATH."""
    return isinstance(name, str) and bool(re.fullmatch(r"\w+\.[\w-]+|(local-dir|hf-hub):.+", name))


class Pretrained(nn.Module):
    """With no classes it gives features. With them, only its last layers are left to learn."""

    def __init__(self, name: str, num_classes: int = 0) -> None:
        super().__init__()
        try:
            net = import_module("timm").create_model(name, pretrained=True, num_classes=0)
        except Exception as error:  # timm, the hub and its HTTP client each have their own
            raise RuntimeError(
                f"Could not load the pretrained weights of {name!r} ({error}). Pass another timm "
                "name, such as 'resnet18.a1_in1k', or a copy on disk, as 'local-dir:PATH'. An "
                "audit of thousands of images can do without, by backbone='scratch'."
            ) from error
        self.net, self.config = net, net.pretrained_cfg
        self.side = self.config["input_size"][-1]
        self.is_dino = self.side == 518  # under whatever name
        if self.is_dino:
            self.side = SIDE
            net.set_input_size((SIDE, SIDE))
        self.mean = nn.Buffer(torch.tensor(self.config["mean"]).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(self.config["std"]).view(-1, 1, 1))
        self.head = nn.Linear(net.head_hidden_size, num_classes, False) if num_classes else None
        if self.head:
            nn.init.normal_(self.head.weight, std=0.01 / HEAD_SPEED)
            weights = list(net.parameters())
            nn.ParameterList(weights[: len(weights) * 3 // 4]).requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        if self.config.get("fixed_input_size") or images.shape[-1] < self.side / 2:
            images = F.interpolate(images, (self.side, self.side), mode="bilinear")
        images = (images - self.mean) / self.std
        if self.head:  # without dropout, a few hundred labels are memorised at once
            return HEAD_SPEED * self.head(F.dropout(self.net(images), 0.5, self.training))
        if not self.is_dino:
            return self.net(images)
        # The class token knows the object, and a middle block's patches know the scene.
        block = len(self.net.blocks) * 2 // 3 - 1
        last, (middle,) = self.net.forward_intermediates(images, [block], norm=True)
        return torch.cat([self.net.forward_head(last), middle.mean((2, 3))], 1)
