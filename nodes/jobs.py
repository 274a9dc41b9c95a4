"""ComfyUI's jobs: which one is running, which have finished, and the workflow that each came from."""

import contextlib
import functools
import itertools
import json
from dataclasses import dataclass, field
from typing import Any

from server import PromptServer

_TAB = "accelguard_tab"
_NO_ID = "00000000-0000-0000-0000-000000000000"
_RECENT = 50


@dataclass(frozen=True)
class Job:
    id: str = ""
    workflow: str = ""  # the workflow's own id, which copies of one file share
    tab: str = ""  # tells such copies apart; empty unless the pack's page queued the job
    client: str = ""
    prompt: dict[str, Any] = field(default_factory=dict, repr=False)
    events: dict[str, Any] = field(default_factory=dict, repr=False)  # of a finished job, by name

    @functools.cached_property
    def signatures(self) -> dict[str, int]:
        """For each of the pack's nodes, a hash of all that feeds it.

        ComfyUI's cache ignores node ids, so it may hand one workflow the guard that another one made.
        """

        @functools.cache
        def sign(node_id: str) -> int:
            node = self.prompt[node_id]
            inputs = {
                name: [sign(value[0]), value[1]] if self._is_link(value) else value
                for name, value in node.get("inputs", {}).items()
            }
            return hash(json.dumps([node.get("class_type"), inputs], sort_keys=True, default=str))

        found = {}
        for node_id, node in self.prompt.items():
            # ComfyUI validates only what leads to an output: the rest may be malformed, or hold a loop.
            with contextlib.suppress(RecursionError, AttributeError, TypeError):
                if node.get("class_type").startswith("AccelGuard"):
                    found[node_id] = sign(node_id)
        return found

    def _is_link(self, value: Any) -> bool:
        return isinstance(value, list) and len(value) == 2 and str(value[0]) in self.prompt


_running = Job()


def running() -> Job:
    """The running job, or one with no id."""
    global _running
    queue = PromptServer.instance.prompt_queue
    with queue.mutex:
        item = next(iter(queue.currently_running.values()), None)
        if item is None:
            _running = Job()
        elif item[2] is not _running.prompt:
            _running = _job(item, {})
        return _running


def any_waiting() -> bool:
    """Whether a job is running or queued."""
    return bool(PromptServer.instance.prompt_queue.get_tasks_remaining())


def finished() -> list[Job]:
    """The recent ones, oldest first."""
    queue = PromptServer.instance.prompt_queue
    with queue.mutex:  # `get_history` would copy every workflow.
        items = list(itertools.islice(reversed(queue.history.values()), _RECENT))
    return [
        _job(item["prompt"], dict((item.get("status") or {}).get("messages", ()))) for item in reversed(items)
    ]


def take_tab(request: Any) -> Any:
    """Move the page's mark out of the workflow, which ComfyUI writes into every saved picture."""
    extra = _inside(request, "extra_data")
    if tab := _inside(extra, "extra_pnginfo", "workflow").pop(_TAB, None):
        extra[_TAB] = tab
    return request


def _job(item: Any, events: dict[str, Any]) -> Job:
    extra = _inside(item[3])
    names = (_inside(extra, "extra_pnginfo", "workflow").get("id"), extra.get(_TAB), extra.get("client_id"))
    workflow, tab, client = (name[:100] if isinstance(name, str) else "" for name in names)
    return Job(str(item[1]), "" if workflow == _NO_ID else workflow, tab, client, item[2], events)


def _inside(value: Any, *keys: str) -> dict[str, Any]:
    """A client may put anything in these places."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
