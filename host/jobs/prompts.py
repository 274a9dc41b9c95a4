"""ComfyUI's queued prompts as jobs: which one is running, where it came from, and how it ended."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from server import PromptServer

from ...runtime.job import Job
from ...runtime.remedies import Remedies
from ...runtime.run import Run

_TAB = "accelguard_tab"
_NO_ID = "00000000-0000-0000-0000-000000000000"
_OUTCOMES = {
    "execution_success": "finished",
    "execution_error": "failed",
    "execution_interrupted": "cancelled",
}


@dataclass
class Part:
    """What makes a job one run of a comparison. It is neither shown on nodes nor put on record."""

    without: frozenset[str]
    everywhere: frozenset[str]  # the guards for every model, in place of the user's switches
    tick: Callable[[Any, int], object] = lambda bar, value: None  # hears each progress bar
    job: "Prompt | None" = None  # once it runs


@dataclass(eq=False)
class Prompt(Job):
    part: Part | None = None
    workflow: str = ""  # the workflow's own id, which copies of one file share
    tab: str = ""  # tells such copies apart; empty unless the pack's page queued the job
    client: str = ""
    graph: dict[str, Any] = field(default_factory=dict, repr=False)
    events: dict[str, Any] = field(default_factory=dict, repr=False)  # once it has ended, by name
    passed: frozenset[str] = frozenset()  # once it has ended, the nodes that ran with no error
    node: str = ""  # the one that is running
    run: Run | None = None  # that node's
    remedies: Remedies | None = None  # while one of ComfyUI's own samplers runs
    model_gave_nan: bool = False  # in its latest pass
    has_background_node: bool = False
    _signatures: dict[str, int] = field(default_factory=dict, repr=False)

    @property
    def outcome(self) -> str:
        return next((word for event, word in _OUTCOMES.items() if event in self.events), "unfinished")

    def signature(self, node: str) -> int | None:
        """A hash of the node and all that feeds it. ComfyUI's cache gives equal nodes one result."""
        # ComfyUI validates only what leads to an output: the rest may be malformed, or hold a loop.
        with contextlib.suppress(RecursionError, AttributeError, TypeError, KeyError):
            return self._sign(node)
        return None

    def type_of(self, node: str) -> str:
        return str(_inside(self.graph, node).get("class_type", ""))

    def _sign(self, node: str) -> int:
        if node not in self._signatures:
            inputs = {
                name: [self._sign(value[0]), value[1]] if self.is_link(value) else value
                for name, value in self.graph[node].get("inputs", {}).items()
            }
            described = [self.graph[node].get("class_type"), inputs]
            self._signatures[node] = hash(json.dumps(described, sort_keys=True, default=str))
        return self._signatures[node]

    def is_link(self, value: Any) -> bool:
        return isinstance(value, list) and len(value) == 2 and str(value[0]) in self.graph


class Prompts:
    def __init__(self) -> None:
        self.parts: dict[str, Part] = {}  # by the job's id
        self._running = Prompt("")

    def running(self) -> Prompt:
        """The running job, which is one object for as long as it runs, or one with no id."""
        queue = PromptServer.instance.prompt_queue
        with queue.mutex:
            item = next(iter(queue.currently_running.values()), None)
            if item is None:
                self._running = Prompt("")
            elif item[2] is not self._running.graph:
                self._running = self._job(str(item[1])[:100], item[2], _inside(item[3]))
            return self._running

    def _job(self, name: str, graph: dict[str, Any], extra: dict[str, Any]) -> Prompt:
        ids = _inside(extra, "extra_pnginfo", "workflow").get("id"), extra.get(_TAB), extra.get("client_id")
        workflow, tab, client = (one[:100] if isinstance(one, str) and one != _NO_ID else "" for one in ids)
        job = Prompt(name, workflow=workflow, tab=tab, client=client, graph=graph)
        if part := self.parts.get(name):
            part.job, job.part, job.without, job.waits = job, part, part.without, True
        return job


_own = Prompts()
parts, running = _own.parts, _own.running


def node_types() -> str:
    nodes = running().graph.values()
    return " ".join(sorted({str(node.get("class_type")) for node in nodes if isinstance(node, dict)}))


def any_waiting() -> bool:
    """Whether a job is running or queued."""
    return bool(PromptServer.instance.prompt_queue.get_tasks_remaining())


def take_tab(request: Any) -> Any:
    """Move the page's mark out of the workflow, which ComfyUI writes into every saved picture."""
    extra = _inside(request, "extra_data")
    if tab := _inside(extra, "extra_pnginfo", "workflow").pop(_TAB, None):
        extra[_TAB] = tab
    return request


def _inside(value: Any, *keys: str) -> dict[str, Any]:
    """A client may put anything in these places."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
