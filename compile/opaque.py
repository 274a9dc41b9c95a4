"""Keep layers out of the graph, behind one opaque operator.

A layer that dequantises, patches or fetches its weights at each call traces badly, and differently for each
block and LoRA. Outside, it runs as it always does, and the graph sees only the shape of its result.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from ..runtime import comparing, operators
from ..runtime.swapping import Swap, swapped

_NORMS = (nn.LayerNorm, nn.RMSNorm, nn.GroupNorm)
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


class LayerRule(NamedTuple):
    """What a host knows of its layers."""

    keep_out: Callable[[nn.Module], bool] = lambda layer: False
    # Changes that stop a layer from quantising its input, which makes a whole level of a rounding error.
    # They hold while a graph is compared with uncompiled code.
    unquantised: Callable[[nn.Module], list[Swap]] = lambda layer: []


class OpaqueLayer(nn.Module):
    """Takes a layer's place while its block runs. It has the same class for every form of weights."""

    def __init__(self, layer: nn.Module, rule: LayerRule) -> None:
        super().__init__()
        object.__setattr__(self, "layer", layer)  # not as a child, whose weights Dynamo would come to look at
        self.handle = operators.handle_for(self)
        self.rule = rule
        self.width = getattr(layer, "out_features", None)
        self.channels: int | None = None
        self.windows: tuple[tuple[int, int], ...] = ()  # each side's reach and stride
        if isinstance(layer, _CONVOLUTIONS):
            self.channels = layer.out_channels
            sides = zip(layer.kernel_size, layer.dilation, layer.padding, layer.stride, strict=True)
            self.windows = tuple(
                (step * (size - 1) + 1 - 2 * pad, stride) for size, step, pad, stride in sides
            )

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs:  # The result's shape could then be anything.
            return self.layer(x, *args, **kwargs)
        shape = list(x.shape)
        if self.width:
            shape[-1] = self.width
        elif self.channels:
            shape[-len(self.windows) - 1] = self.channels
            for dim, (reach, stride) in enumerate(self.windows, -len(self.windows)):
                shape[dim] = (shape[dim] - reach) // stride + 1
        return _layer(self.handle, x, shape)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.layer, name)


def places(blocks: Sequence[nn.Module], wanted: Callable[[nn.Module], bool]) -> list[str]:
    """The names of the layers to keep out. What goes for one block goes for all, as they share a graph."""
    found = []
    for name, _ in blocks[0].named_modules(remove_duplicate=False):
        layers = [block.get_submodule(name) for block in blocks]
        if name and all(map(_has_known_shape, layers)):
            mixed = len({layer.weight.dtype for layer in layers}) > 1
            found += [name] if mixed or any(map(wanted, layers)) else []
    return found


def swaps(block: nn.Module, names: list[str], rule: LayerRule) -> list[Swap]:
    parts = (name.rpartition(".") for name in names)
    homes = ((block.get_submodule(parent)._modules, child) for parent, _, child in parts)
    return [(children, child, OpaqueLayer(children[child], rule)) for children, child in homes]


def _has_known_shape(layer: nn.Module) -> bool:
    """Not a subclass with a method of the model's own, which may pad, fold or split its result."""
    if not isinstance(getattr(layer, "weight", None), Tensor) or next(layer.children(), None) is not None:
        return False
    known = isinstance(layer, (*_NORMS, *_CONVOLUTIONS)) or hasattr(layer, "out_features")
    # ComfyUI's and GGUF's layers carry the names of torch's, whatever they derive from.
    stock = hasattr(nn, type(layer).__name__)
    return known and stock and not isinstance(getattr(layer, "padding", ()), str)


def _run(handle: Tensor, x: Tensor, shape: Sequence[int]) -> Tensor:
    owner = operators.owner_of(handle)
    changes = owner.rule.unquantised(owner.layer)
    with swapped(changes) if changes and comparing.active() else contextlib.nullcontext():
        return owner.layer(x).to(x.dtype).contiguous()


def _promise(handle: Tensor, x: Tensor, shape: Sequence[int]) -> Tensor:
    return x.new_empty(shape)


_layer = operators.define("layer", _run, _promise)
