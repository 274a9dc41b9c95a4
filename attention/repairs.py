"""Repairs that keep a call on a fast kernel. Each wraps a run, and leaves the caller its tensors."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..faults import say
from . import call as calls
from . import conditioning
from .backends.base import Attend, Kernel
from .call import Call, Device, Inputs

T = TypeVar("T")

WORDS = {
    "split": say("repair.split"),
    "strides": say("repair.strides"),
    "conditioned": say("repair.conditioned"),
    "smooth-k": say("repair.smooth-k"),
    "v-range": say("repair.v-range"),
    "dtype": say("repair.dtype"),
    "grouped-queries": say("repair.grouped-queries"),
    "head-size": say("repair.head-size"),
    "scale": say("repair.scale"),
}

# Each block of 64 keys is summed in float16, which overflows from 1024 and underflows near 1e-7.
_V_HIGHEST = 512.0
_V_LOWEST = 2.0**-8
_SMALL_COPY = 2**20  # elements
# A part's copies then take less memory than the kernel's own 8-bit Q and K would for the whole call.
_CONDITIONED_PARTS = 8


def working_dtype(kernel: Kernel, call: Call, failing: frozenset[torch.dtype] = frozenset()) -> torch.dtype:
    """The inputs' own dtype if the kernel takes it; else bfloat16 first, which has float32's range."""
    usable = [dtype for dtype in kernel.dtypes if dtype not in failing] or list(kernel.dtypes)
    return call.dtypes[0] if len(set(call.dtypes)) == 1 and call.dtypes[0] in usable else usable[0]


def v_out_of_range(v: Tensor) -> bool:
    """Waits for the device, so it is asked only of a call that is being verified."""
    largest = _largest(v)
    return bool(((largest > _V_HIGHEST) | ((largest > 0) & (largest < _V_LOWEST))).any())


def repaired(
    kernel: Kernel, call: Call, device: Device, dtype: torch.dtype, **options: bool
) -> tuple[Attend, tuple[str, ...]]:
    """The kernel with the repairs that this call needs, and their codes."""
    steps = needed(kernel, call, dtype, **options)
    run = kernel.load(_scale(call), call.causal, device)
    for _, wrap in steps:
        run = wrap(run)
    return run, tuple(dict.fromkeys(code for code, _ in steps))


def needed(
    kernel: Kernel,
    call: Call,
    dtype: torch.dtype,
    rescale_v: bool = False,
    borrows_k: bool = False,
    conditioned: bool = False,
) -> list[tuple[str, Callable[[Attend], Attend]]]:
    sizes = (size for size in kernel.head_sizes if size.bit_count() == 1 or not conditioned)
    size = next(size for size in sizes if size >= call.head_size)
    factor = _scale(call) * size**0.5
    heads_at_once = (calls.OFFSET_LIMIT - 1) // (max(call.queries, call.keys) * size)
    too_large = call.batch * call.heads > heads_at_once
    if conditioned and call.batch * call.heads * max(call.queries, call.keys) * size > _SMALL_COPY:
        heads_at_once = min(heads_at_once, max(1, call.batch * call.heads // _CONDITIONED_PARTS))
    split = call.batch * call.heads > heads_at_once
    groups = call.heads // call.key_heads
    large = call.batch * call.key_heads * call.keys * call.head_size > _SMALL_COPY
    # Innermost first. K is smoothed and V scaled before the cast, while they have their range and precision.
    steps: list[tuple[str, bool, Callable[[Attend], Attend]]] = [
        ("head-size", size != call.head_size, lambda run: _pad(run, call.head_size, size)),
        (
            "grouped-queries",
            groups > 1 and not (kernel.takes_groups or split),
            lambda run: _repeat(run, groups),
        ),
        ("dtype", set(call.dtypes) != {dtype}, lambda run: _cast(run, dtype)),
        ("scale", not kernel.takes_scale and abs(factor - 1) > 1e-6, lambda run: _fold_scale(run, factor)),
        ("v-range", rescale_v, _rescale_v),
        ("smooth-k", not (kernel.smooths_k or conditioned), lambda run: _smooth_k(run, borrows_k and large)),
        ("conditioned", conditioned, lambda run: _condition(run, size)),
        ("strides", any(call.needs_copy), lambda run: _copy(run, call.needs_copy)),
        (
            "split" if too_large else "conditioned",
            split,
            lambda run: _split(run, min(heads_at_once, call.heads), groups),
        ),
    ]
    return [(code, wrap) for code, wanted, wrap in steps if wanted]


def _scale(call: Call) -> float:
    return call.head_size**-0.5 if call.scale is None else call.scale


def _pad(run: Attend, size: int, padded: int) -> Attend:
    def widened(tensor: Tensor) -> Tensor:  # Conditioning has already widened Q and K.
        return tensor if tensor.shape[3] == padded else pad(tensor, (0, padded - size))

    return lambda x: run(x.using(*map(widened, (x.q, x.k, x.v))))[..., :size]


def _condition(run: Attend, size: int) -> Attend:
    return lambda x: run(x.using(*conditioning.conditioned(x.q, x.k, size), x.v))


def _repeat(run: Attend, groups: int) -> Attend:
    return lambda x: run(x.using(x.q, x.k.repeat_interleave(groups, 1), x.v.repeat_interleave(groups, 1)))


def _cast(run: Attend, dtype: torch.dtype) -> Attend:
    return lambda x: run(x.using(x.q.to(dtype), x.k.to(dtype), x.v.to(dtype))).to(x.q.dtype)


def _fold_scale(run: Attend, factor: float) -> Attend:
    return lambda x: run(x.using(x.q * factor, x.k, x.v))


def can_borrow(k: Tensor, q: Tensor, v: Tensor) -> bool:
    """Whether K is too large to copy on a full card, and can be changed with no harm to Q and V."""
    if k.numel() <= _SMALL_COPY or 0 in k.stride():
        return False
    writable = torch.is_inference_mode_enabled() or not k.is_inference()
    return writable and not any(k.untyped_storage() is other.untyped_storage() for other in (q, v))


def on_smoothed(k: Tensor, tokens: int, run: Callable[[Tensor], T]) -> T:
    """`run` of a borrowed K less its mean. K gets that back, which is right to one rounding."""
    k.sub_(mean := k.mean(tokens, True))
    try:
        return run(k)
    finally:
        k.add_(mean)


def _smooth_k(run: Attend, borrows: bool) -> Attend:
    def in_a_copy(x: Inputs) -> Tensor:
        k = x.k
        x.k = k.sub(k.mean(2, True))
        try:
            return run(x)
        finally:
            x.k = k

    def borrowed(x: Inputs) -> Tensor:
        if can_borrow(x.k, x.q, x.v):
            return on_smoothed(x.k, 2, lambda k: run(x.using(x.q, k, x.v)))
        return in_a_copy(x)

    return borrowed if borrows else in_a_copy


def _copy(run: Attend, which: tuple[bool, ...]) -> Attend:
    def copied(x: Inputs) -> Tensor:
        q, k, v = (
            tensor.clone(memory_format=torch.contiguous_format) if needs_copy else tensor
            for tensor, needs_copy in zip((x.q, x.k, x.v), which, strict=True)
        )
        return run(x.using(q, k, v))

    return copied


def _largest(v: Tensor) -> Tensor:
    return torch.linalg.vector_norm(v, torch.inf, dim=(2, 3), keepdim=True).float()


def _rescale_v(run: Attend) -> Attend:
    def rescaled(x: Inputs) -> Tensor:
        # A power of two for each head, which loses nothing, and is found without waiting for the device.
        factor = (_V_HIGHEST / _largest(x.v).clamp(min=1e-30)).log2().floor().exp2()
        out = run(x.using(x.q, x.k, torch.mul(x.v, factor, out=torch.empty_like(x.v))))
        return out.div_(factor.repeat_interleave(x.q.shape[1] // x.v.shape[1], 1))

    return rescaled


def _split(run: Attend, heads_at_once: int, groups: int) -> Attend:
    def in_parts(x: Inputs) -> Tensor:
        q, out = x.q, torch.empty_like(x.q)
        mask = None if x.mask is None else x.mask.expand(*q.shape[:2], *x.mask.shape[-2:])
        for item in range(q.shape[0]):
            for first in range(0, q.shape[1], heads_at_once):
                part = (slice(item, item + 1), slice(first, first + heads_at_once))
                k, v = x.k[part], x.v[part]
                if groups > 1:
                    key_heads = torch.arange(q.shape[1], device=q.device)[part[1]] // groups
                    k, v = (tensor[part[0]].index_select(1, key_heads) for tensor in (x.k, x.v))
                out[part] = run(Inputs(q[part], k, v, None if mask is None else mask[part]))
        return out

    return in_parts
