"""The replies to the page, redacted. All of this may be slow, so none of it runs on the event loop."""

import functools
import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import comfyui_version

from ... import __version__, shield, store
from ...diagnostics import doctor, explain
from ...diagnostics.report import Report, as_data, as_markdown, status_as_data
from ...diagnostics.report.redact import redact, redact_json
from ...diagnostics.setup import plan, script
from ...diagnostics.snapshot import Snapshot
from ...diagnostics.snapshot_file import InputError
from ...faults import Finding, say
from ...runtime import background
from ...runtime.status import Status
from ...store import jobs, journal, settings, verdicts
from ...store.typed import decode
from .. import prestartup
from ..compare import Comparer
from ..compare.graphs import UnfitError
from ..jobs import failures, node_status, records
from ..jobs.shown import KEPT, Shown
from ..patches import patches
from .checks import Checker, Result, clear_cards

_FIELDS = ("id", "severity", "title", "evidence", "impact", "fix")

_start = uuid.uuid4().hex
_checker = Checker()
_comparer = Comparer()


class RefusedError(Exception):
    """The message is for the user."""


def state() -> dict[str, Any]:
    progress = _checker.progress
    return {
        "schema": 1,
        "start": _start,
        "nodes": list(map(_node, node_status.shown.all())),
        "failures": list(map(_failure, failures.standing())),
        "crashes": _findings(_crashes(records.recorder.changes)),
        "startup": _startup(),
        "recorded": records.recorder.changes,
        "background": sum(bool(task.plan.lane) for task in background.unfinished()),
        "settings": _settings(),
        "compare": _comparer.state,
        "check": {
            "progress": progress and redact_json(asdict(progress)),
            "result": _checker.result and _result(_checker.result),
            "error": redact(_checker.error),
        },
    }


def recorded_jobs() -> dict[str, Any]:
    return {"jobs": jobs.read()}


def bug_report() -> dict[str, Any]:
    report = _checker.result.report if _checker.result else doctor.examine(probes=False)
    guards = [guard for record in jobs.read(last=1) for guard in record["guards"]]
    findings = [
        *(found for failure in reversed(failures.standing()) for found in failure.findings),
        *(Finding(*(found[name] for name in _FIELDS)) for guard in guards for found in guard["findings"]),
        *_crashes(records.recorder.changes),
        *prestartup.findings,
        *report.findings,
    ]
    facts = {"AccelGuard": __version__, "ComfyUI": comfyui_version.__version__, **report.facts}
    for failure in failures.standing():
        facts[f"Failed node {failure.node}"] = failure.node_type
    for guard in guards:
        summary = " ".join(guard["summary"].split())
        facts[f"Last run, {guard['guard']} node {guard['node']}"] = f"{guard['state']}. {summary}"
        if any(found["severity"] != "info" for found in guard["findings"]):
            facts[f"Failed node {guard['node']}"] = guard.get("node_type", "")
    return {"markdown": as_markdown(replace(report, findings=_each_once(findings), facts=facts))}


def _each_once(findings: list[Finding]) -> list[Finding]:
    """A job and the machine's check word one fault differently."""
    first: dict[str, Finding] = {}
    for found in findings:
        kept = first.setdefault(found.id, found)
        if found.evidence not in kept.evidence:
            first[found.id] = replace(kept, evidence=f"{kept.evidence}\n{found.evidence}")
    return list(first.values())


def set_up() -> dict[str, Any]:
    """The script holds no user name either: its shell fills that in."""
    taken = _checker.result.snapshot if _checker.result else doctor.take(None, (), quick=True)
    snapshot = decode(Snapshot, redact_json(asdict(taken), to_run=True))
    made = plan.plan_for(snapshot)
    try:
        return {**made.to_json(), "file": script.file_name(made), "script": script.script_for(made, snapshot)}
    except InputError as error:
        raise RefusedError(*error.args) from error


def explain_log(log: str | bytes) -> dict[str, Any]:
    try:
        return as_data(explain.explain(log if isinstance(log, str) else explain.decode(log)))
    except explain.UnreadableLog as error:
        raise RefusedError(*error.args) from error


def change_settings(switches: dict[str, bool]) -> dict[str, Any]:
    for name in switches.keys() & settings.fixed().keys():
        variable = settings.SHIELD if name == "shield" else settings.EVERYWHERE
        raise RefusedError(say("settings.fixed", variable=variable))
    saved = settings.change(**switches)
    if "shield" in switches and prestartup.raised:
        (shield.enable if switches["shield"] else shield.disable)()
    patches.follow_settings()
    _settings.cache_clear()
    node_status.announce()
    return {**_settings(), "saved": saved}


def start_check(probes: bool) -> dict[str, Any]:
    return {"started": _checker.start(probes)}


def cancel_check() -> dict[str, Any]:
    _checker.cancel()
    return {}


def start_comparison(prompt: Any, dry_run: bool) -> dict[str, Any]:
    try:
        return _comparer.start(prompt, dry_run)
    except UnfitError as error:
        raise RefusedError(redact(error.args[0])) from error


def comparison() -> dict[str, Any]:
    return _comparer.state


def cancel_comparison() -> dict[str, Any]:
    _comparer.cancel()
    return {}


def forget() -> dict[str, Any]:
    crashes = {found.id for found in _crashes(records.recorder.changes)}
    # A fix that names this button is answered too, also where its failure had no file of its own.
    told = (found for one in node_status.shown.all() for found in one.status.findings)
    answered = {found.id for found in told if found.remembered or "Forget remembered" in found.fix}
    answered |= {*crashes, *verdicts.failures().values()}
    try:
        return {"forgotten": store.forget_all()}
    except OSError as error:
        raise RefusedError(redact(say("state.not-cleared", error=str(error)))) from error
    finally:
        _crashes.cache_clear()
        _checker.drop(crashes)
        failures.clear()
        clear_cards(answered)


@functools.cache
def _settings() -> dict[str, Any]:
    on = settings.read()
    return {"on": on, "fixed": list(settings.fixed()), "needs_restart": on["shield"] and not shield.is_on()}


@functools.cache
def _startup() -> list[dict[str, str]]:
    return _findings(prestartup.findings)


@functools.lru_cache(1)
def _crashes(saved: int) -> list[Finding]:
    """Read again after each job, since one that goes round a crash makes it milder."""
    return journal.earlier_crashes()


def _findings(findings: Sequence[Finding]) -> list[dict[str, str]]:
    return as_data(Report(findings))["findings"]


# The page asks after every sampling step, so each record is redacted only once.
@functools.lru_cache(2 * KEPT)
def _node(one: Shown) -> dict[str, Any]:
    status = Status(one.status.guard, "off", say("job.not-used")) if one.part == "unused" else one.status
    place = {
        name: getattr(one, name) for name in ("workflow", "tab", "node", "job", "time", "part", "is_own")
    }
    return place | status_as_data(status)


@functools.lru_cache(failures.KEPT)
def _failure(failure: failures.NodeFailure) -> dict[str, Any]:
    return {"job": failure.job, "node_type": failure.node_type, "findings": _findings(failure.findings)}


@functools.lru_cache(1)
def _result(result: Result) -> dict[str, Any]:
    return {**as_data(result.report), "probes": result.probes, "time": result.time}
