"""What one model step holds until its single check, and what it needs in order to be redone."""

import math
import threading
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .call import Reason
from .layers import Layer
from .usage import Served, Usage


class StartOver(BaseException):
    """Earlier steps may be wrong too. Not an Exception, so that no sampler swallows it."""


@dataclass(slots=True)
class Step:
    paused: Reason | None  # why no fast kernel may run in this step
    verify: bool  # compare with exact attention, and do not only watch for non-finite values
    at_once: bool  # wait for each call's verification
    outcomes: list[Served | Reason] = field(default_factory=list)
    watched: list[tuple[Layer, Tensor, bool]] = field(default_factory=list)  # True: an error, not a maximum

    def first_failure(self, tolerance: float, usage: Usage) -> tuple[Layer, float] | None:
        """The step's one wait for the device. Later failures may only follow from the first."""
        if not self.watched:
            return None
        device = self.watched[0][1].device
        scores = torch.stack([score.to(device) for _, score, _ in self.watched]).tolist()
        for (layer, _, verified), score in zip(self.watched, scores, strict=True):
            if not math.isfinite(score) or (verified and score > tolerance):
                return layer, score
            layer.unverified = not verified
            if verified:
                usage.accept(score)
        return None


class Current(threading.local):
    """ComfyUI runs one model on several GPUs from several threads."""

    step: Step | None = None


def copy_of_arguments(value: Any, depth: int = 0) -> Any:
    """A copy of arguments that survives a first run: UNets pop from their ControlNet lists, for one.

    Only the direct tensors are cloned. Deeper ones can be weights, which no step changes.
    """
    if isinstance(value, Tensor):
        return value.clone() if depth <= 2 else value
    if type(value) in (list, tuple):
        return type(value)(copy_of_arguments(item, depth + 1) for item in value)
    if type(value) is dict:
        return {key: copy_of_arguments(item, depth + 1) for key, item in value.items()}
    return value
