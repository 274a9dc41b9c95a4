"""Check the machine, and tell what the guards did in the last job."""

from dataclasses import replace
from typing import Any

from ...diagnostics import doctor, report
from ...faults import join, lines_of, say
from ...runtime.guard import GuardError
from ...runtime.status import Status, state_of
from ..jobs import node_status, prompts
from ..jobs.shown import Shown
from ..server.checks import clear_cards
from .forecast import forecast

_GUARDS = {
    "attention": say("guard.attention"),
    "compile": say("guard.compile"),
    "sampler": say("guard.sampler"),
}


def diagnose(node: str, model: Any, full: bool, stop_on_error: bool) -> tuple[str, list[dict[str, Any]]]:
    """The report as text, and its findings as data."""
    host = node_status.host_for(node)

    def progress(done: int, total: int, name: str) -> None:
        doing = say("diagnose.checking", number=done + 1, total=total, name=name)
        host.report(Status("diagnostics", "busy", doing))

    result = doctor.examine(probes=full, progress=progress, waiting=host.check_cancel, disproved=clear_cards)
    said = forecast(model, full, host) if model is not None else {}
    findings, last = list(result.findings), _last_run()
    for one in last:
        several = sum(other.status.guard == one.status.guard for other in last) > 1
        guard = _GUARDS.get(one.status.guard, one.status.guard)
        name = say("diagnose.last-run", guard=guard, node=f" #{one.node}" * several)
        said[name] = join(" ", lines_of(one.status.summary))
        findings += [found for found in one.status.findings if found.id not in {f.id for f in findings}]
    # Only the machine's present state stops a workflow, not what an earlier job met.
    error = next((found for found in result.findings if found.severity == "error"), None)
    result = replace(result, findings=findings, facts=result.facts | said)
    lines = [report.summary(result), *(say("labelled", name=name, text=text) for name, text in said.items())]
    host.report(Status("diagnostics", state_of(True, findings), join("\n", lines), tuple(findings)))
    if error and stop_on_error:
        raise GuardError(error)
    return report.as_text(result), report.as_data(result)["findings"]


def _last_run() -> list[Shown]:
    """What the guards did in this workflow's latest job that had any, which may be the running one."""
    job = prompts.running()
    own = [
        one
        for one in node_status.shown.all()
        if one.workflow == job.workflow and one.status.guard != "diagnostics"
    ]
    own = [one for one in own if one.part != "unused" and one.status.state != "busy"]
    return [one for one in own if one.job == own[-1].job]
