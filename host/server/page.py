"""The replies to the page, redacted. All of this may be slow, so none of it runs on the event loop."""

import functools
import re
import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import comfyui_version
from server import PromptServer

from ... import __version__, store
from ...compile import cache
from ...diagnostics import doctor, explain
from ...diagnostics.report import as_data, as_markdown, findings_as_data, status_as_data
from ...diagnostics.report.redact import redact
from ...diagnostics.setup import plan, script
from ...diagnostics.snapshot import Snapshot
from ...faults import Finding, InputError, finding, say
from ...runtime import background
from ...runtime.status import Status
from ...store import jobs, journal, savings, settings, verdicts
from ...store.typed import decode
from ..compare import Comparer
from ..jobs import failures, node_status, prompts, records
from ..jobs.shown import KEPT, Shown
from ..patches import patches
from ..prestartup import prestartup
from ..recovery import remembered
from ..recovery.keeper import keeper
from ..recovery.resume import offers
from .checks import Checker, clear_cards


class Page:
    """Each public method answers a route. An InputError refuses the request."""

    def __init__(self) -> None:
        self.offers = offers
        self._explained: Sequence[Finding] = ()  # for the bug report
        self._start, self.checker, self.comparer = uuid.uuid4().hex, Checker(), Comparer()
        # Read again after each job, since one that goes round a crash makes it milder.
        self._crashes = functools.lru_cache(1)(lambda changes: journal.earlier_crashes())

    def state(self) -> dict[str, Any]:
        check, result = self.checker.state, self.checker.result
        return {
            "schema": 1,
            "start": self._start,
            "nodes": [_node(_after_its_builds(one)) for one in node_status.shown.all()],
            "failures": list(map(_failure, failures.standing())),
            "crashes": findings_as_data(self._crashes(records.recorder.changes)),
            "startup": findings_as_data(prestartup.findings),
            "outside": findings_as_data(list(node_status.outside_a_node.values())),
            "running": _running(),
            "resume": offers.as_data(),
            "cures": remembered.as_data(),
            "recorded": records.recorder.changes,
            "background": sum(bool(task.plan.lane) for task in background.unfinished()),
            "settings": _settings(),
            "compare": self.comparer.state,
            "check": {
                "progress": check.get("progress") and redact(check["progress"]),
                "result": result and result.shown,
                "error": check.get("error", ""),
                "cancelled": check.get("state") == "cancelled",
            },
        }

    def recorded_jobs(self, limit: str | None = None, **filters: str) -> dict[str, Any]:
        if limit is not None and not re.fullmatch(r"[1-9][0-9]{0,8}", limit):
            raise InputError("limit must be a whole number from 1.")
        for name, known in (("outcome", jobs.OUTCOMES), ("state", jobs.STATES)):
            if filters.get(name, known[0]) not in known:
                raise InputError(f"{name} must be one of {', '.join(known)}.")
        return {"jobs": jobs.read(int(limit) if limit else None, (), None, **filters)}

    def recorded_job(self, job: str) -> dict[str, Any]:
        """Of a job that was resumed, the last attempt."""
        for record in jobs.read(1, job=job):
            return record
        raise LookupError("No such job is on record.")

    def savings(self) -> dict[str, Any]:
        return savings.count()

    def cache_size(self) -> dict[str, Any]:
        return {"bytes": cache.size()}

    def clear_cache(self) -> dict[str, Any]:
        if prompts.any_waiting():
            raise InputError(say("cache.in-use"))
        background.drop_all()
        cache.clear()
        return self.cache_size()

    def bug_report(self) -> dict[str, Any]:
        report = self.checker.result.report if self.checker.result else doctor.examine(probes=False)
        guards = next((record["guards"] for record in reversed(jobs.read(last=20)) if record["guards"]), ())
        findings = [
            *self._explained,
            *(found for failure in reversed(failures.standing()) for found in failure.findings),
            *(decode(Finding, found) for guard in guards for found in guard["findings"]),
            *journal.earlier_crashes(),
            *prestartup.findings,
            *node_status.outside_a_node.values(),
            *report.findings,
        ]
        facts = {"AccelGuard": __version__, "ComfyUI": comfyui_version.__version__, **report.facts}
        facts |= {f"Failed node {failure.node}": failure.node_type for failure in failures.standing()}
        for guard in guards:
            summary = " ".join(guard["summary"].split())
            facts[f"Last run, {guard['guard']} node {guard['node']}"] = f"{guard['state']}. {summary}"
            if any(found["severity"] != "info" for found in guard["findings"]):
                facts[f"Failed node {guard['node']}"] = guard.get("node_type", "")
        return {"markdown": as_markdown(replace(report, findings=_each_once(findings), facts=facts))}

    def set_up(self) -> dict[str, Any]:
        """The script holds no user name either: its shell fills that in."""
        taken = self.checker.result.snapshot if self.checker.result else doctor.take(None, (), quick=True)
        snapshot = decode(Snapshot, redact(asdict(taken), to_run=True))
        made = plan.plan_for(snapshot)
        return {**made.to_json(), "file": script.file_name(made), "script": script.script_for(made, snapshot)}

    def explain_log(self, text: str | bytes = "") -> dict[str, Any]:
        report = explain.explain(text if isinstance(text, str) else explain.decode(text))
        self._explained = report.findings
        return as_data(report)

    def change_settings(self, **switches: bool) -> dict[str, Any]:
        for name in switches.keys() & settings.fixed().keys():
            raise InputError(say("settings.fixed", variable=settings.variable(name)))
        saved, on = settings.change(**switches), settings.in_force()
        with PromptServer.instance.prompt_queue.mutex:
            patches.follow_resume() if prompts.any_waiting() else patches.follow()
        if not on["resume"]:
            keeper.drop_all()
        if not on["enabled"]:
            self.checker.cancel()
        for task in background.unfinished():
            # No job waits for these. A compile node starts its own again when it next runs.
            if not on["enabled"] or (switches.get("compile") is False and task.plan.shares and task.low):
                task.drop()
        node_status.announce()
        return {**_settings(), "saved": saved}

    def start_check(self, probes: bool = True) -> dict[str, Any]:
        return {"started": self.checker.start(probes)}

    def comparison(self) -> dict[str, Any]:
        return self.comparer.state

    def forget(self) -> dict[str, Any]:
        crashes = {found.id for found in self._crashes(records.recorder.changes)}
        # A fix that names this button is answered too, also where its failure had no file of its own.
        told = (found for one in node_status.shown.all() for found in one.status.findings)
        answered = {found.id for found in told if found.remembered or "Forget remembered" in found.fix}
        answered |= {*crashes, *verdicts.failures().values()}
        try:
            # A card may be all that is left of a failure, as of one that held only until the next start.
            return {"forgotten": max(store.forget_all(), len(answered))}
        except OSError as error:
            raise InputError(redact(say("state.not-cleared", error=str(error)))) from error
        finally:
            self._crashes.cache_clear()
            self.checker.drop(crashes)
            failures.clear(answered)
            node_status.outside_a_node.clear()
            clear_cards(answered)


