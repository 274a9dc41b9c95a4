"""Give a guard its host in ComfyUI, and pass what it reports to the node, the page and the record."""

import comfy.model_management
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ...faults import Finding
from ...runtime.host import Host
from ...runtime.run import Run
from ...runtime.status import Status
from .. import memory
from . import prompts, records, typed_text
from .shown import ShownStatuses

shown = ShownStatuses()
outside_a_node: dict[str, Finding] = {}  # by id, from a pack's own thread


def host_for(node: str, is_own: bool = True) -> Host:
    """The host outlives the job for as long as ComfyUI caches the node, which it does under this id only."""

    def report(status: Status) -> None:
        job, context = prompts.running(), get_executing_context()
        job.statuses[node, status.guard] = status = typed_text.cut_from(status, job)
        if job.part:
            return
        user = (context.node_id if context and context.node_id != node else None) if is_own else node
        is_first = shown.show(job, node, status, user, is_own)
        if job.id and (status.state != "busy" or is_first):
            records.save(job)
        # The pack's page draws the status itself. The frontend would add this text below it, and would
        # also put it on whatever node has this id in the workflow that is on view.
        if is_own and job.client and not job.tab:
            PromptServer.instance.send_progress_text(node_text(status), node, job.client)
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
    if not node:
        return Host(_report_outside)
    return host_for(prompts.shown_as(node), is_own=False)


def _report_outside(status: Status) -> None:
    if news := {found.id: found for found in status.findings if found.id not in outside_a_node}:
        outside_a_node.update(news)
        announce()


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
