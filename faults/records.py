"""A fault is a kind of trouble; a finding is one sighting of it on one machine."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from .machine import Machine
from .messages import make, say

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")

# How much a sign says: a bare symptom, a symptom in a telling place, or the cause in so many words.
VAGUE, LIKELY, CERTAIN = range(3)
LAYER = -1  # It tells only in which library a job failed, and counts where nothing else is known of that job.

# Words, advice that depends on the machine, or several of these in a row, of which one may be plain words.
Advice = str | Callable[[Machine], str]
Fix = Advice | tuple[Advice, ...]


class Sign(NamedTuple):
    """One wording of a fault.

    `words` is plain text. The conditions are regular expressions, tried only around a place that has
    the words, which keeps the search linear. All are written in lower case, with `/` for each backslash.
    Words that are not ASCII are matched as written; the conditions see each such letter as `?`.
    """

    words: str
    line: str = ""  # must be on the same line
    frames: str = ""  # must be in the innermost frames of the traceback above
    near: str = ""  # must be within a screen or two, in the same job
    unless: str = ""  # must not be on the same line
    strength: int = CERTAIN
    severity: Severity | None = None  # where it is not the fault's own, or must not be softened
    unless_near: str = ""  # must not be within a screen or two
    setup: str = ""  # must be in the lines that name the GPU and torch's version, wherever they are


@dataclass(frozen=True)
class Fault:
    id: str
    severity: Severity
    title: str
    impact: str
    fix: Fix
    signs: tuple[Sign, ...] = ()
    follows: tuple[str, ...] = ()  # a stronger sign of one of these explains this fault away
    optional: Severity | None = None  # the severity where a program says that it can do without the library
    special: tuple[tuple[str, Fix], ...] = ()  # other fixes, each for evidence that has its pattern

    def __post_init__(self) -> None:
        """The entry's own words become messages, with ids such as `triton-missing.title`."""
        own = {name: _named(getattr(self, name), f"{self.id}.{name}") for name in ("title", "impact", "fix")}
        others = ((when, _named(fix, f"{self.id}.fix-{n}")) for n, (when, fix) in enumerate(self.special, 2))
        vars(self).update(own, special=tuple(others))


def _named(words: Any, message_id: str) -> Any:
    if isinstance(words, tuple):
        return tuple(_named(part, message_id) for part in words)
    return make(message_id, words, {}) if type(words) is str else words


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    title: str
    evidence: str
    impact: str
    fix: str
    remembered: float = field(default=0.0, compare=False)  # when it was met, if it was not tried again

    @property
    def memory(self) -> str:
        """The words that mark a remembered finding; empty for a new one."""
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.remembered))
        return say("finding.remembered", when=when) if self.remembered else ""

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value or name != "remembered"}
