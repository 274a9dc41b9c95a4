"""Any pack's nodes that ended a job with a fault that the catalogue knows, until they pass."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, replace

from ...faults import Finding, Machine, finding, packs, recognise
from . import typed_text
from .prompts import Prompt

KEPT = 8
_TEXT_READ = 100_000


@dataclass(frozen=True, eq=False)
class NodeFailure:
    job: str
    workflow: str
    tab: str
    node: str
    node_type: str
    findings: tuple[Finding, ...]  # the main cause first

    def is_among(self, nodes: Collection[str], job: Prompt) -> bool:
        # Copying a workflow changes its tab, and importing one again changes its id.
        same = self.workflow == job.workflow if self.workflow else self.tab == job.tab and not job.workflow
        if not ((same or (self.tab and self.tab == job.tab)) and self.node in nodes):
            return False
        return self.node not in job.graph or job.graph[self.node].get("class_type") == self.node_type


class Failures:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._standing: list[NodeFailure] = []

    def standing(self) -> list[NodeFailure]:
        """Oldest first."""
        return self._standing

    def close(self, job: Prompt) -> None:
        new = _of_job(job)
        settled = job.passed | ({new.node} if new else set())
        with self._lock:
            kept = [failure for failure in self._standing if not failure.is_among(settled, job)]
            self._standing = [*kept, *filter(None, [new])][-KEPT:]

    def clear(self, faults: Collection[str] | None = None) -> None:
        """Those whose main cause is one of these, or all."""
        with self._lock:
            self._standing = [
                one for one in self._standing if faults is not None and one.findings[0].id not in faults
            ]


def _of_job(job: Prompt) -> NodeFailure | None:
    error = job.events.get("execution_error")
    # A guard that stops a job has put its finding on its node.
    if not error or str(error.get("exception_type")).endswith(".GuardError"):
        return None
    frames = "".join(error.get("traceback") or ())[-_TEXT_READ:]
    last = f"{error.get('exception_type')}: {error.get('exception_message')}"[:_TEXT_READ]
    text = f"Traceback (most recent call last):\n{frames}!!! Exception during processing !!! {last}\n"
    machine = replace(Machine.here(), pack=packs.pack_in(f"{error.get('node_type')}\n{text}"))
    if not (seen := recognise(text)):
        return None
    named = (packs.attributed(finding(one.fault, one.evidence, machine), machine) for one in seen)
    findings = typed_text.of_error(job, error).cut_findings(named)
    node = str(error.get("node_id")), str(error.get("node_type"))
    return NodeFailure(job.id, job.workflow, job.tab, *node, findings)


_own = Failures()
standing, close, clear = _own.standing, _own.close, _own.clear
