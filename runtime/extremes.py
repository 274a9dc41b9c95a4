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
Unrecorded = Callable[[], AbstractContextManager[object]]  # see `Host`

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


Noter = Callable[[Any], Slot]


class Extremes:
    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._free: dict[object, list[Slot]] = defaultdict(list)  # by dtype and device
        self._lock = threading.Lock()

    def note(self, tensor: Any, unrecorded: Unrecorded, ends: Ends = ()) -> Slot:
        """The slot is the caller's until it is released. With no `ends`, a value may lose its sign."""
        return self.noter(tensor, unrecorded, ends)(tensor)

    def noter(self, like: Any, unrecorded: Unrecorded, ends: Ends = ()) -> Noter:
        """`note`, for tensors that all have this one's dtype, device, layout and need for gradients."""
        free = self._free[like.dtype, like.device]
        if like.is_contiguous():  # or this would copy it
            fill, ends = sys.modules["torch"].aminmax, ends or BOTH
        else:
            fill, ends = (_each_end, ends) if ends else (_magnitude, (GREATEST,))

        def note(tensor: Any) -> Slot:
            try:
                slot = free.pop()
            except IndexError:
                with unrecorded():  # The slots outlive their block.
                    slot = self._grow(tensor, free)
            fill(tensor, out=slot.out)
            slot.ends = ends
            return slot

        return (lambda tensor: note(tensor.detach())) if like.requires_grad else note

    def read(self) -> list[float]:
        """The one wait for the device."""
        parts = self._tensors
        if len(parts) > 1:  # A model may lie on several devices.
            parts = [sys.modules["torch"].cat([part.to(parts[0].device) for part in parts])]
        return parts[0].tolist() if parts else []

    def _grow(self, like: Any, free: list[Slot]) -> Slot:
        torch = sys.modules["torch"]
        with self._lock, torch.inference_mode(False):  # or they could be written only in that mode
            tensor = torch.zeros(_NUMBERS, dtype=like.dtype, device=like.device)
            start, numbers = _NUMBERS * len(self._tensors), tensor.unbind()
            self._tensors.append(tensor)
        first, *others = (Slot(numbers[n : n + 2], start + n, free) for n in range(0, _NUMBERS, 2))
        free += others
        return first


def _each_end(tensor: Any, out: tuple[Any, Any]) -> None:
    sys.modules["torch"].amin(tensor, out=out[LEAST])
    sys.modules["torch"].amax(tensor, out=out[GREATEST])


def _magnitude(tensor: Any, out: tuple[Any, Any]) -> None:
    sys.modules["torch"].linalg.vector_norm(tensor, math.inf, out=out[GREATEST])


def release(slots: Iterable[Slot]) -> None:
    for slot in slots:
        slot.home.append(slot)


def is_spoilt(read: Sequence[float], results: Iterable[Slot], inputs: Iterable[Slot]) -> bool:
    """NaN or infinity that came in explains anything. Minus infinity, as in a mask, explains only itself."""
    came_in = [value for slot in inputs for value in slot.values(read)]
    made = (value for slot in results for value in slot.values(read) if not math.isfinite(value))
    return all(value < math.inf for value in came_in) and any(value not in came_in for value in made)
