"""torch's own attention. Every model calls it, so it is looked at only once a step has gone wrong."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..attention.backends import pytorch
from ..attention.call import Inputs
from ..faults import errors
from ..runtime.not_finite import largest
from ..runtime.swapping import swapped
from . import conventions
from .wrappers import standing_for

NAME = "scaled_dot_product_attention"


@contextlib.contextmanager
def suspected() -> Iterator[None]:
    """From the first call that fails on finite inputs, the dispatcher serves them all."""
    function, is_caught = conventions.function("pytorch_default", _operator), False

    def spy(query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        nonlocal is_caught
        if not is_caught:
            try:
                out = _operator(query, key, value, *args, **kwargs)
                if _is_finite(out) or not all(map(_is_finite, (query, key, value))):
                    return out
            except RuntimeError as error:
                if errors.is_out_of_memory(error):
                    raise
            is_caught = True
            stack.enter_context(swapped([(vars(pytorch), "plain_attention", _by_hand)]))
        return function.call(query, key, value, args, kwargs)

    ours = standing_for(pytorch.OPERATOR, torch.compiler.disable(spy))
    with swapped([(vars(torch.nn.functional), NAME, ours)]), contextlib.ExitStack() as stack:
        yield


def _is_finite(tensor: Tensor) -> bool:
    return not tensor.numel() or bool(largest(tensor).isfinite())


def _operator(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """torch's own has no signature to read."""
    return pytorch.OPERATOR(q, k, v, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)


def _by_hand(q: Tensor, k: Tensor, v: Tensor, mask: Any, dropout: float, causal: bool, **rest: Any) -> Tensor:
    if dropout or q.ndim != 4:
        return pytorch.OPERATOR(q, k, v, mask, dropout, causal, **rest)
    return pytorch.by_hand(Inputs(q, k, v, mask, causal, rest["scale"]))
