"""The replies to the page, redacted. All of this may be slow, so none of it runs on the event loop."""

import functools
import uuid
from dataclasses import asdict, replace
from typing import Any

import comfyui_version

from ... import __version__, shield, store
from ...diagnostics import doctor, explain
from ...diagnostics.report import as_data, as_markdown, findings_as_data, status_as_data
from ...diagnostics.report.redact import redact
from ...diagnostics.setup import plan, script
from ...diagnostics.snapshot import Snapshot
from ...faults import Finding, InputError, say
from ...runtime import background
from ...runtime.status import Status
from ...store import jobs, journal, settings, verdicts
from ...store.typed import decode
from ..compare import Comparer
from ..jobs import failures, node_status, nodes, records
from ..jobs.shown import KEPT, Shown
from ..patches import patches
from ..prestartup import prestartup
from .checks import Checker, clear_cards


class Page:
    """Each public method answers a route. An InputError refuses the request."""

    def __init__(self) -> None:
        self._start, self.checker, self.comparer = uuid.uuid4().hex, Checker(), Comparer()
        # Read again after each job, since one that goes round a crash makes it milder.
        self._crashes = functools.lru_cache(1)(lambda changes: journal.earlier_crashes())

    def state(self) -> dict[str, Any]:
        check, result = self.checker.state, self.checker.result
        return {
            "schema": 1,
            "start": self._start,
            "nodes": list(map(_node, node_status.shown.all())),
            "failures": list(map(_failure, failures.standing())),
            "crashes": findings_as_data(self._crashes(records.recorder.changes)),
            "startup": findings_as_data(prestartup.findings),
            "outside": findings_as_data(list(node_status.outside_a_node.values())),
            "recorded": records.recorder.changes,
            "background": sum(bool(task.plan.lane) for task in background.unfinished()),
            "settings": _settings(),
            "compare": self.comparer.state,
            "check": {
                "progress": check.get("progress") and redact(check["progress"]),
                "result": result and result.shown,
                "error": check.get("error", ""),
            },
        }

    def recorded_jobs(self) -> dict[str, Any]:
        return {"jobs": jobs.read()}

    def bug_report(self) -> dict[str, Any]:
        report = self.checker.result.report if self.checker.result else doctor.examine(probes=False)
        guards = [guard for record in jobs.read(last=1) for guard in record["guards"]]
        findings = [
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
        return as_data(explain.explain(text if isinstance(text, str) else explain.decode(text)))

    def change_settings(self, **switches: bool) -> dict[str, Any]:
        for name in switches.keys() & settings.fixed().keys():
            variable = settings.SHIELD if name == "shield" else settings.EVERYWHERE
            raise InputError(say("settings.fixed", variable=variable))
        saved = settings.change(**switches)
        if "shield" in switches and prestartup.raised:
            (shield.enable if switches["shield"] else shield.disable)()
            nodes.drop_cache()  # Cached nodes hold the functions that they took before.
        patches.follow_settings()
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
            return {"forgotten": store.forget_all()}
        except OSError as error:
            raise InputError(redact(say("state.not-cleared", error=str(error)))) from error
        finally:
            self._crashes.cache_clear()
            self.checker.drop(crashes)
            failures.clear()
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
    on = settings.read()
    return {"on": on, "fixed": list(settings.fixed()), "needs_restart": on["shield"] and not shield.is_on()}


# The page asks after every sampling step, so each record is redacted only once.
@functools.lru_cache(2 * KEPT)
def _node(one: Shown) -> dict[str, Any]:
    status = Status(one.status.guard, "off", say("job.not-used")) if one.part == "unused" else one.status
    place = {
        name: getattr(one, name) for name in ("workflow", "tab", "node", "job", "time", "part", "is_own")
    }
    return place | status_as_data(status)


@functools.lru_cache(failures.KEPT)
def _failure(one: failures.NodeFailure) -> dict[str, Any]:
    return {"job": one.job, "node_type": one.node_type, "findings": findings_as_data(one.findings)}
