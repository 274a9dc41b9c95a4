"""The latest status of each guard node, shown on the node and kept for the page."""

import threading
from typing import Any

import comfy.model_management
from server import PromptServer

from ..isolation.lifecycle import Host, Status

_KEPT = 64
_lock = threading.Lock()
_latest: dict[str, Status] = {}


def host_for(node_id: str) -> Host:
    def report(status: Status) -> None:
        with _lock:
            _latest.pop(node_id, None)
            _latest[node_id] = status
            if len(_latest) > _KEPT:
                del _latest[next(iter(_latest))]
        PromptServer.instance.send_progress_text(node_text(status), node_id)

    return Host(report, comfy.model_management.throw_exception_if_processing_interrupted)


def node_text(status: Status) -> str:
    problems = [found for found in status.findings if found.severity != "info"]
    if status.state == "busy" or not problems:
        return status.summary
    return f"{status.summary}\n{problems[0].title}. Fix: {problems[0].fix}"


def statuses() -> list[dict[str, Any]]:
    """Oldest first."""
    with _lock:
        return [{"node": node_id, **status.to_json()} for node_id, status in _latest.items()]
