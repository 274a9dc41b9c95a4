"""Translate ComfyUI's attention calls for the guard."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import comfy.ldm.modules.attention as stock
from torch import Tensor, nn

from ...attention.backends import pytorch
from ...attention.call import Inputs
from ...attention.guard import AttentionGuard
from ...runtime.swapping import swapped, unbound

Attention = Callable[..., Tensor]

KEY = "optimized_attention_override"
# Under --use-sage-attention, or after another pack's patch, ComfyUI's choice is some other function.
_EXACT = tuple(f"attention_{name}" for name in ("pytorch", "basic", "sub_quad", "split", "xformers", "flash"))


def _plain(func: Attention) -> Attention:
    if pytorch.is_replaced():
        return _with_pytorchs_operator
    return func if getattr(func, "__name__", "") in _EXACT else stock.attention_pytorch


def is_torchs() -> bool:
    return _plain(stock.optimized_attention) in (stock.attention_pytorch, _with_pytorchs_operator)


def exact(x: Inputs) -> Tensor:
    """The attention that this ComfyUI would use, for timing and for use inside compiled code."""
    host = _plain(stock.optimized_attention)
    # ComfyUI's functions differ in which of these they honour.
    if x.scale is not None or x.gqa or (x.mask is not None and host.__name__ != "attention_pytorch"):
        return pytorch.exact(x)
    *inputs, mask = pytorch.one_dtype(x.q, x.k, x.v, x.mask)
    return host(*inputs, x.q.shape[1], mask=mask, skip_reshape=True, skip_output_reshape=True).to(x.q.dtype)


def override(guard: AttentionGuard, earlier: Attention | None) -> Attention:
    """For `optimized_attention_override`. An earlier override runs first, and calls the guard.

    It is a plain function because 0.3.64 would deep-copy an object, and torch 2.7 recompile for each one.
    """
    earlier = getattr(earlier, "before_the_guard", earlier)  # of two guards, the later one counts

    def attend(func: Attention, q: Tensor, k: Tensor, v: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        inputs, low_precision, merge = _read(q, k, v, *args, **kwargs)
        out = guard.take(inputs, low_precision)
        return _declined(func, q, k, v, args, kwargs) if out is None else _shaped(out, merge)

    def attend_held(q: Any, k: Any, v: Any, *args: Any, **kwargs: Any) -> Tensor:
        """q, k and v come in containers that alone own them (ComfyUI pull request 16418)."""
        inputs, low_precision, merge = _read(q.peek(), k.peek(), v.peek(), *args, **kwargs)
        inputs.let_go = lambda: (q.take(), k.take(), v.take())
        out = guard.take(inputs, low_precision)
        if out is None:
            return _declined(stock.optimized_attention, q.take(), k.take(), v.take(), args, kwargs)
        if not inputs.released:
            q.take(), k.take(), v.take()
        del inputs  # before merging the heads, which may copy the output
        return _shaped(out, merge)

    def chained(func: Attention, *args: Any, **kwargs: Any) -> Tensor:
        assert earlier is not None
        return earlier(lambda *args, **kwargs: attend(func, *args, **kwargs), *args, **kwargs)

    result: Any = attend if earlier is None else chained
    result.before_the_guard = earlier
    if earlier is None:
        result.container_function = attend_held
    elif hasattr(earlier, "container_function"):  # It is a kernel by itself, and would not call the guard.
        result.container_function = earlier.container_function
    return result


@contextlib.contextmanager
def keeping_own_choices(network: nn.Module, ours: Attention) -> Iterator[int]:
    """Hide the override from the layers whose checkpoint chose their attention, and give their number.

    ComfyUI lets any override win over that choice, and does not pass it on (`wrap_attn` at 011530ab).
    Another pack's override would have won without the guard too, so then nothing is hidden.
    """
    choice = getattr(stock, "ComfyAttention", None)
    owners = [
        module
        for module in (network.modules() if choice and ours.before_the_guard is None else ())  # type: ignore[attr-defined]
        if any(type(child) is choice and child.function is not None for child in module.children())
    ]
    with swapped(
        (vars(m), "forward", functools.partial(_without_guard, *unbound(m.forward))) for m in owners
    ):
        yield len(owners)


def _without_guard(forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def cleaned(value: Any) -> Any:
        if isinstance(value, dict) and hasattr(value.get(KEY), "before_the_guard"):
            return {name: option for name, option in value.items() if name != KEY}
        return value

    return forward(*map(cleaned, args), **{name: cleaned(value) for name, value in kwargs.items()})


def _read(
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
) -> tuple[Inputs, bool, bool]:
    """The inputs, whether the model allows low precision, and whether it wants the heads merged."""
    if not skip_reshape:
        batch, size = q.shape[0], q.shape[-1] // heads
        key_heads = k.shape[-1] // size if enable_gqa else heads
        q = q.reshape(batch, -1, heads, size).transpose(1, 2)
        k = k.reshape(batch, -1, key_heads, size).transpose(1, 2)
        v = v.reshape(batch, -1, key_heads, size).transpose(1, 2)
    if mask is not None and mask.ndim == 3:  # ComfyUI's third dimension is the batch, not the heads
        mask = mask.unsqueeze(1)
    inputs = Inputs(q, k, v, mask, False, scale, enable_gqa)
    return inputs, low_precision_attention is not False, not skip_output_reshape


def _shaped(out: Tensor, merge: bool) -> Tensor:
    return out.transpose(1, 2).flatten(2) if merge else out


def _declined(func: Attention, q: Tensor, k: Tensor, v: Tensor, args: Any, kwargs: Any) -> Tensor:
    if q.dtype == k.dtype == v.dtype:
        return _plain(func)(q, k, v, *args, **kwargs)
    return _plain(func)(*pytorch.one_dtype(q, k, v, None)[:3], *args, **kwargs).to(q.dtype)


def _with_pytorchs_operator(*args: Any, **kwargs: Any) -> Tensor:
    x, _, merge = _read(*args, **kwargs)
    return _shaped(pytorch.exact(x), merge)
