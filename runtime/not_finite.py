"""Find NaN and infinity, and act on a result that holds them through no fast path's fault."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..faults import Verdict
from .guard import Guard

ALL_ITEMS, SOME_ITEMS = "sampler-not-finite", "batch-item-not-finite"
IN_THE_INPUT = "attention-not-the-cause"


def largest(tensor: Tensor) -> Tensor:
    """One pass on the device that is finite only if every element is. A sum could overflow in float16."""
    return torch.linalg.vector_norm(tensor, math.inf)


def bad_items(batch: Tensor) -> list[int]:
    """Counted from 1. It waits for the device."""
    if not (batch.is_floating_point() and batch.numel()):
        return []
    batch, rest = torch.atleast_1d(batch)[..., None], tuple(range(1, max(1, batch.ndim) + 1))
    finite = batch.amax(rest).isfinite() & batch.amin(rest).isfinite()  # with no tensor of the batch's size
    return [number for number, good in enumerate(finite.tolist(), 1) if not good]


def report(guard: Guard, label: str, bad: list[int], items: int, origin: Callable[[], str]) -> None:
    """Stop the job, unless some items of the batch are good and the user lets it go on."""
    for other in guard.run.guards:
        other.withdraw(IN_THE_INPUT)  # This says more, and has the right fix.
    if len(bad) == items:
        raise guard.stop(label, Verdict(ALL_ITEMS, f"the result holds NaN or infinity. {origin()}"))
    named = f"item{'s' * (len(bad) > 1)} {', '.join(map(str, bad))} of {items}"
    guard.fall_back(label, Verdict(SOME_ITEMS, f"NaN or infinity in {named}. {origin()}"))
