"""Where results leave their least and greatest value, which are finite only if all are.

The slots lie in a few shared tensors. So a call allocates nothing, and a step's slots are read as one.
"""

import math
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

Ends = tuple[int, ...]

LEAST, GREATEST = BOTH = (0, 1)

_NUMBERS = 128  # in one tensor


@dataclass(eq=False, slots=True)
class Slot:
    out: tuple[Any, Any]
    start: int  # in what `Extremes.read` gives
    home: list["Slot"]
    ends: Ends = BOTH  # those that count

    def values(self, read: Sequence[float]) -> list[float]:
        return [read[self.start + end] for end in self.ends]


class Extremes:
    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._free: dict[object, list[Slot]] = defaultdict(list)  # by dtype and device
        self._lock = threading.Lock()

    def note(
        self, tensor: Any, unrecorded: Callable[[], AbstractContextManager[object]], ends: Ends = ()
    ) -> Slot:
        """The slot is the caller's until it is released. With no `ends`, a value may lose its sign."""
        torch, free = sys.modules["torch"], self._free[tensor.dtype, tensor.device]
        try:
            slot = free.pop()
        except IndexError:
            with unrecorded():  # The slots outlive their block.
                slot = self._grow(tensor, free)
        tensor, slot.ends = tensor.detach() if tensor.requires_grad else tensor, ends or BOTH
        if tensor.is_contiguous():  # or this would copy it
            torch.aminmax(tensor, out=slot.out)
        elif ends:
            torch.amin(tensor, out=slot.out[LEAST])
            torch.amax(tensor, out=slot.out[GREATEST])
        else:
            torch.linalg.vector_norm(tensor, math.inf, out=slot.out[GREATEST])
            slot.ends = (GREATEST,)
        return slot

    def read(self, *also: Any) -> list[float]:
        """The one wait for the device. `also` are tensors of one number, whose values come last."""
        join, parts = sys.modules["torch"].hstack, [*self._tensors, *also]
        try:
            together = join(parts)
        except RuntimeError:  # A model may lie on several devices.
            together = join([part.to(parts[0].device) for part in parts])
        return together.tolist()

    def _grow(self, like: Any, free: list[Slot]) -> Slot:
        torch = sys.modules["torch"]
        with self._lock, torch.inference_mode(False):  # or they could be written only in that mode
            tensor = torch.zeros(_NUMBERS, dtype=like.dtype, device=like.device)
            start, numbers = _NUMBERS * len(self._tensors), tensor.unbind()
            self._tensors.append(tensor)
        first, *others = (Slot(numbers[n : n + 2], start + n, free) for n in range(0, _NUMBERS, 2))
        free += others
        return first


def release(slots: Iterable[Slot]) -> None:
    for slot in slots:
        slot.home.append(slot)


def is_spoilt(read: Sequence[float], results: Iterable[Slot], inputs: Iterable[Slot]) -> bool:
    """NaN or infinity that came in explains anything. Minus infinity, as in a mask, explains only itself."""
    came_in = [value for slot in inputs for value in slot.values(read)]
    made = (value for slot in results for value in slot.values(read) if not math.isfinite(value))
    return all(value < math.inf for value in came_in) and any(value not in came_in for value in made)
