"""Which of ComfyUI's layers stay out of compiled graphs."""

import functools
from typing import Any

import comfy.model_management
import comfy.ops
import torch
from comfy.ldm.wan.model import WanAttentionBlock, WanModel
from torch import nn

from ...compile.opaque import LayerRule, OpaqueLayer
from ...runtime.swapping import Swap

# What marks a layer whose weights are fetched (dynamic VRAM), patched at each call, or scaled fp8.
_SIGNS = ("_v", "weight_function", "bias_function", "forward")
_QUANTISING = ("scale_weight", "_full_precision_mm")

_linear_input_act: Any = getattr(comfy.ops, "linear_input_act", None)


def rule_for(model: Any) -> LayerRule:
    """`model` is a loaded `BaseModel`. Partly loaded, its layers change sides with every LoRA and size."""
    if getattr(model, "model_lowvram", False):
        return LayerRule(lambda layer: True, _unquantised)
    return LayerRule(functools.partial(_traces_badly, model.device), _unquantised)


def steadied(network: nn.Module) -> list[Swap]:
    """Changes that alter no result, and that keep Dynamo from telling one block from another."""
    # A partial load leaves these on some layers, while others still take the same values from their class.
    for layer in network.modules():
        for name in ("comfy_cast_weights", "weight_function", "bias_function"):
            if hasattr(type(layer), name):
                vars(layer).setdefault(name, getattr(layer, name))
    # ComfyUI sets this on the layers that it offloads, even on those with no weights to cast.
    weightless = (m for m in network.modules() if isinstance(m, nn.LayerNorm) and m.weight is None)
    swaps: list[Swap] = [(vars(layer), "comfy_cast_weights", True) for layer in weightless]
    # Wan's first block would get a transposed input, and need a graph of its own to make this same copy.
    if isinstance(network, WanModel) and type(network.blocks[0]) is WanAttentionBlock:
        swaps.append((vars(network.blocks[0])["_forward_pre_hooks"], "accelguard", _dense))
    return swaps + [(vars(comfy.ops), "linear_input_act", _through_the_layer)] * bool(_linear_input_act)


def _dense(block: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*(x.contiguous() for x in args[:1]), *args[1:])


def _traces_badly(device: torch.device, layer: nn.Module) -> bool:
    own, weight = vars(layer), layer.weight
    if type(weight) is not nn.Parameter or any(map(own.get, _SIGNS)) or any(n in own for n in _QUANTISING):
        return True
    # Triton reads this type only from sm89.
    e4m3 = weight.dtype == torch.float8_e4m3fn and device.type == "cuda"
    return e4m3 and not comfy.model_management.supports_fp8_compute(device)


def _unquantised(layer: nn.Module) -> list[Swap]:
    """A layer with a function to apply to its weight, as in low VRAM, multiplies in full precision."""
    own = vars(layer)
    if own.get("weight_function") or own.get("_full_precision_mm") or not any(n in own for n in _QUANTISING):
        return []
    return [(own, "weight_function", [lambda weight: weight])]


class _Weightless:
    weight = None

    def __init__(self, layer: OpaqueLayer) -> None:
        self.layer = layer

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return self.layer(x)


def _through_the_layer(layer: nn.Module, *args: Any, **kwargs: Any) -> Any:
    """Given an INT8 weight, ComfyUI's function would go round the layer and fetch the weight in the graph."""
    return _linear_input_act(_Weightless(layer) if isinstance(layer, OpaqueLayer) else layer, *args, **kwargs)
