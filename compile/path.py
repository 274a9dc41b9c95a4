"""One kind of block as a fast path, and each of its graphs as a place, in one run.

Graphs outlive jobs and are shared between models, so they find the running path through the context.
"""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ..faults import Verdict, errors, say
from ..runtime.extremes import Noter, Slot, release
from ..runtime.guard import Guard
from ..runtime.path import FastPath
from ..runtime.run import Place
from ..store import verdicts
from .toolchain import Toolchain
from .verification import WRONG, Evidence

SHORT_OF_MEMORY = "compile-short-of-memory"
UNTRACEABLE = "dynamo-unsupported"

NotFinite = dict[tuple[int, int], float]  # by a watched tensor's number, and its end


class GraphPlace(Place):
    """One graph at one size."""

    path: "BlockPath"

    def __init__(self, path: "BlockPath", graph: object = None, size: Evidence | None = None) -> None:
        super().__init__(path.guard)
        self.path, self.graph, self.size = path, graph, size or Evidence(None)
        self.settled = False  # Its calls are no longer compared with uncompiled code.
        self.asked: int | None = None  # the step in which it last had no code
        self.first_call = self.runs = 0
        self.not_verified = ""  # why it cannot be compared
        self.excused: set[int] = set()  # the results in which uncompiled code has NaN too
        self.timings: list[tuple[float, float]] = []  # this job's: compiled and uncompiled seconds
        self._noters: dict[int, Noter] | None = None

    def settle(self, not_verified: str = "") -> None:
        self.not_verified = self.not_verified if self.settled else not_verified
        self.settled, self.path.state = True, "in use"

    def note(self, result: Sequence[Any], args: Sequence[Any]) -> list[Slot]:
        """The extremes of the watched tensors."""
        values = (*result, *args)
        if self._noters is None:
            noter, unrecorded = self.guard.run.extremes.noter, self.guard.host.unrecorded
            watched = (self.size.watched or {}).items()
            self._noters = {
                n: noter(values[n], unrecorded, ends) for n, ends in watched if n not in self.excused
            }
        return [note(values[n]) for n, note in self._noters.items()]

    def not_finite(self, result: Sequence[Any], args: Sequence[Any]) -> NotFinite:
        """It waits for the device."""
        slots = self.note(result, args)
        read, pairs = self.guard.run.extremes.read(), zip(self._noters or (), slots, strict=True)
        found = {(n, end): read[slot.start + end] for n, slot in pairs for end in slot.ends}
        release(slots)
        return {key: value for key, value in found.items() if not math.isfinite(value)}

    def excuse(self, found: NotFinite) -> None:
        """For values that are not the compiler's doing. Infinity may be by design, as in a mask."""
        watched = (self.size.watched or {}).items()
        left = {n: tuple(e for e in ends if not math.isinf(found.get((n, e), 0))) for n, ends in watched}
        self.size.watched = {n: ends for n, ends in left.items() if ends}
        self._noters = None
        if nan := {n for (n, _), value in found.items() if math.isnan(value)}:
            self.excused |= nan
            self.guard.run.not_finite.append(say("compile.gave-nan", block=self.path.subject.label))

    def found_late(self) -> None:
        if self.path.verdict.fault != WRONG:
            verdicts.remember(self.path.subject, Verdict(facts="careful"))


@dataclass(eq=False)
class BlockPath(FastPath):
    guard: Guard
    toolchain: Toolchain
    kind: str  # the same in every run of this model
    blocks: int
    opaque_layers: int  # in each block
    calls: int = 0
    step: int = 0  # Compiled code takes over only at the start of one.
    from_step: int | None = None  # the first after which no graph was still to come
    places: dict[object, GraphPlace] = field(default_factory=dict)
    build_here: str = ""  # why a graph must be traced again, to be built in this process
    failure: Verdict | None = None  # met inside a block's call, and acted on after it
    remember: bool = True  # the failure
    shortages: int = 0  # of memory, in running a graph
    traces: int = 0  # frames
    built: int = 0  # graphs
    error: float | None = None  # the largest that verification accepted
    compile_seconds: float = 0.0
    verify_seconds: float = 0.0

    @property
    def awaits_code(self) -> bool:
        return self.state != "given up" and any(place.asked == self.step for place in self.places.values())

    def fail(self, verdict: Verdict, remember: bool = True) -> None:
        if not self.failure:
            self.failure, self.remember = verdict, remember

    def ran_short(self) -> None:
        """Once may be chance. After that, each call would pay for a run that cannot finish."""
        self.shortages += 1
        if self.shortages > 1:
            self.fail(Verdict(SHORT_OF_MEMORY, "memory ran out twice, where uncompiled code had enough"))

    def caught(self, error: Exception, fault: str) -> None:
        """For an error in tracing or building. A cancel goes on as itself, however it was wrapped."""
        if cancel := errors.cancel_in(error):
            raise cancel from None
        failure = self.guard.failure_of(self, error, fault)
        self.fail(
            Verdict(SHORT_OF_MEMORY, errors.headline(error)) if failure.out_of_memory else failure.verdict
        )

    def discard(self, place: GraphPlace, verdict: Verdict, whole: bool) -> None:
        """Give up, and have the run go back over the step, or with `whole` over all that it has done."""
        self.fail(verdict, remember=whole)
        self.guard.give_up(self, verdict, remember=whole)
        self.guard.run.discard(place, verdict.evidence, whole)


active: ContextVar[BlockPath | None] = ContextVar("path", default=None)
