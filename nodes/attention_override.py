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


def override(guard: AttentionGuard, earlier: Attention | None) -> Attention:
    """For `optimized_attention_override`. An earlier override runs first, and calls the guard.

    It is a plain function because 0.3.64 would deep-copy an object, and torch 2.7 recompile for each one.
    """
    earlier = getattr(earlier, "before_the_guard", earlier)  # of two guards, the later one counts

    def attend(func: Attention, q: Tensor, k: Tensor, v: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        out = _guarded(guard, q, k, v, *args, **kwargs)
        if out is not None:
            return out
        if q.dtype == k.dtype == v.dtype:
            return _plain(func)(q, k, v, *args, **kwargs)
        return _plain(func)(*pytorch.one_dtype(q, k, v, None)[:3], *args, **kwargs).to(q.dtype)

    def chained(func: Attention, *args: Any, **kwargs: Any) -> Tensor:
        assert earlier is not None
        return earlier(lambda *args, **kwargs: attend(func, *args, **kwargs), *args, **kwargs)

    result: Any = attend if earlier is None else chained
    result.before_the_guard = earlier
    return result


def _guarded(
    guard: AttentionGuard,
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
        out = guard.attempt(q, k, v, mask, False, scale, enable_gqa, allowed)
    elif q.ndim == 4 and not needs_gradient(q, k, v, mask):
        out = op.attention(guard.handle, q, k, v, mask, False, scale, enable_gqa, allowed)
    else:
        out = None
    if out is None or skip_output_reshape:
        return out
    return out.transpose(1, 2).flatten(2)
