"""A fast path, how to try it, and how a run of it can fail."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..store.verdicts import Subject, Verdict


@dataclass(eq=False)
class FastPath:
    """Pending until it has given a verified result."""

    subject: Subject
    fault: str  # the id for an error that the catalogue does not recognise
    state: Literal["pending", "in use", "given up"] = field(default="pending", kw_only=True)
    verdict: Verdict = field(default=Verdict(), kw_only=True)
    task: Any = field(default=None, kw_only=True)  # its trial in the background, until `admit` has read it


class TrialPlan(NamedTuple):
    """Work for a child process. `env` adds to this process's variables."""

    target: str
    arguments: Mapping[str, Any]
    timeout: float
    env: Mapping[str, str] | None = None
    meanwhile: Callable[[], object] = lambda: None  # work for this process, called many times as it waits
    room_on: Any = None  # a device to make room on first
    # The rest are for work in the background.
    lane: str = ""  # whose tasks are done one at a time
    awaited: bool = True  # else it has low priority, and `admit` returns while it runs
    shares: str = ""  # Tasks with the same value share a child, which is not started while memory is short.


class WrongResultError(Exception):
    """Its argument is the `Verdict` of a comparison with the plain path."""


@dataclass(frozen=True)
class Failure:
    verdict: Verdict
    error: BaseException
    out_of_memory: bool  # no fault of the path's, and never to be remembered
