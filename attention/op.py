"""The guard as one opaque operator, so that its checks, counts and fallback live on in compiled code."""

import torch
from torch import Tensor

from ..runtime import comparing, operators
from .backends import Run
from .call import Inputs

_WINDOW = 256  # keys


def _attention(
    handle: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
    gqa: bool,
    low_precision: bool,
) -> Tensor:
    guard = operators.owner_of(handle)
    inputs = Inputs(q, k, v, mask, causal, scale, gqa)
    out = in_windows(guard.run_exact, inputs) if comparing.active() else guard.serve(inputs, low_precision)
    if out is None:
        out = guard.run_exact(inputs)
    # Inductor asserts the layout that was promised. Models merge the heads next, which this one makes free.
    return out.transpose(1, 2).contiguous().transpose(1, 2)


def in_windows(exact: Run, x: Inputs) -> Tensor:
    """Exact attention within windows of tokens, for comparing a compiled graph with its eager twin.

    Every query, key and value still shapes the result, at a cost that is linear in the tokens.
    """
    queries, keys = x.q.shape[2], x.k.shape[2]
    count = min(queries, -(-keys // _WINDOW))
    if count <= 1:
        return exact(x)
    parts = []
    for n in range(count):
        rows, columns = (slice(n * size // count, (n + 1) * size // count) for size in (queries, keys))
        part = x.using(x.q[:, :, rows], x.k[:, :, columns], x.v[:, :, columns])
        if x.mask is not None:
            part.mask = x.mask.expand(*x.mask.shape[:-2], queries, keys)[..., rows, columns].contiguous()
        parts.append(exact(part).transpose(1, 2))
    return torch.cat(parts, 1).transpose(1, 2)


def _promise(handle: Tensor, q: Tensor, k: Tensor, v: Tensor, *rest: object) -> Tensor:
    return q.new_empty(q.shape[0], q.shape[2], q.shape[1], v.shape[3]).transpose(1, 2)


attention = operators.define("attention", _attention, _promise)
