"""Tell the shield which node is running, so that what it finds is that node's."""

from dataclasses import replace

import comfy.model_management
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ..runtime.host import Host
from ..shield.session import session
from .jobs import node_status, prompts


def attach() -> None:
    session.host, session.context = host_of_running_node, _node_types


def host_of_running_node() -> Host:
    """For a guard that has no node of its own."""
    context = get_executing_context()
    if context is None:  # as in a pack's own thread
        return Host()
    node = get_progress_state().dynprompt.get_display_node_id(context.node_id)
    return replace(node_status.host_for(node, is_own=False), check_cancel=_check_cancel)


def _check_cancel() -> None:
    """It leaves the request standing, since callers of Sage swallow exceptions."""
    if comfy.model_management.processing_interrupted():
        raise comfy.model_management.InterruptProcessingException()


def _node_types() -> str:
    nodes = prompts.running().graph.values()
    return " ".join(sorted({str(node.get("class_type")) for node in nodes if isinstance(node, dict)}))


def _drop_cache() -> None:
    """When this job ends. Otherwise the next would be handed its result, and run nothing."""
    queue = PromptServer.instance.prompt_queue
    queue.set_flag("unload_models", False)
    queue.set_flag("free_memory", True)
