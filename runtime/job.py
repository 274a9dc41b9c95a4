"""A job: one queued prompt, with all that its guards did in any number of runs."""

import time
import uuid
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..faults import SEVERITIES, Finding, join, say
from .status import Ending, State, Status, state_of

ACCELERATORS = ("attention", "compile")


class Usage:
    """What one guard counts over a job, which for this one is nothing."""

    idle = say("job.idle")
    in_use = False

    def figures(self) -> dict[str, Any]:
        return {}

    def summary(self) -> str:
        """Empty if there is nothing to tell."""
        return ""


@dataclass
class Entry:
    """One guard's part in a job."""

    guard: str
    usage: Any
    noted: dict[tuple[str, str], Finding] = field(default_factory=dict)  # by label and fault
    remarks: dict[str, None] = field(default_factory=dict)
    held: Counter[str] = field(default_factory=Counter)  # seconds that the job waited, by figure
    ending: Ending = ""
    last_words: str = ""
    cause: Finding | None = None  # of the ending

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Worst first."""
        found = [*filter(None, [self.cause]), *self.noted.values()]
        return tuple(sorted(found, key=lambda one: SEVERITIES.index(one.severity)))

    def status(self) -> Status:
        findings, in_use = self.findings, self.usage.in_use
        # A run that was cut short has not "run uncompiled", nor "made no call".
        lines = [self.last_words, self.usage.summary() if in_use or not self.ending else "", *self.remarks]
        lines = [line for line in lines if line] or [self.usage.idle]
        lines += dict.fromkeys(
            join(" ", [one.memory, say("sentence", words=one.title)]) for one in findings if one.remembered
        )
        if (held := self.held.total()) >= 0.5:
            lines.append(
                say("job.timed" if "timing_seconds" in self.held else "job.held", seconds=f"{held:.1f}")
            )
        figures = {**self.usage.figures(), **self.held}
        return Status(
            self.guard, state_of(in_use, findings), join("\n", lines), findings, figures, self.ending
        )


@dataclass(eq=False)
class Job:
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    began: float = field(default_factory=time.time)
    entries: dict[tuple[str, str], Entry] = field(default_factory=dict)  # by node and guard
    statuses: dict[tuple[str, str], Status] = field(default_factory=dict)  # the latest that each reported
    # The guards that are to take only plain paths, and for a comparison whether all wait for the compiler.
    without: frozenset[str] = frozenset()
    waits: bool = False

    @property
    def state(self) -> State:
        statuses = list(self.statuses.values())
        if any(status.state == "busy" for status in statuses):
            return "busy"
        findings = (found for status in statuses for found in status.findings)
        state = state_of(any(status.state != "off" for status in statuses), findings)
        is_faster = any(status.state != "off" and status.guard in ACCELERATORS for status in statuses)
        return "off" if state == "working" and not is_faster else state
