"""What each guard node shows: its status in the last job of its workflow."""

import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, replace

import comfy.model_management
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ...runtime.host import Host
from ...runtime.run import Run
from ...runtime.status import Status
from .. import memory
from . import prompts, records, typed_text
from .prompts import Prompt

KEPT = 64


@dataclass(frozen=True, eq=False)
class Shown:
    workflow: str
    tab: str
    node: str  # the execution id: "7:3" is node 3 in the subgraph that node 7 holds
    job: str
    time: float
    status: Status
    users: frozenset[int | None]  # signatures of the nodes that ran the guard, such as samplers
    part: str = "ran"  # in that job; or "cached", or "unused". Then the status is an earlier job's.
    is_own: bool = True  # else it is another pack's or ComfyUI's node, in which a guard was at work


_lock = threading.RLock()
_latest: dict[tuple[str, str, str, str], Shown] = {}


def host_for(node: str, is_own: bool = True) -> Host:
    """The host outlives the job for as long as ComfyUI caches the node, which it does under this id only."""

    def report(status: Status) -> None:
        job, user = prompts.running(), get_executing_context()
        job.statuses[node, status.guard] = status = typed_text.cut_from(status, job)
        if job.part:
            return
        with _lock:
            before = _latest.get((job.workflow, job.tab, node, status.guard))
            before = before if before and before.job == job.id else None
            users = before.users if before else frozenset()
            if not is_own or (user and user.node_id != node):
                users |= {job.signature(user.node_id if is_own else node)}
            _put(Shown(job.workflow, job.tab, node, job.id, time.time(), status, users, is_own=is_own))
        if job.id and (status.state != "busy" or not before):
            records.save(job)
        # The pack's page draws the status itself. The frontend would add this text below it, and would
        # also put it on whatever node has this id in the workflow that is on view.
        if is_own and not job.tab:
            PromptServer.instance.send_progress_text(node_text(status), node, job.client or None)
        announce()

    check_cancel = (
        comfy.model_management.throw_exception_if_processing_interrupted if is_own else _check_cancel
    )
    return Host(
        report, check_cancel, memory.make_room, memory.unrecorded, prompts.running, _run, node, typed_text.cut
    )


def host_of_running_node() -> Host:
    """For a guard that has no node of its own."""
    node = prompts.running().node
    return (
        host_for(get_progress_state().dynprompt.get_display_node_id(node), is_own=False) if node else Host()
    )


def _run() -> Run:
    return prompts.running().run or Run()


def _check_cancel() -> None:
    """It leaves the request standing, since callers of Sage swallow exceptions."""
    if comfy.model_management.processing_interrupted():
        raise comfy.model_management.InterruptProcessingException()


def announce() -> None:
    """Tell every open page that `/accelguard/state` has news."""
    PromptServer.instance.send_sync("accelguard.changed", {})


def node_text(status: Status) -> str:
    problems = [found for found in status.findings if found.severity != "info"]
    if status.state == "busy" or not problems:
        return status.summary
    return f"{status.summary}\n{problems[0].title}. Fix: {problems[0].fix}"


def close(job: Prompt) -> None:
    """Settle the nodes of the job's workflow that reported nothing final in it."""
    # Such a guard was made ready, and then no sampler ran it.
    job.statuses = {key: status for key, status in job.statuses.items() if status.state != "busy"}
    with _lock:
        idle = [one for one in shown() if (one.node, one.status.guard) not in job.statuses]
        for one in idle:
            if (one.workflow, one.tab) == (job.workflow, job.tab):
                _put(replace(one, job=job.id, time=time.time(), part="unused"))
        # A cached sampler hands on the result of an earlier run, so its guard shows that run.
        earlier = [one for one in idle if one.node in job.graph]
        cached = job.events.get("execution_cached", {}).get("nodes", ()) if earlier else ()
        signatures = set(map(job.signature, cached)) - {None}
        for one in earlier:
            if one.users & signatures:
                _put(
                    replace(
                        one, workflow=job.workflow, tab=job.tab, job=job.id, time=time.time(), part="cached"
                    )
                )


def clear(faults: Collection[str]) -> None:
    """Take findings off the nodes. The jobs' records keep them."""
    with _lock:
        for key, one in _latest.items():
            kept = tuple(found for found in one.status.findings if found.id not in faults)
            _latest[key] = replace(one, status=replace(one.status, findings=kept))


def shown() -> list[Shown]:
    """Oldest first."""
    with _lock:
        return list(_latest.values())


def _put(one: Shown) -> None:
    key = (one.workflow, one.tab, one.node, one.status.guard)
    _latest.pop(key, None)
    _latest[key] = one
    if len(_latest) > KEPT:
        del _latest[next(iter(_latest))]
