"""Remembered verdicts: one small file each, so that processes share the folder with no lock."""

import hashlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..faults import Verdict
from . import state, typed

DAY = 24 * 3600
TIMINGS = "attention/speed/"  # how the names of those subjects start
# After these, no work on the GPU can succeed until the process is restarted.
CONTEXT_LOST = ("gpu-context-lost", "gpu-watchdog-timeout")
UNDECIDED = "undecided"  # as a verdict's evidence: a trial that could not be held

_FOLDER = "verdicts"
_STARTED = time.time()
# Failures that the user may have mended. A build that fails for no known reason may have been killed.
_UNTIL_RESTART = re.compile(
    r"^compile-failed\b|cache-not-writable|disk-low|ram-exhausted|no space left|not enough space|disk quota"
    rf"|\bkilled\b|sigkill|code -9\b|^ {UNDECIDED}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Subject:
    """Something that may fail, in one environment."""

    name: str  # stable, such as "attention/sage1"
    environment: str  # from `environment.fingerprint`
    label: str  # for people, such as "Sage 1.0.6 on cuda:0"

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.name}\n{self.environment}".encode()).hexdigest()[:24]


@dataclass(frozen=True, kw_only=True)
class _Stored(Verdict):
    expires: float  # 0 for never
    subject: str = ""
    time: typed.Time | None = None
    lost_gpu: bool = False  # A job may then be told only "unknown error", and its suspect is still avoided.


def recall(subject: Subject) -> Verdict | None:
    return _holding(_path(subject))


def facts_of(subject: Subject, kind: type[typed.Record]) -> typed.Record | None:
    return typed.read(kind, (recall(subject) or Verdict()).facts)


def remember(subject: Subject, verdict: Verdict, seconds: float | None = None) -> None:
    """Keep the verdict until it is forgotten, or for `seconds`."""
    now, lost = time.time(), verdict.fault in CONTEXT_LOST
    expires = now + seconds if seconds else 0
    record = {"subject": subject.name, "time": now, "expires": expires, "lost_gpu": lost}
    state.keep(_path(subject), vars(verdict) | record)


def forget(subject: Subject) -> None:
    state.discard(_path(subject))


def failures(named: Callable[[str], bool] = lambda name: True) -> dict[Path, str]:
    """The fault of each remembered failure whose subject has such a name."""
    paths = (path for path in state.listing(state.home() / _FOLDER) if named(_name(path)))
    return {path: verdict.fault for path in paths if (verdict := _holding(path)) and verdict.fault}


def forget_all(timings: bool = False) -> int:
    return state.clear(state.home() / _FOLDER, lambda path: not timings and _name(path).startswith(TIMINGS))


def _holding(path: Path) -> Verdict | None:
    """A trouble that may pass never holds, and some failures hold only until the next start."""
    record = state.load(path, _Stored)
    if record is None or 0 < record.expires < time.time():
        return None
    reached = record.time or _changed(path)
    verdict = Verdict(record.fault, record.evidence, record.facts, reached)
    mended = reached < _STARTED and _UNTIL_RESTART.search(verdict.words)
    return None if mended or (verdict.may_pass and not record.lost_gpu) else verdict


def _name(path: Path) -> str:
    record = state.load(path, _Stored) if path.suffix == ".json" else None
    return record.subject if record else ""


def _path(subject: Subject) -> Path:
    return state.home() / _FOLDER / f"{subject.key}.json"


def _changed(path: Path) -> float:
    """The oldest verdicts hold no time."""
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0
