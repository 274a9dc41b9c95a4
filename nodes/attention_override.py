"""Translate ComfyUI's attention calls for the guard."""

from collections.abc import Callable
from typing import Any

import comfy.ldm.modules.attention
import torch
from torch import Tensor

from ..attention import op
from ..attention.guard import AttentionGuard, needs_gradient
from ..attention.kernels import pytorch

Attention = Callable[..., Tensor]

# Under --use-sage-attention and its like, the function that ComfyUI hands over is itself unguarded.
_LOW_PRECISION = ("attention_sage", "attention3_sage", "attention_comfy_kitchen_int8")


def _plain(func: Attention) -> Attention:
    if getattr(func, "__name__", "") in _LOW_PRECISION:
        return comfy.ldm.modules.attention.attention_pytorch
    return func


def exact(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None, gqa: bool
) -> Tensor:
    """The attention that this ComfyUI would use, for timing and for use inside compiled code."""
    host = _plain(comfy.ldm.modules.attention.optimized_attention)
    # ComfyUI's functions differ in which of these they honour.
    if scale is not None or gqa or (mask is not None and host.__name__ != "attention_pytorch"):
        return pytorch.exact(q, k, v, mask, causal, scale, gqa)
    *inputs, mask = pytorch.one_dtype(q, k, v, mask)
    return host(*inputs, q.shape[1], mask=mask, skip_reshape=True, skip_output_reshape=True).to(q.dtype)


class Override:
    """Goes in `optimized_attention_override`. An earlier override runs first, and calls the guard."""

    def __init__(self, guard: AttentionGuard, earlier: Attention | None) -> None:
        self.guard = guard
        self.earlier: Attention | None = earlier.earlier if isinstance(earlier, Override) else earlier

    def __deepcopy__(self, memo: object) -> "Override":
        return self  # 0.3.64 deep-copies a model's options at each clone

    def __call__(self, func: Attention, *args: Any, **kwargs: Any) -> Tensor:
        if self.earlier is None:
            return self._attend(func, *args, **kwargs)
        return self.earlier(lambda *args, **kwargs: self._attend(func, *args, **kwargs), *args, **kwargs)

    def _attend(self, func: Attention, q: Tensor, k: Tensor, v: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        out = self._guarded(q, k, v, *args, **kwargs)
        if out is not None:
            return out
        if q.dtype == k.dtype == v.dtype:
            return _plain(func)(q, k, v, *args, **kwargs)
        return _plain(func)(*pytorch.one_dtype(q, k, v, None)[:3], *args, **kwargs).to(q.dtype)

    def _guarded(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        heads: int,
        mask: Tensor | None = None,
        attn_precision: object = None,
        skip_reshape: bool = False,
        skip_output_reshape: bool = False,
        *,
        scale: float | None = None,
        enable_gqa: bool = False,
        low_precision_attention: bool = True,
        **unused: object,
    ) -> Tensor | None:
        if not skip_reshape:
            batch, size = q.shape[0], q.shape[-1] // heads
            key_heads = k.shape[-1] // size if enable_gqa else heads
            q = q.reshape(batch, -1, heads, size).transpose(1, 2)
            k = k.reshape(batch, -1, key_heads, size).transpose(1, 2)
            v = v.reshape(batch, -1, key_heads, size).transpose(1, 2)
        if mask is not None and mask.ndim == 3:  # ComfyUI's third dimension is the batch, not the heads
            mask = mask.unsqueeze(1)
        allowed = low_precision_attention is not False
        if not torch.compiler.is_compiling():
            out = self.guard.attempt(q, k, v, mask, False, scale, enable_gqa, allowed)
        elif q.ndim == 4 and not needs_gradient(q, k, v, mask):
            out = op.attention(self.guard.handle, q, k, v, mask, False, scale, enable_gqa, allowed)
        else:
            out = None
        if out is None or skip_output_reshape:
            return out
        return out.transpose(1, 2).flatten(2)
