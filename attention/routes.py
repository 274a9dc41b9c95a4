"""A route: one kernel's way to serve one kind of call."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import torch

from ..faults import Verdict, say
from ..runtime.guard import Guard
from ..runtime.path import FastPath
from . import repairs
from .backends.base import Attend, Kernel
from .call import Call, Device, Reason, Terms
from .usage import Served, served_as

NO_KERNEL = Reason("not-faster", say("reason.no-kernel"))


@dataclass(eq=False)
class Candidate(FastPath):
    """A kernel on a device."""

    kernel: Kernel
    device: Device
    failures: dict[str, Verdict] = field(default_factory=dict)  # by the trial's variant
    stands_in: bool = False  # for the kernels that were chosen, once they have failed


@dataclass(eq=False)
class Route:
    source: Candidate
    call: Call
    dtype: torch.dtype
    suspicion: Reason | None = None
    as_asked: bool = False  # the library's function with the caller's own arguments, and no repair
    proven: bool = False  # it has run in this run of the guard
    passed: bool = False
    misses: int = 0
    broken: Reason | None = None  # why it is given up for every layer
    speed: tuple[float, float] | None = None  # seconds for it and for exact attention, where measured
    # Layers share these, so that a step's calls stay in the processor's cache.
    _built: dict[Hashable, tuple[Attend, tuple[str, ...]]] = field(default_factory=dict, init=False)

    def build(self, **options: bool) -> tuple[Attend, Served]:
        """`options` are those of `repairs.needed`."""
        kernel, device = self.source.kernel, self.source.device
        if (key := tuple(options.items())) not in self._built:
            self._built[key] = (
                (lambda x: x.asked.run(x, not kernel.smooths_k), ())  # type: ignore[union-attr]
                if self.as_asked
                else repairs.repaired(kernel, self.call, device, self.dtype, **options)
            )
        attend, codes = self._built[key]
        interpreted = device.interpreted and kernel.library == "SageAttention"
        return attend, served_as(kernel.name, kernel.label, codes, interpreted, self.suspicion, self.speed)

    def is_safe(self, asked: Terms) -> bool:
        """A wrong result would be caught: this rules out reading out of bounds, or a trap."""
        kernel = self.source.kernel
        if kernel.checks_input:
            return asked.understood and set(self.call.dtypes) <= set(kernel.dtypes)
        float32 = kernel.takes_float32 and set(self.call.dtypes) == {torch.float32}
        harmless = {"smooth-k", *["head-size"] * kernel.pads_heads, *["dtype"] * float32}
        needed = {code for code, _ in repairs.needed(kernel, self.call, self.dtype)}
        return asked.understood and needed <= harmless and kernel.survives(asked.options)

    def unrepaired(self) -> "Route":
        subject = replace(self.source.subject, label=f"{self.source.kernel.label}, as it was called")
        return replace(self, source=replace(self.source, subject=subject), as_asked=True)


class Routes:
    """In order of trial. Each is found when it is first needed, since that may take a trial."""

    def __init__(self, more: Iterable[Route | Reason]) -> None:
        self._found: list[Route] = []
        self._more: Iterator[Route | Reason] = iter(more)
        self._reason: Reason | None = None

    @property
    def reason(self) -> Reason:
        """What to say if there are none: the first that was given."""
        return self._reason or NO_KERNEL

    def at(self, place: int) -> Route | None:
        while place >= len(self._found) and (one := next(self._more, None)):
            if isinstance(one, Route):
                self._found.append(one)
            else:
                self._reason = self._reason or one
        return self._found[place] if place < len(self._found) else None


def report_failures(guard: Guard, failures: dict[str, Verdict], instead: Iterable[Candidate]) -> None:
    """`failures` is by label, and is emptied. One is only a note if another of the choice takes its place."""
    other = next((source for source in instead if not source.kernel.built_in), None)
    while failures:
        verdict = failures.pop(label := next(iter(failures)))
        replaced = f"{other.kernel.label} takes its place." if other else ""
        if other and not other.stands_in:
            evidence = f"{verdict.evidence}\nThat is [{verdict.fault}]. {replaced}"
            guard.note(label, Verdict("attention-candidate-failed", evidence))
        else:
            guard.fall_back(label, replace(verdict, evidence=f"{verdict.evidence}\n{replaced}".strip()))
