"""How far compiled results may be from eager's, and how far they are."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

# Relative L2. Inductor keeps float32 between fused operations where eager rounds after each.
_TOLERANCES = {torch.bfloat16: 3e-2, torch.float16: 5e-3}
_FLOAT32 = 1e-4
_TENSOR_FLOAT32 = 2e-3  # NVIDIA GPUs may multiply float32 with a 10-bit mantissa


def tolerance(dtypes: Iterable[torch.dtype], device: torch.device) -> float:
    """That of the least precise dtype in the graph."""
    least = _TENSOR_FLOAT32 if device.type == "cuda" else _FLOAT32
    return max([least, *(_TOLERANCES.get(dtype, 0.0) for dtype in dtypes)])


def difference(actual: Sequence[Any], expected: Sequence[Any]) -> float:
    """The largest relative error of any pair; infinite if they cannot be compared."""
    if len(actual) != len(expected):
        return math.inf
    return max(map(_error, actual, expected), default=0.0)


def same(a: Tensor, b: Tensor) -> bool:
    return torch.equal(a, b) or (a.is_floating_point() and _error(a, b) == _error(b, a) == 0)


def _error(actual: Any, expected: Any) -> float:
    if not isinstance(expected, Tensor):
        return 0.0 if actual == expected else math.inf
    if not isinstance(actual, Tensor) or (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if not (expected.is_floating_point() or expected.is_complex()):
        return 0.0 if torch.equal(actual, expected) else math.inf
    if expected.element_size() < 4:
        actual, expected = actual.float(), expected.float()
    size = float(torch.linalg.vector_norm(expected.detach()))
    if not math.isfinite(size):
        # Masks hold infinities and huge numbers by design. NaN from eager proves nothing either way.
        usable = expected.abs() < 1e15
        if not torch.equal(actual[expected.isinf()], expected[expected.isinf()]):
            return math.inf
        return _error(actual[usable], expected[usable])
    error = float(torch.linalg.vector_norm(actual.detach() - expected.detach())) / max(size, 1e-30)
    return error if math.isfinite(error) else math.inf
