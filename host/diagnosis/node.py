"""Check the machine, and tell what the guards did in the last job."""

from dataclasses import replace
from typing import Any

from ... import shield
from ...diagnostics import doctor, report
from ...runtime.guard import GuardError
from ...runtime.status import Status, state_of
from ..jobs import node_status, prompts
from ..server.checks import clear_cards
from .forecast import forecast


def diagnose(node: str, model: Any, full: bool, stop_on_error: bool) -> tuple[str, list[dict[str, Any]]]:
    """The report as text, and its findings as data."""
    host = node_status.host_for(node)

    def progress(done: int, total: int, name: str) -> None:
        host.report(Status("diagnostics", "busy", f"Checking {done + 1} of {total}: {name}..."))

    result = doctor.examine(probes=full, progress=progress, waiting=host.check_cancel, disproved=clear_cards)
    said = forecast(model, full, host) if model is not None else {}
    findings, last = list(result.findings), _last_run()
    for one in last:
        several = sum(other.status.guard == one.status.guard for other in last) > 1
        said[f"Last run, {one.status.guard}" + f" #{one.node}" * several] = " ".join(
            one.status.summary.splitlines()
        )
        findings += [found for found in one.status.findings if found.id not in {f.id for f in findings}]
    # Only the machine's present state stops a workflow, not what an earlier job met.
    error = next((found for found in result.findings if found.severity == "error"), None)
    result = replace(result, findings=findings, facts=result.facts | said)
    lines = [report.summary(result), *(f"{name}: {text}" for name, text in said.items())]
    host.report(Status("diagnostics", state_of(True, findings), "\n".join(lines), tuple(findings)))
    if error and stop_on_error:
        raise GuardError(error)
    return report.as_text(result), report.as_data(result)["findings"]


def _last_run() -> list[node_status.Shown]:
    """What the guards did in this workflow's latest job that had any, which may be the running one."""
    shield.finish()
    job = prompts.running()
    own = [
        one
        for one in node_status.shown()
        if one.workflow == job.workflow and one.status.guard != "diagnostics"
    ]
    own = [one for one in own if one.part != "unused" and one.status.state != "busy"]
    return [one for one in own if one.job == own[-1].job]