page = Page()


def _each_once(findings: list[Finding]) -> list[Finding]:
    """A job and the machine's check word one fault differently."""
    first: dict[str, Finding] = {}
    for found in findings:
        kept = first.setdefault(found.id, found)
        if found.evidence not in kept.evidence:
            first[found.id] = replace(kept, evidence=f"{kept.evidence}\n{found.evidence}")
    return list(first.values())


def _settings() -> dict[str, Any]:
    needs_restart = settings.in_force()["shield"] and not prestartup.raised
    return {"on": settings.read(), "fixed": list(settings.fixed()), "needs_restart": needs_restart}


def _after_its_builds(one: Shown) -> Shown:
    """A job may end before the code that it asked for has been built, or has failed to be."""
    is_waiting = one.status.figures.get("pending_blocks") and one.status.state != "busy"
    if not is_waiting or any(task.lane == "compile" for task in background.unfinished()):
        return one
    when, verdict = background.failures.get("compile", (0.0, None))
    return (
        _told_of_builds(one, verdict.fault, verdict.evidence)
        if verdict and when > one.began
        else _told_of_builds(one)
    )


@functools.lru_cache(KEPT)
def _told_of_builds(one: Shown, fault: str = "", evidence: str = "") -> Shown:
    status = one.status
    found = (finding(fault, evidence, severity="warning"),) if fault else ()
    summary = say("compile.build-failed" if fault else "compile.build-ended")
    figures = status.figures | {"pending_blocks": 0, "built_since": not fault}
    return replace(
        one, status=replace(status, summary=summary, findings=(*found, *status.findings), figures=figures)
    )


# The page asks after every sampling step, so each record is redacted only once.
@functools.lru_cache(2 * KEPT)
def _node(one: Shown) -> dict[str, Any]:
    status = Status(one.status.guard, "off", say("job.not-used")) if one.part == "unused" else one.status
    place = {
        name: getattr(one, name)
        for name in ("workflow", "tab", "node", "job", "time", "part", "is_own", "source")
    }
    return place | status_as_data(status)


@functools.lru_cache(failures.KEPT)
def _failure(one: failures.Failure) -> dict[str, Any]:
    return vars(one) | {"findings": findings_as_data(one.findings)}


def _running() -> dict[str, Any] | None:
    job = prompts.running()
    is_shown = job.id and job.outcome == "running" and not job.part
    return {"job": job.id, "name": job.name, "place": asdict(job.timeline.place)} if is_shown else None
