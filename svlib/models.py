"""The networks. Images arrive as floats from 0 to 1, shaped (N, channels, height, width)."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from math import prod

from torch import nn

from svlib.runtime.checks import check_name
from svlib.runtime.fast_cnn import FastCNN
from svlib.runtime.pretrained import Pretrained, is_timm
from svlib.runtime.standardise import Standardise

# A name, a module (which is copied), or a function that returns a fresh one.
type Model = str | nn.Module | Callable[[], nn.Module]


def small_cnn(shape: Sequence[int], num_classes: int) -> nn.Module:
    """Halve the image until it is at most 7 pixels wide: two stages for MNIST, three for CIFAR."""
    height, width, channels = shape
    layers: list[nn.Module] = []
    while min(height, width) > 7 or not layers:
        filters = min(2 * channels, 128) if layers else 16
        # Pooling first leaves batch norm and ReLU a quarter of the work.
        layers += [nn.Conv2d(channels, filters, 3, padding=1, bias=False), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
        height, width, channels = height // 2, width // 2, filters
    layers += [nn.Flatten(), nn.Linear(height * width * channels, 128), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Linear(128, num_classes))


def cnn9(shape: Sequence[int], num_classes: int) -> nn.Module:
    """The paper's 9-layer CNN, which it takes from Co-teaching."""
    channels = shape[2]
    layers: list[nn.Module] = []
    for depth, filters in enumerate([128, 128, 128, 256, 256, 256, 512, 256, 128], start=1):
        layers += [nn.Conv2d(channels, filters, 3, padding=1 if depth <= 6 else 0)]
        layers += [nn.BatchNorm2d(filters), nn.LeakyReLU(0.01, inplace=True)]
        if depth in (3, 6):
            layers += [nn.MaxPool2d(2), nn.Dropout2d(0.25)]
        channels = filters
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, num_classes)
    )


def resnet18(shape: Sequence[int], num_classes: int) -> nn.Module:
    import torchvision

    net = torchvision.models.resnet18(num_classes=num_classes)
    if shape[0] <= 64:  # the ImageNet stem would shrink a small image to nothing
        net.conv1, net.maxpool = nn.Conv2d(shape[2], 64, 3, padding=1, bias=False), nn.Identity()
    elif shape[2] != 3:
        net.conv1 = nn.Conv2d(shape[2], 64, 7, stride=2, padding=3, bias=False)
    return net


def mlp(shape: Sequence[int], num_classes: int) -> nn.Module:
    hidden = [nn.Linear(prod(shape), 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
    return nn.Sequential(Standardise(prod(shape)), *hidden, nn.Linear(256, num_classes))


MODELS: dict[str, Callable[[Sequence[int], int], nn.Module]] = {
    "small-cnn": small_cnn,
    "cnn9": cnn9,
    "resnet18": resnet18,
    "mlp": mlp,
    "fast-cnn": FastCNN,
    "fast-cnn-narrow": partial(FastCNN, width=32),
    "fast-cnn-wide": partial(FastCNN, width=64),
}


def build_model(name: str, shape: Sequence[int], num_classes: int) -> nn.Module:
    """A fresh network for inputs shaped like `data.x_train.shape[1:]`."""
    if is_timm(name) and len(shape) == 3:
        return Pretrained(name, num_classes)
    check_name("model", name, MODELS)
    side = 28 if name == "cnn9" else 2
    if name != "mlp" and (len(shape) != 3 or min(shape[:2]) < side):
        raise ValueError(f"{name} needs images of {side} pixels or more, not {shape}. Try 'mlp'.")
    return MODELS[name](shape, num_classes)


def networks(model: Model, count: int, shape: Sequence[int], num_classes: int) -> nn.ModuleList:
    """A run's networks, each with its own starting weights."""
    if isinstance(model, str):
        return nn.ModuleList(build_model(model, shape, num_classes) for _ in range(count))
    if isinstance(model, nn.Module):
        nets = nn.ModuleList(deepcopy(model) for _ in range(count))
        for layer in nets[1:].modules():  # identical twins would never disagree
            getattr(layer, "reset_parameters", lambda: None)()
        return nets
    nets = nn.ModuleList(model() for _ in range(count))
    if count > 1 and nets[0] is nets[1]:
        raise ValueError("model= must return a new network each time: this method trains two.")
    return nets
