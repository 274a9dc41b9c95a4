"""What the outcome of work in a child process says about its subject."""

from ..store import verdicts
from ..store.verdicts import Subject, Verdict
from . import causes
from .child import Outcome

# SIGHUP, SIGINT, SIGKILL, SIGTERM, and Windows' Ctrl+C, closed window and shutdown.
_ENDED_FROM_OUTSIDE = (-1, -2, -9, -15, 0xC000013A, 0x40010004)
_MEMORY_FAULTS = ("vram-exhausted", "ram-exhausted")


def verdict_of(outcome: Outcome, fault: str) -> Verdict:
    """`fault` is the id for an error that the catalogue does not recognise."""
    return Verdict(facts=outcome.value) if outcome.status == "ok" else causes.of_outcome(outcome, fault)


def says_nothing(verdict: Verdict) -> bool:
    """Of its subject: the child ran short of memory, or met a trouble that may pass."""
    return verdict.may_pass or verdict.fault in _MEMORY_FAULTS


def remember(subject: Subject, outcome: Outcome, verdict: Verdict) -> bool:
    """False if the outcome says nothing of the subject, and so is not remembered."""
    unfinished = (
        outcome.status in ("out-of-memory", "not-started") or outcome.exit_code in _ENDED_FROM_OUTSIDE
    )
    if unfinished or says_nothing(verdict):
        return False
    # Windows' Task Manager ends a process with 1, just as a library that gives up does.
    doubtful = outcome.status == "hung" or (outcome.status == "crashed" and outcome.exit_code == 1)
    verdicts.remember(subject, verdict, verdicts.DAY if doubtful else None)
    return True
