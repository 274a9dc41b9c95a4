"""What the rules are written in. A rule is a pure function from a snapshot to questions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...faults import Severity

ASSEMBLE = "compile.triton_trials:assemble"
LAUNCHER = "compile.triton_trials:launcher"
TRIALS = "diagnostics.collect.trials:"


@dataclass(frozen=True)
class Problem:
    fault: str
    evidence: str
    severity: Severity | None = None  # where it is not the catalogue's
    fix: str = ""  # where the snapshot allows a more exact one than the catalogue's
    impact: str = ""
    title: str = ""  # where the catalogue's tells of something that has already happened


@dataclass(frozen=True)
class PlannedTrial:
    target: str
    arguments: dict[str, Any]
    fault: str  # for a failure that the catalogue does not recognise
    timeout: float = 120
    gpu: bool = False
    env: dict[str, str] = field(default_factory=dict)
    severity: Severity | None = None
    ruled_out: Sequence[str] = ()  # faults that a message may suggest, but that the facts exclude


@dataclass(frozen=True)
class Question:
    key: str  # names its trial in a snapshot, so it never changes
    name: str
    detail: str = ""  # what passed; a question with no detail and no trial is not shown
    problems: Sequence[Problem | None] = ()  # these stand, whatever the trial says
    suspects: Sequence[Problem | None] = ()  # these are foreseen, and a trial that passes clears them
    plan: PlannedTrial | None = None
    needs: Sequence[str] = ()  # the keys of earlier questions whose failure would explain this one's


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GB" if count >= 2**30 / 10 else f"{count / 2**20:.1f} MB"
