"""Judge a kernel's output. Both checks give a tensor, so that the caller decides when to wait for it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .backends import pytorch
from .call import Call, Inputs

ROWS = 64  # at least
# The most queries that share one INT8 scale, in any of the kernels.
_BLOCK = 128
# Sage 2's per-thread quantisation gives every eighth query the same scale (triton/quant_per_thread.py).
_SAME_THREAD = 8
# A smaller part scatters more, so it may be this many times further off than a head. docs/attention.md
# gives the healthy errors behind these.
_TOKEN_SLACK, _ROW_SLACK = 2.5, 4.0
_MASK_ELEMENTS = 2**24


class Reference(NamedTuple):
    """Exact attention on some queries of each head. It holds none of the call's inputs."""

    rows: Tensor
    values: Tensor


def largest(out: Tensor) -> Tensor:
    """One pass that is finite only if every element is. A sum could overflow in float16."""
    return torch.linalg.vector_norm(out, torch.inf)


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
        parts.append(pytorch.exact(q, k, v, mask, False, inputs.scale, heads != k.shape[1]).float())
    return Reference(rows, torch.cat(parts, 2))


def error(out: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, call: Call) -> Tensor:
    """`error_against`, with the inputs one by one."""
    return error_against(out, reference(Inputs(q, k, v, mask, call.causal, call.scale)))


def error_against(out: Tensor, wanted: Reference) -> Tensor:
    """Relative L2 of the worst head, token or row, on a head's scale. NaN if `out` is not finite."""
    unit = largest(wanted.values).clamp(min=1e-35)  # keeps the squares within float32
    wrong = ((_at(out, wanted.rows).float() - wanted.values) / unit).square().sum(3)
    size = (wanted.values / unit).square().sum(3)
    # A row near zero, as where a head rests on a sink token, is judged against that head's usual row.
    usual = size.mean(2, keepdim=True).clamp(min=1e-12)
    size = size.maximum(usual)
    squares = (
        (wrong.mean(2, keepdim=True) / usual).max(),
        (wrong.sum(1) / size.sum(1)).max() / _TOKEN_SLACK**2,
        (wrong / size).max() / _ROW_SLACK**2,
    )
    return torch.stack(squares).max().sqrt() + 0 * largest(out)


def _rows(q: Tensor) -> Tensor:
    """For each head, one query from every block: one that shares its scale with the block's largest.

    An outlier spoils the queries that are quantised with it, and the kernels group 4 to 128 of them.
    """
    queries = q.shape[2]
    block = min(_BLOCK, 1 << (max(1, queries // ROWS).bit_length() - 1))
    peaks = pad(torch.linalg.vector_norm(q, torch.inf, dim=3), (0, -queries % block))
    beside = peaks.unflatten(2, (-1, block)).argmax(3) ^ min(_SAME_THREAD, block // 2)
    rows = beside + torch.arange(0, queries, block, device=q.device)
    return rows.clamp(max=queries - 1)


def _at(tensor: Tensor, rows: Tensor) -> Tensor:
    return tensor.gather(2, rows.unsqueeze(3).expand(*rows.shape, tensor.shape[3]))
