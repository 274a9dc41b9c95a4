"""Close a job before it enters ComfyUI's history."""

import logging
from collections.abc import Callable
from typing import Any

from comfy_execution.progress import get_progress_state

from ... import shield
from . import failures, node_status, prompts, records


def task_done(stock: Callable[..., Any], queue: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        job, status = prompts.running(), kwargs.get("status") or args[2]
        job.events = dict(status.messages)
        nodes = get_progress_state().nodes
        job.passed = frozenset(node for node, seen in nodes.items() if seen["state"].value == "finished")
        shield.finish()
        if not job.part:
            node_status.shown.close(job)
            failures.close(job)
            records.close(job)
    except Exception:  # It would end the thread that runs every job.
        logging.getLogger("accelguard").exception("AccelGuard could not record the job.")
    return stock(queue, *args, **kwargs)
