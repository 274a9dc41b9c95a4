"""The guard as one opaque operator, so that its checks, counts and fallback live on in compiled code."""

import hashlib
import itertools
import weakref
from typing import Any

import torch
from torch import Tensor

from ..isolation import rehearsal

# A clone and a wheel may both be loaded, and each needs an operator that finds its own guards.
_NAME = "attention_" + hashlib.sha256(__name__.encode(errors="replace")).hexdigest()[:8]

_guards: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


def handle_for(guard: object) -> Tensor:
    """A tensor, because a number would be built into the graph and each new guard would recompile."""
    number = next(_numbers)
    _guards[number] = guard
    return torch.tensor([number], device="cpu")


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
    guard = _guards[handle.tolist()[0]]
    out = None if rehearsal.active() else guard.attempt(q, k, v, mask, causal, scale, gqa, low_precision)
    if out is None:
        out = guard.exact(q, k, v, mask, causal, scale, gqa)
    # Inductor asserts the layout that was promised. Models merge the heads next, which this one makes free.
    return out.transpose(1, 2).contiguous().transpose(1, 2)


def _promise(handle: Tensor, q: Tensor, k: Tensor, v: Tensor, *rest: object) -> Tensor:
    return q.new_empty(q.shape[0], q.shape[2], q.shape[1], v.shape[3]).transpose(1, 2)


_library = torch.library.Library("accelguard", "FRAGMENT")
if not hasattr(torch.ops.accelguard, _NAME):
    # Replaying a CUDA graph would skip the Python inside the operator.
    _tags = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()
    _library.define(_NAME + torch.library.infer_schema(_attention, mutates_args=()), tags=_tags)
    _library.impl(_NAME, _attention, "CompositeExplicitAutograd")
    torch.library.register_fake(f"accelguard::{_NAME}", _promise, lib=_library)

attention = getattr(torch.ops.accelguard, _NAME).default
