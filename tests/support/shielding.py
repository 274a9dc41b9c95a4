"""Read what the shield did."""

from types import SimpleNamespace

import torch

from accelguard import shield
from accelguard.attention.backends.base import on_the_cpu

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
    return on_the_cpu(function.accelguard_original)(q, own_k, v, *args, **kwargs)
