"""Read what the shield did."""

from types import SimpleNamespace

import torch

from accelguard import shield
from accelguard.attention.backends.base import said_to_be_cuda

from .sage import ran


def finished(guard="attention"):
    """Ends the run. `ran`, `faults` and the like take the result."""
    (status,) = (status for status in shield.finish() if status.guard == guard)
    return SimpleNamespace(status=lambda: status)


def served():
    return ran(finished())


def bare(function, q, k, v, *args, **kwargs):
    """The library's result with no shield. It may overwrite k, so it gets a copy with the same strides."""
    own_k = torch.empty_strided(k.shape, k.stride(), dtype=k.dtype).copy_(k)
    return function.accelguard_original(said_to_be_cuda(q), own_k, v, *args, **kwargs).as_subclass(
        torch.Tensor
    )
