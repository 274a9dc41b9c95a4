"""Name the cause when any pack's node ends a job with a fault that the catalogue knows."""

from dataclasses import dataclass

from ..faults import Finding, finding, recognise
from .jobs import Job

_TEXT_READ = 100_000


@dataclass(frozen=True, eq=False)
class Failure:
    job: str
    node_type: str
    findings: tuple[Finding, ...]  # the main cause first


def of_job(job: Job) -> Failure | None:
    error = job.events.get("execution_error")
    # A guard that stops a job has put its finding on the board.
    if not error or str(error.get("exception_type")).endswith(".GuardError"):
        return None
    frames = "".join(error.get("traceback") or ())[-_TEXT_READ:]
    last = f"{error.get('exception_type')}: {error.get('exception_message')}"[:_TEXT_READ]
    text = f"Traceback (most recent call last):\n{frames}!!! Exception during processing !!! {last}\n"
    findings = tuple(finding(match.id, match.evidence) for match in recognise(text))
    return Failure(job.id, str(error.get("node_type")), findings) if findings else None
