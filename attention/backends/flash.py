"""FlashAttention 2, 3 and 4, and xformers: exact attention from libraries of their own."""

import importlib.metadata
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ...runtime.swapping import unshielded
from ..call import Device, Inputs
from .base import Attend, Exact


class _Library(Exact):
    part = ""
    function = "flash_attn_func"

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        function = unshielded(getattr(self.imported(self.part), self.function))
        return _heads_second(function, **self.options(scale, causal))

    def options(self, scale: float, causal: bool) -> dict[str, Any]:
        return {"softmax_scale": scale, "causal": causal}


class Flash2(_Library):
    name, title, module, library = "flash2", "FlashAttention {}", "flash_attn", "FlashAttention 2"
    serves = ("flash2_varlen",)

    def runs_on(self, device: Device) -> bool:
        return device.hip or device.capability >= 80


class Flash3(_Library):
    name, title, module, library = "flash3", "FlashAttention 3", "flash_attn_interface", "FlashAttention 3"
    serves = ("flash3_varlen",)

    def runs_on(self, device: Device) -> bool:
        return 80 <= device.capability <= 90


class Flash4(_Library):
    name, title, module, library = "flash4", "FlashAttention 4", "flash_attn", "FlashAttention 4"
    part, serves = ".cute", ("flash4_varlen",)

    @cached_property
    def version(self) -> str | None:
        """It shares FlashAttention 2's folder."""
        return next(
            (record.version for record in importlib.metadata.distributions(name="flash-attn-4")), None
        )

    @property
    def memory_name(self) -> str:
        return f"{self.name}/{self.version}"

    def runs_on(self, device: Device) -> bool:
        return device.capability >= 90


class Xformers(_Library):
    name, title, module, library = "xformers", "xformers {}", "xformers", "xformers"
    part, function = ".ops", "memory_efficient_attention"
    dtypes = (torch.bfloat16, torch.float16, torch.float32)
    takes_causal = takes_groups = False

    def runs_on(self, device: Device) -> bool:
        return device.hip or device.capability >= 60

    def options(self, scale: float, causal: bool) -> dict[str, Any]:
        return {"scale": scale}


def _heads_second(function: Callable[..., Any], **options: Any) -> Attend:
    def attend(x: Inputs) -> Tensor:
        out = function(x.q.transpose(1, 2), x.k.transpose(1, 2), x.v.transpose(1, 2), **options)
        return (out[0] if isinstance(out, tuple) else out).transpose(1, 2)  # Some builds add the log sums.

    return attend
