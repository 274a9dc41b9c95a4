"""A fault is a kind of trouble. A verdict records that one was met, and a finding words that."""

import time
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from .advice import Fix
from .errors import may_pass
from .messages import make, say

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")

# How much a sign says: a bare symptom, a symptom in a telling place, or the cause in so many words.
VAGUE, LIKELY, CERTAIN = range(3)
LAYER = -1  # It tells only in which library a job failed, and counts where nothing else is known of that job.

NOTHING_TO_DO = say("fix.nothing")


class Sign(NamedTuple):
    """Wordings of a fault, any of which shows it.

    `words` are plain text. The conditions are regular expressions, tried only around a place that has
    the words, which keeps the search linear. All are written in lower case, with `/` for each backslash.
    Words that are not ASCII are matched as written; the conditions see each such letter as `?`.
    """

    words: tuple[str, ...]
    strength: int
    line: str = ""  # must be on the same line
    frames: str = ""  # must be in the innermost frames of the traceback above
    near: str = ""  # must be within a screen or two, in the same job
    unless: str = ""  # must not be on the same line
    severity: Severity | None = None  # where it is not the fault's own, or must not be softened
    unless_near: str = ""  # must not be within a screen or two
    setup: str = ""  # must be in the lines that name the GPU and torch's version, wherever they are


def _sign(strength: int, *words: str, **conditions: Any) -> Sign:
    return Sign(words, strength, **conditions)


layer, vague, likely, certain = (partial(_sign, strength) for strength in (LAYER, VAGUE, LIKELY, CERTAIN))


class Fault:
    """Its own words become messages, with ids such as `triton-missing.title`."""

    def __init__(
        self,
        severity: Severity,
        id: str,
        title: str,
        impact: str,
        fix: Fix = NOTHING_TO_DO,
        *signs: Sign,
        follows: tuple[str, ...] = (),  # a stronger sign of one of these explains this fault away
        optional: Severity | None = None,  # the severity where a program says that it can do without
        special: tuple[tuple[str, Fix], ...] = (),  # other fixes, each for evidence that has its pattern
    ) -> None:
        self.id, self.severity, self.signs = id, severity, signs
        self.follows, self.optional = follows, optional
        self.title, self.impact = _named(title, f"{id}.title"), _named(impact, f"{id}.impact")
        self.fix = _named(fix, f"{id}.fix")
        self.special = [(when, _named(other, f"{id}.fix-{n}")) for n, (when, other) in enumerate(special, 2)]


error, warning, note = (partial(Fault, severity) for severity in SEVERITIES)


def _named(words: Any, message_id: str) -> Any:
    if isinstance(words, tuple):
        return tuple(_named(part, message_id) for part in words)
    return make(message_id, words, {}) if type(words) is str else words


@dataclass(frozen=True)
class Verdict:
    """The one record of a fault, whether a run, a trial, a log, an exit status or the disk gave it."""

    fault: str = ""  # an id of the catalogue, or empty where the subject works
    evidence: str = ""
    facts: Any = None  # what was measured
    remembered: float = field(default=0.0, compare=False)  # when it was reached, if it comes from memory
    severity: str = ""  # where it is not the fault's own

    @property
    def words(self) -> str:
        parts = self.facts.get("failures") if isinstance(self.facts, dict) else ""  # if it partly passed
        return f"{self.fault} {self.evidence} {parts}"

    @property
    def may_pass(self) -> bool:
        """Whether it, or a failed part of it, is a trouble of the moment. An unwritable cache is not."""
        return self.fault != "cache-not-writable" and may_pass(self.words)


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

    def line(self, detail: str) -> str:
        """For a log."""
        return " ".join(f"{self.title} [{self.id}]. {detail} Fix: {self.fix}".split())

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value or name != "remembered"}
