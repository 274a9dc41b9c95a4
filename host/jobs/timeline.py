"""Where a job's time goes. Nothing here waits for the device."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ...store.queue import Place

_POINTS = 100  # of the plot


@dataclass
class Timeline:
    place: Place = field(default_factory=Place)
    phases: Counter[str] = field(default_factory=Counter)
    steps: list[tuple[str, float, int]] = field(default_factory=list)  # each with its node, seconds and bytes
    moved: float = field(default_factory=time.monotonic)  # the last sign of progress
    loading: float = 0.0  # seconds in which the running node has had models loaded
    gpu_bytes: int = 0  # the watcher's latest reading
    _bar: Any = None
    _ticked: float = 0.0

    def enter(self, node: str, node_type: str) -> None:
        self.place, self.moved, self.loading, self._bar = Place(node, node_type), time.monotonic(), 0.0, None

    def leave(self, phase: str, seconds: float) -> None:
        self.phases.update({"loading": self.loading})
        self.phases.update({phase: max(0.0, seconds - self.loading)})
        self.moved, self._bar = time.monotonic(), None

    def failed_in(self, node: str, node_type: str) -> None:
        """ComfyUI may have failed before the node ran."""
        if node_type and node != self.place.node:
            self.place = Place(node, node_type)

    def skip(self) -> None:
        """This step is replayed, so its time tells nothing."""
        self._bar = None

    def moved_on(self) -> None:
        self.moved = time.monotonic()

    def tick(self, bar: Any, value: int, total: int, held: int) -> None:
        """Of a sampler. A bar's first step holds the loading, and is not timed."""
        now, place = time.monotonic(), self.place
        if bar is self._bar and value == place.step + 1:
            self.steps.append((place.node, now - self._ticked, self.gpu_bytes or held))
        self.place, self._ticked, self._bar = Place(place.node, place.node_type, value, total), now, bar

    def seconds_of(self, node: str) -> list[float]:
        return [seconds for at, seconds, _ in self.steps if at == node]

    def plot(self) -> list[list[float]]:
        """Seconds and megabytes. Of more steps than points, each point is the worst of several."""
        each = -(-len(self.steps) // _POINTS) or 1
        groups = (self.steps[first : first + each] for first in range(0, len(self.steps), each))
        return [[round(max(s[1] for s in some), 4), max(s[2] for s in some) >> 20] for some in groups]
