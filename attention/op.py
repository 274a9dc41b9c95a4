"""The guard as one opaque operator, so that its checks, counts and fallback live on in compiled code."""

from torch import Tensor

from ..runtime import operators
from .call import Inputs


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
    out = guard.serve(inputs, low_precision)
    if out is None:
        out = guard.exact(inputs)
    # Inductor asserts the layout that was promised. Models merge the heads next, which this one makes free.
    return out.transpose(1, 2).contiguous().transpose(1, 2)


def _promise(handle: Tensor, q: Tensor, k: Tensor, v: Tensor, *rest: object) -> Tensor:
    return q.new_empty(q.shape[0], q.shape[2], q.shape[1], v.shape[3]).transpose(1, 2)


attention = operators.define("attention", _attention, _promise)
