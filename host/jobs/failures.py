"""Why a job failed, and for as long as its workflow has not got past that."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ...faults import Finding, Machine, finding, packs, recognise
from . import typed_text
from .prompts import Prompt

KEPT = 8
UNKNOWN = "unknown-failure"
_TEXT_READ = 100_000


@dataclass(frozen=True, eq=False)
class Failure:
    job: str
    workflow: str
    tab: str
    node: str
    node_type: str
    findings: tuple[Finding, ...]  # the main cause first

    def is_settled_by(self, job: Prompt) -> bool:
        """Its node may also have been bypassed or deleted."""
        # Copying a workflow changes its tab, and importing one again changes its id.
        same = self.workflow == job.workflow if self.workflow else self.tab == job.tab and not job.workflow
        is_there = job.type_of(self.node) == self.node_type
        failed_again = job.outcome == "failed" and job.timeline.place.node == self.node
        settled = self.node in job.passed or failed_again if is_there else job.outcome == "finished"
        return settled and (same or bool(self.tab and self.tab == job.tab))


class Failures:
    def __init__(self) -> None:
        self._standing: list[Failure] = []

    def standing(self) -> list[Failure]:
        """Oldest first."""
        return self._standing

    def close(self, job: Prompt) -> None:
        place = job.timeline.place
        new = Failure(job.id, job.workflow, job.tab, place.node, place.node_type, tuple(job.findings))
        kept = [failure for failure in self._standing if not failure.is_settled_by(job)]
        self._standing = [*kept, *[new] * bool(job.findings and job.outcome == "failed")][-KEPT:]

    def clear(self, faults: Collection[str]) -> None:
        """Those whose main cause is one of these."""
        self._standing = [one for one in self._standing if one.findings[0].id not in faults]


def trace_of(error: dict[str, Any]) -> str:
    frames = "".join(error.get("traceback") or ())[-_TEXT_READ:]
    last = f"{error.get('exception_type')}: {error.get('exception_message')}"[:_TEXT_READ]
    return f"Traceback (most recent call last):\n{frames}!!! Exception during processing !!! {last}\n"


def headline(job: Prompt, error: dict[str, Any]) -> str:
    message = typed_text.of_error(job, error).cut(str(error.get("exception_message"))[:2000])
    return " ".join(f"{error.get('exception_type')}: {message}".split())[:300]


def causes(job: Prompt, error: dict[str, Any]) -> list[Finding]:
    # A guard that stops a job has put its finding on its node.
    if str(error.get("exception_type")).endswith(".GuardError"):
        return []
    text = trace_of(error)
    machine = replace(Machine.here(), pack=packs.pack_in(f"{error.get('node_type')}\n{text}"))
    named = [packs.attributed(finding(one.fault, one.evidence, machine), machine) for one in recognise(text)]
    return [*typed_text.of_error(job, error).cut_findings(named)] or [finding(UNKNOWN, headline(job, error))]


_own = Failures()
standing, close, clear = _own.standing, _own.close, _own.clear
