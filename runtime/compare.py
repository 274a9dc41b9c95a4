"""Compare a result with the plain path's, a slice at a time, and say how far compiled code may be off."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

# Relative L2. Inductor keeps float32 between fused operations where eager rounds after each.
_TOLERANCES = {torch.bfloat16: 3e-2, torch.float16: 5e-3}
_FLOAT32 = 1e-4
_TENSOR_FLOAT32 = 2e-3  # NVIDIA GPUs may multiply float32 with a 10-bit mantissa
# One token or channel may be this many times further off than the whole. docs/compile.md gives the healthy
# errors behind these.
_PART_SLACK = 2.5

SLICE = 2**20  # elements
SLICE_BYTES = 16 * SLICE  # what comparing one takes
_FEWEST = 8  # elements in a token or a channel; the error of fewer is mostly chance


def tolerance(dtypes: Iterable[torch.dtype], device: torch.device) -> float:
    """That of the least precise dtype in the graph."""
    least = _TENSOR_FLOAT32 if device.type == "cuda" else _FLOAT32
    return max([least, *(_TOLERANCES.get(dtype, 0.0) for dtype in dtypes)])


def worst(wrong: Tensor, size: Tensor, usual: Tensor | None = None) -> Tensor:
    """The largest relative error of some parts, from the norms of each one's error and of its right value.

    A part that is smaller than `usual`, as where terms cancel, is judged against that; by default it is the
    median. The answer stays on the device, and is infinite if a norm is not finite.
    """
    if usual is None:
        usual = size.where(size > 0, math.nan).nanmedian().nan_to_num(1e-30)
    return (wrong / size.maximum(usual)).nan_to_num(math.inf, math.inf).max()


def difference(actual: Sequence[Any], expected: Sequence[Any]) -> float:
    """The worst relative error of a pair, or of a token or channel on that scale; infinite if unlike.

    `expected` may be on another device.
    """
    if len(actual) != len(expected):
        return math.inf
    return max(map(_error, actual, expected), default=0.0)


def same(a: Tensor, b: Tensor) -> bool:
    """NaN equals NaN here."""
    return all(
        torch.equal(x, y) or bool(((x == y) | ((x != x) & (y != y))).all()) for x, y in slices(a, b, a.ndim)
    )


def movement(results: Iterable[Any], inputs: Iterable[Tensor]) -> float:
    """How much of a usual token the graph's own work makes up; the rest is an input that it passed on.

    A fault in that work shows in the result only in this proportion.
    """
    shares = [1.0]
    for before in inputs:
        for after in results:
            if _is_real(after) and _is_real(before) and after.shape == before.shape:
                start = _token_start(after)
                moved, size = _norms(*next(slices(before, after, start)), start)[0]
                shares.append(float((moved / size).nan_to_num(1.0).median()))
    return min(shares)


def _is_real(value: Any) -> bool:
    return (
        isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex()) and value.numel() > 0
    )


def _error(actual: Any, expected: Any) -> float:
    if not isinstance(expected, Tensor):
        return 0.0 if actual == expected else math.inf
    if not isinstance(actual, Tensor) or (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if not _is_real(expected):
        return 0.0 if same(actual, expected) else math.inf
    start = _token_start(expected)
    tokens, channels = [], torch.zeros(())
    for pair in slices(actual, expected, start):
        by_token, by_channel = _norms(*pair, start)
        tokens.append(by_token)
        channels = channels.hypot(by_channel)
    # One huge activation hides nothing in the other tokens, nor one huge channel in the other channels.
    by_token = torch.cat(tokens, 1)
    parts = (by_token, channels) if by_token.shape[1] >= _FEWEST and start else (by_token,)
    whole = worst(*by_token.double().norm(dim=1, keepdim=True))
    return max(float(whole), *(float(worst(*part)) / _PART_SLACK for part in parts))


def _token_start(tensor: Tensor) -> int:
    """The first of the dimensions that make up a token: the last one, unless that is too short."""
    return next((dim for dim in range(tensor.ndim - 1, 0, -1) if math.prod(tensor.shape[dim:]) >= _FEWEST), 0)


def slices(a: Tensor, b: Tensor, whole_from: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Matching parts, on `a`'s device. Dimensions from `whole_from` on stay whole, unless that is 0."""
    dim = next((dim for dim in range(whole_from or a.ndim) if a.size(dim) > 1), None)
    if dim is None or a.numel() <= SLICE:
        yield a.detach(), b.detach().to(a.device)
        return
    step = max(1, SLICE * a.size(dim) // a.numel())
    for x, y in zip(a.split(step, dim), b.split(step, dim), strict=True):
        yield from slices(x, y, whole_from)


def _norms(actual: Tensor, expected: Tensor, start: int) -> tuple[Tensor, Tensor]:
    """The norms of the difference and of `expected`, stacked, for each token and for each channel."""
    wide = torch.promote_types(expected.dtype if expected.element_size() > 1 else torch.half, torch.float32)
    expected = expected.to(wide)
    wrong = actual.to(wide, copy=True).sub_(expected)
    if not torch.linalg.vector_norm(expected).isfinite():
        # Masks hold infinities and huge numbers by design. NaN from eager proves nothing either way.
        unusable = ~(expected.abs() < 1e15)
        wrong.masked_fill_(unusable & ~(expected.isinf() & (actual.to(wide) != expected)), 0)
        expected = expected.masked_fill(unusable, 0)
    pair = [part.reshape(-1, math.prod(part.shape[start:])) for part in (wrong, expected)]
    by_token = torch.stack([torch.linalg.vector_norm(part, dim=1) for part in pair]).cpu()
    if not start:  # a single token, which may have been cut
        return by_token, torch.zeros(())
    return by_token, torch.stack([torch.linalg.vector_norm(part, dim=0) for part in pair]).cpu()
