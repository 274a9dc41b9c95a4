"""A fault is a kind of trouble; a finding is one sighting of it on one machine."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Literal

from .machine import Machine

Severity = Literal["error", "warning", "info"]


@dataclass(frozen=True)
class Fault:
    id: str
    severity: Severity
    title: str
    impact: str
    fix: str | Callable[[Machine], str]
    signs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    title: str
    evidence: str
    impact: str
    fix: str

    def to_json(self) -> dict[str, str]:
        return asdict(self)
