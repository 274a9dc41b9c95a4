"""`sageattn_varlen`: sequences of several lengths, packed along the first dimension."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..attention import verify
from ..attention.call import Inputs
from ..attention.selection import Route
from .sage_calls import Request, function_for
from .session import session

_COMPARED = 4  # sequences of one call: upscalers pack hundreds of windows

Sequence = tuple[slice, Inputs]  # with its rows of q


def sequences(request: Request) -> list[Sequence]:
    """It waits for the device, which holds the lengths."""
    option = request.options.get
    scale = option("scale") if option("sm_scale") is None else option("sm_scale")
    bounds = (itertools.pairwise(request.options[f"cu_seqlens_{side}"].tolist()) for side in "qk")
    found = []
    for rows, keys in zip(*bounds, strict=True):
        q, k, v = _part(request.q, *rows), _part(request.k, *keys), _part(request.v, *keys)
        if q.numel() and k.numel():
            found.append((slice(*rows), Inputs(q, k, v, None, bool(option("is_causal")), scale, True)))
    return found


def verified(request: Request, route: Route, parts: list[Sequence], turn: int) -> tuple[Tensor, float]:
    """The library's result, and the worst error among the sequences whose turn it is."""
    out = request.as_asked(not route.source.kernel.smooths_k)
    chosen = (parts[n] for n in {(_COMPARED * turn + n) % len(parts) for n in range(_COMPARED)})
    errors = [verify.error_against(_part(out, at.start, at.stop), verify.reference(x)) for at, x in chosen]
    return out, float(torch.stack(errors).max() + 0 * verify.largest(out[: parts[-1][0].stop]))


def one_by_one(request: Request, serve: Callable[[Request], Any]) -> Tensor:
    """On the Triton kernel, whose packed form was asked for."""
    choice = "sage2_fp16_triton" if "sage2_fp16_triton" in session.originals else "sageattention"
    function, out = function_for(choice, session.originals[choice]), request.q.new_zeros(request.q.shape)
    for rows, x in sequences(request):
        options = {"is_causal": x.causal, "sm_scale": x.scale}
        out[rows] = serve(Request(function, x.q, x.k, x.v, options))[0].transpose(0, 1)
    return out


def _part(packed: Tensor, start: int, end: int) -> Tensor:
    return packed[start:end].transpose(0, 1).unsqueeze(0)
