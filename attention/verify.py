"""Judge a kernel's output. Both checks give a tensor, so that the caller decides when to wait for it."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm as norm
from torch.nn.functional import pad

from ..runtime.compare import worst
from ..runtime.not_finite import largest
from .backends import pytorch
from .backends.base import Attend
from .call import Inputs

_WINDOW = 256  # keys
ROWS = 64  # at least
# The most queries that share one INT8 scale, in any of the kernels.
_BLOCK = 128
# Sage 2's per-thread quantisation gives every eighth query the same scale (triton/quant_per_thread.py).
_SAME_THREAD = 8
# A smaller part scatters more, so it may be this many times further off than a head. docs/attention.md
# gives the healthy errors behind these.
_TOKEN_SLACK, _ROW_SLACK = 2.5, 4.0
_MASK_ELEMENTS = 2**24
_SEQUENCES = 3  # of one packed call: upscalers pack hundreds of windows


class Reference(NamedTuple):
    """Exact attention on some queries of each head. It holds none of the call's inputs."""

    rows: Tensor
    values: Tensor


def reference(inputs: Inputs) -> Reference:
    rows, (batch, heads), keys = _rows(inputs.q), inputs.q.shape[:2], inputs.k.shape[2]
    # A mask that differs by query has to be written out for the chosen ones.
    by_query = inputs.causal or (inputs.mask is not None and inputs.mask.shape[-2] > 1)
    at_once = max(1, _MASK_ELEMENTS // (batch * heads * keys)) if by_query else rows.shape[2]
    parts = []
    for part in rows.split(at_once, 2):
        mask = inputs.mask
        if inputs.causal:
            mask = part.unsqueeze(3) >= torch.arange(keys, device=part.device)
        elif mask is not None and by_query:
            mask = _at(mask.expand(batch, heads, *mask.shape[-2:]), part)
        q, k, v, mask = pytorch.one_dtype(_at(inputs.q, part), inputs.k, inputs.v, mask)
        # Heads that share keys go in as one: with `enable_gqa`, PyTorch may write out K, V and the scores.
        grouped = (batch, k.shape[1], -1)
        if mask is not None and heads != k.shape[1] and (by_query or mask.shape[-3:-2].numel() > 1):
            mask = mask.expand(*part.shape, keys).reshape(*grouped, keys)
        out = pytorch.exact(Inputs(q.reshape(*grouped, q.shape[3]), k, v, mask, scale=inputs.scale))
        parts.append(out.reshape(q.shape).float())
    return Reference(rows, torch.cat(parts, 2))


def references(inputs: Inputs, turn: int = 0) -> list[Reference]:
    """Of packed sequences, the shortest, which kernels mishandle most, and those whose turn it is."""
    parts = inputs.parts()
    shortest = min(range(len(parts)), key=lambda n: parts[n][1].k.shape[2])
    chosen = {shortest, *((_SEQUENCES * turn + n) % len(parts) for n in range(_SEQUENCES))}
    found = [(parts[n][0], reference(parts[n][1])) for n in chosen]
    return [one._replace(rows=one.rows + start) if start else one for start, one in found]


def worst_error(out: Tensor, wanted: list[Reference]) -> Tensor:
    return functools.reduce(torch.maximum, (error_against(out, one) for one in wanted))


def error_against(out: Tensor, wanted: Reference) -> Tensor:
    """Relative L2 of the worst head, token or row, on a head's scale. Not finite if `out` is not."""
    unit = largest(wanted.values).clamp(min=1e-35)  # keeps the squares within float32
    wrong = norm((_at(out, wanted.rows).float() - wanted.values) / unit, dim=3)
    size = norm(wanted.values / unit, dim=3)
    # A row near zero, as where a head rests on a sink token, is judged against that head's usual row.
    head = norm(size, dim=2, keepdim=True).clamp(min=1e-6)
    usual = head / size.shape[2] ** 0.5
    parts = (
        worst(norm(wrong, dim=2, keepdim=True), head, head),
        worst(norm(wrong, dim=1), norm(size.maximum(usual), dim=1), norm(usual, dim=1)) / _TOKEN_SLACK,
        worst(wrong, size, usual) / _ROW_SLACK,
    )
    return torch.stack(parts).max() + 0 * largest(out)


def in_windows(exact: Attend, x: Inputs) -> Tensor:
    """Exact attention within windows of tokens, for comparing a compiled graph with eager code.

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


def _rows(q: Tensor) -> Tensor:
    """For each head, one query from every block: one that shares its scale with the block's largest.

    An outlier spoils the queries that are quantised with it, and the kernels group 4 to 128 of them.
    """
    queries = q.shape[2]
    block = min(_BLOCK, 1 << (max(1, queries // ROWS).bit_length() - 1))
    peaks = pad(norm(q, torch.inf, dim=3), (0, -queries % block))
    beside = peaks.unflatten(2, (-1, block)).argmax(3) ^ min(_SAME_THREAD, block // 2)
    rows = beside + torch.arange(0, queries, block, device=q.device)
    return rows.clamp(max=queries - 1)


def _at(tensor: Tensor, rows: Tensor) -> Tensor:
    return tensor.gather(2, rows.unsqueeze(3).expand(*rows.shape, tensor.shape[3]))
