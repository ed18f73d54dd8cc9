"""Selectors and methods keep their state in plain attributes, which we move, save and restore."""

from typing import Any

import torch
from torch import Tensor, nn


def attributes(owner: object) -> dict[str, Any]:
    return dict(vars(owner))


def move_attributes(owner: object, device: torch.device) -> None:
    for name, value in attributes(owner).items():
        object.__setattr__(owner, name, _moved(value, device))


def _moved(value: object, device: torch.device) -> object:
    if type(value) is dict:
        return {key: _moved(item, device) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, device) for item in value]
    return value.to(device) if isinstance(value, Tensor | nn.Module) else value


def has_parts(value: object) -> bool:
    """Whether it is, or holds, something with a `state_dict`: a network or a selector."""
    if isinstance(value, dict | list | tuple):
        return any(map(has_parts, value.values() if isinstance(value, dict) else value))
    return hasattr(value, "load_state_dict")


def state_of(value: Any) -> object:
    if not has_parts(value):
        return value
    if isinstance(value, dict):
        return {key: state_of(item) for key, item in value.items()}
    return list(map(state_of, value)) if isinstance(value, list | tuple) else value.state_dict()


def restored(value: Any, state: Any) -> object:
    """The inverse of `state_of`. What an optimiser may be holding is changed in place."""
    if isinstance(value, nn.Parameter):
        value.detach().copy_(state)
    elif not has_parts(value):
        return state
    elif isinstance(value, dict):
        return {key: restored(value.get(key), item) for key, item in state.items()}
    elif isinstance(value, list | tuple):
        return [restored(*pair) for pair in zip(value, state, strict=True)]
    else:
        value.load_state_dict(state)
    return value
