"""The crash journal: turn the notes of dead processes into crashes, to announce and to avoid."""

import contextlib
import shutil
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..faults import CATALOGUE, Finding, finding, say
from . import exit_evidence, locks, notes, state
from .typed import Time
from .verdicts import DAY, Subject, Verdict

# How long a death with no trace is held against a subject: the first time, the second, and later.
_DOUBT_DAYS = (1, 7, 30)
_ANNOUNCED_DAYS = 7
_SURVIVED_KEPT = 4096


@dataclass(frozen=True, kw_only=True)
class _Crash(Verdict):
    """A verdict, and the times by which it is announced and held."""

    label: str
    began: Time
    noticed: Time
    avoided: Time  # when a guard first went round it, or 0

    @property
    def dated(self) -> Verdict:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.began))
        evidence = f"The process ended while running this, on {when}. {self.evidence}"
        return Verdict(self.fault, evidence, self.facts, self.began)


@contextlib.contextmanager
def risky(subject: Subject, facts: Any = None) -> Iterator[None]:
    """If the process dies in this block, `recall` gives a faulty verdict that holds `facts`."""
    with notes.noted(subject, facts):
        yield
    crashes = _crashes(subject.key)
    if not _in_force(crashes):  # It has had its second chance, and it works.
        for path in crashes:
            state.discard(path)


class FirstRuns:
    """Only those are noted, since a note is a write to the disk."""

    def __init__(self) -> None:
        self._survived: set[Hashable] = set()

    @contextlib.contextmanager
    def noted(self, subject: Subject, size: Hashable, facts: Any = None) -> Iterator[None]:
        key = state.home(), subject.key, size
        with contextlib.nullcontext() if key in self._survived else risky(subject, facts):
            yield
        if len(self._survived) >= _SURVIVED_KEPT:
            self._survived.clear()
        self._survived.add(key)


first_run = FirstRuns().noted


def recall(subject: Subject) -> Verdict | None:
    """The latest crash that is still held against the subject."""
    _collect()
    held = _in_force(_crashes(subject.key))
    for path, crash in held.items():
        if not crash.avoided:
            state.keep(path, vars(replace(crash, avoided=time.time())))
    return list(held.values())[-1].dated if held else None


def earlier_crashes() -> list[Finding]:
    """Recent deaths, the latest first.

    One is told for a week, or until a day after a job first went round it; from that job on it is
    only a warning. A plain stop is told for a day.
    """
    _collect()
    found = []
    for path, crash in reversed(_crashes().items()):
        stopped = crash.fault == exit_evidence.STOPPED
        until = crash.noticed + DAY * (1 if stopped else _ANNOUNCED_DAYS)
        if time.time() < (crash.avoided + DAY if crash.avoided else until):
            found.append(_finding(crash))
        elif stopped:
            state.discard(path)
    return found


def forget_all() -> int:
    """Forget every crash. The notes of running processes stay."""
    _collect()
    for folder in _abandoned():
        state.clear(folder)
        shutil.rmtree(folder, ignore_errors=True)
    return state.clear(state.home() / "crashes")


def _finding(crash: _Crash) -> Finding:
    evidence = f"{crash.label}: {crash.dated.evidence}"
    found = finding(crash.fault, evidence, severity="warning" if crash.avoided else None)
    if crash.fault in (exit_evidence.STOPPED, exit_evidence.UNTRACED):
        return found
    # The catalogue's advice is for a crash that no guard saw.
    return replace(found, fix=say("fix.after-a-crash", retry=say("advice.retry")))


def _in_force(crashes: dict[Path, _Crash]) -> dict[Path, _Crash]:
    untraced = sum(crash.fault == exit_evidence.UNTRACED for crash in crashes.values())
    doubt = DAY * _DOUBT_DAYS[min(untraced, len(_DOUBT_DAYS)) - 1]
    # The time runs from the first job that avoids it, so that the next run does, however late.
    return {
        path: crash
        for path, crash in crashes.items()
        if crash.fault != exit_evidence.STOPPED
        and not (crash.fault == exit_evidence.UNTRACED and 0 < crash.avoided < time.time() - doubt)
    }


def _crashes(key: str = "") -> dict[Path, _Crash]:
    """Oldest first."""
    paths = (path for path in state.listing(state.home() / "crashes") if path.name.startswith(key))
    found = {path: one for path in paths if (one := state.load(path, _Crash)) and one.fault in CATALOGUE}
    return dict(sorted(found.items(), key=lambda item: item[1].began))


def _abandoned() -> list[Path]:
    """The journal's folders that no process holds. A new one has no note until it is locked."""
    found = []
    for folder in state.listing(notes.root(), ""):
        with contextlib.suppress(OSError):
            ripe = (folder / notes.NOTE).exists() or _is_old(folder)
            if ripe and not locks.is_held(folder / notes.LOCK):
                found.append(folder)
    return found


def _is_old(folder: Path) -> bool:
    return folder.stat().st_mtime < time.time() - DAY


def _collect() -> None:
    for folder in _abandoned():
        # The note is read last and deleted first, so that a rival collector never judges by half the marks.
        left = exit_evidence.marks(folder)
        note = state.load(folder / notes.NOTE, notes.Note)
        with contextlib.suppress(OSError):
            if _kept_as_crashes(note, left, folder.name) if note else _is_old(folder):
                (folder / notes.NOTE).unlink(missing_ok=True)
                shutil.rmtree(folder)


def _kept_as_crashes(note: notes.Note, left: dict[str, str], run: str) -> bool:
    ending, saved = exit_evidence.judge(left, note.machine), True
    times: dict[str, Any] = {"began": note.time, "noticed": time.time(), "avoided": 0}
    for entry in note.running:
        crash = _Crash(ending.fault, ending.evidence, entry.facts, label=entry.label, **times)
        saved &= state.keep(state.home() / "crashes" / f"{entry.key}-{run}.json", vars(crash))
    return saved
