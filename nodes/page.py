"""The replies to the page, redacted. All of this may be slow, so none of it runs on the event loop."""

import functools
import threading
import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from .. import __version__, isolation
from ..diagnostics import doctor, explain
from ..diagnostics.redact import redact, redact_json
from ..diagnostics.report import Report, as_data, as_markdown
from ..faults import Finding
from ..isolation import journal
from . import board, failures, jobs
from .checks import Checker, Result

_FAILURES_KEPT = 8

_start = uuid.uuid4().hex
_checker = Checker()
_lock = threading.Lock()
_read_jobs: set[str] = set()
_failures: dict[tuple[str, str], failures.Failure] = {}
_crashes: list[Finding] | None = None


class RefusedError(Exception):
    """The message is for the user."""


def state() -> dict[str, Any]:
    # Asked before and after, so that a job that starts or ends in between does not look abandoned.
    running = jobs.running().id
    failed, crashes = _catch_up()
    entries, progress = board.entries(), _checker.progress
    active = {running, jobs.running().id}
    return {
        "schema": 1,
        "start": _start,
        "nodes": [_node(entry, entry.job in active) for entry in entries],
        "failures": [_failure(failure) for failure in failed],
        "crashes": _findings(crashes),
        "check": {
            "progress": progress and redact_json(asdict(progress)),
            "result": _checker.result and _result(_checker.result),
            "error": redact(_checker.error),
        },
    }


def bug_report() -> dict[str, Any]:
    failed, crashes = _catch_up()
    report = _checker.result.report if _checker.result else doctor.examine(probes=False)
    entries = board.entries()
    last_job = {entry.status.guard: entry.job for entry in entries}
    last = [entry for entry in entries if last_job[entry.status.guard] == entry.job]
    findings = [
        *(found for failure in reversed(failed) for found in failure.findings),
        *(found for entry in last for found in entry.status.findings),
        *crashes,
        *report.findings,
    ]
    facts = {"AccelGuard": __version__, **report.facts}
    for entry in last:
        summary = " ".join(entry.status.summary.split())
        facts[f"Last run, {entry.status.guard} node {entry.node}"] = f"{entry.status.state}. {summary}"
    return {"markdown": as_markdown(replace(report, findings=list(dict.fromkeys(findings)), facts=facts))}


def explain_log(log: str | bytes) -> dict[str, Any]:
    try:
        return as_data(explain.explain(log if isinstance(log, str) else explain.decode(log)))
    except explain.UnreadableLog as error:
        raise RefusedError(str(error)) from error


def start_check(probes: bool) -> dict[str, Any]:
    return {"started": _checker.start(probes)}


def cancel_check() -> dict[str, Any]:
    _checker.cancel()
    return {}


def forget() -> dict[str, Any]:
    global _crashes
    _, crashes = _catch_up()
    try:
        return {"forgotten": isolation.forget_all()}
    except OSError as error:
        raise RefusedError(redact(f"The state folder could not be cleared: {error}")) from error
    finally:
        with _lock:
            _failures.clear()
            _crashes = None
        _checker.drop({found.id for found in crashes})
        board.announce()


def _catch_up() -> tuple[list[failures.Failure], list[Finding]]:
    """Read the jobs that have ended since the last call: ComfyUI has no hook for the end of a job."""
    global _crashes, _read_jobs
    with _lock:
        finished = jobs.finished()
        for job in finished:
            if job.id in _read_jobs:
                continue
            _crashes = None  # A job that goes round a crash makes it milder.
            board.adopt_cached(job)
            if "execution_interrupted" not in job.events:
                for workflow, tab in list(_failures):
                    # Saving a workflow changes its tab, and importing one again changes its id.
                    if (workflow and workflow == job.workflow) or tab == job.tab:
                        del _failures[workflow, tab]
            if failure := failures.of_job(job):
                _failures[job.workflow, job.tab] = failure
            if len(_failures) > _FAILURES_KEPT:
                del _failures[next(iter(_failures))]
        _read_jobs = {job.id for job in finished}
        if _crashes is None:
            _crashes = journal.earlier_crashes()
        return list(_failures.values()), _crashes


def _findings(findings: Sequence[Finding]) -> list[dict[str, str]]:
    return as_data(Report(findings))["findings"]


# The page asks after every sampling step, so each record is redacted only once.
@functools.lru_cache(2 * board.KEPT)
def _node(entry: board.Entry, running: bool) -> dict[str, Any]:
    status = entry.status
    if status.state == "busy" and not running:
        status = replace(status, state="off", summary="The job ended before this was finished.")
    return {
        **{name: getattr(entry, name) for name in ("workflow", "tab", "node", "job", "time")},
        **redact_json({**vars(status), "guard": status.guard.lower(), "findings": []}),
        "findings": _findings(status.findings),
    }


@functools.lru_cache(_FAILURES_KEPT)
def _failure(failure: failures.Failure) -> dict[str, Any]:
    return {"job": failure.job, "node_type": failure.node_type, "findings": _findings(failure.findings)}


@functools.lru_cache(1)
def _result(result: Result) -> dict[str, Any]:
    return {**as_data(result.report), "probes": result.probes, "time": result.time}
