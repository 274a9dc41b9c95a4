"""Where settled results leave their least and greatest value, which are finite only if all are.

Each place has a slot in a shared tensor. So a call allocates nothing, and a step's slots are read as one.
"""

import sys
from typing import Any

Slot = tuple[Any, Any]

_SLOTS = 64  # in one tensor


class Extremes:
    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._free: dict[object, list[Any]] = {}  # rows, by dtype and device

    def slot_for(self, result: Any) -> Slot:
        torch, free = sys.modules["torch"], self._free.setdefault((result.dtype, result.device), [])
        with torch.inference_mode(False):  # or it could be written only in that mode
            if not free:
                self._tensors.append(torch.zeros(_SLOTS, 2, dtype=result.dtype, device=result.device))
                free.extend(self._tensors[-1].unbind())
            return free.pop().unbind()

    def scores(self) -> list[Any]:
        return [tensor.abs().max() for tensor in self._tensors]

    def clear(self) -> None:
        for tensor in self._tensors:
            tensor.zero_()
