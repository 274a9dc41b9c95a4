"""Copy a model's structure with other tensors, leaving the model itself untouched."""

import copy
import types
from collections.abc import Callable, Mapping
from typing import Any

import torch

HALF = (torch.float16, torch.bfloat16)


def copy_of(
    model: torch.nn.Module,
    convert: Callable[[torch.Tensor], torch.Tensor],
    attributes: Callable[[torch.nn.Module], Mapping[str, Any]] = vars,
) -> torch.nn.Module:
    """Every tensor goes through `convert`. `attributes` gives what each module's copy is to hold.

    `deepcopy` would duplicate the weights on their device, and fail on a host's native handles.
    """
    return _copied(model, convert, attributes, {})


def _copied(value: Any, convert: Any, attributes: Any, done: dict[int, Any]) -> Any:
    def copied(held: Any) -> Any:
        return _copied(held, convert, attributes, done)

    if id(value) in done:
        return done[id(value)]
    if isinstance(value, torch.nn.Module):
        module = done[id(value)] = object.__new__(type(value))
        vars(module).update({name: copied(held) for name, held in attributes(value).items()})
        return module
    if isinstance(value, torch.Tensor):
        tensor = convert(value)
        is_parameter = isinstance(value, torch.nn.Parameter)
        done[id(value)] = torch.nn.Parameter(tensor, requires_grad=False) if is_parameter else tensor
        return done[id(value)]
    if isinstance(value, types.MethodType) and isinstance(value.__self__, torch.nn.Module):
        return types.MethodType(value.__func__, copied(value.__self__))
    if isinstance(value, dict):
        mapping = copy.copy(value)
        mapping.update({key: copied(held) for key, held in value.items()})
        return mapping
    if type(value) in (list, tuple, set):
        return type(value)(map(copied, value))
    return value
