"""The trial that runs in a child process, where a crash harms nobody."""

import math
from typing import Any

import torch

from ..runtime.child import RUNNING
from . import library
from .call import is_finite


def replay(device: str, use_library: bool, benchmark: bool, operations: list[dict[str, Any]]) -> str:
    """Run what `tracing` recorded, and name the first operation that is not finite, if there is one.

    The tensors are random and live for one operation, so the device never holds the VAE's weights twice.
    """
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = benchmark
    with torch.inference_mode(), library.switched(device, use_library):
        for operation in operations:
            tensors = [value for value in operation["args"] if isinstance(value, dict)]
            shapes = " and ".join("x".join(map(str, tensor["shape"])) for tensor in tensors[:2])
            words = f"{operation['name']} of {shapes}"
            print(f"{RUNNING}{words}")
            if not is_finite(_one(operation, device)):
                return words
    return ""


def _one(operation: dict[str, Any], device: str) -> torch.Tensor:
    args = [_made(value, device, weight=place > 0) for place, value in enumerate(operation["args"])]
    kwargs = {key: _made(value, device, weight=True) for key, value in operation["kwargs"].items()}
    if operation["name"] in ("conv1d", "conv2d", "conv3d"):
        return _convolve(*args, **kwargs)
    return getattr(torch.nn.functional if operation["functional"] else torch, operation["name"])(
        *args, **kwargs
    )


def _convolve(
    input: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> torch.Tensor:
    """Through a layer, as in the VAE, so that whatever this installation puts in a layer's way is tried."""
    kind = getattr(torch.nn, f"Conv{weight.ndim - 2}d")
    outputs, inputs, *kernel = weight.shape
    layer = kind(inputs * groups, outputs, kernel, stride, padding, dilation, groups, device="meta")
    layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    layer.bias = None if bias is None else torch.nn.Parameter(bias, requires_grad=False)
    return layer(input)


def _made(value: Any, device: str, *, weight: bool) -> Any:
    if isinstance(value, list):
        return tuple(_made(item, device, weight=weight) for item in value)
    if not isinstance(value, dict):
        return value
    shape, layout = value["shape"], torch.contiguous_format
    if value["channels_last"]:
        layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    tensor = torch.empty(shape, dtype=getattr(torch, value["dtype"]), device=device, memory_format=layout)
    if not tensor.is_floating_point():
        return tensor.fill_(1)
    # Scaled as trained weights are, so that a healthy half-precision sum cannot overflow.
    bound = max(1, math.prod(shape[1:])) ** -0.5 if weight else 1.0
    return tensor.uniform_(-bound, bound)
