"""ComfyUI's queued prompts as jobs: which one is running, where it came from, and how it ended."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from comfy_execution.progress import get_progress_state
from server import PromptServer

from ...faults import Finding
from ...runtime.job import Job
from ...runtime.remedies import Remedies
from ...runtime.run import Run
from ...store import settings
from . import graph as graphs
from .graph import inside
from .timeline import Timeline

_TAB, NAME, _SETTINGS = "accelguard_tab", "accelguard_name", "accelguard"
_NO_ID = "00000000-0000-0000-0000-000000000000"
OUTCOMES = {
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
    hear: Callable[[str], object] = lambda event: None  # in the job's own thread
    job: "Prompt | None" = None  # once it runs


@dataclass(eq=False)
class Prompt(Job):
    part: Part | None = None
    workflow: str = ""  # the workflow's own id, which copies of one file share
    tab: str = ""  # tells such copies apart; empty unless the pack's page queued the job
    name: str = ""  # of the workflow, if the page has told it
    client: str = ""
    on: dict[str, bool] = field(default_factory=dict)  # the switches
    graph: graphs.Graph = field(default_factory=dict, repr=False)
    events: dict[str, Any] = field(default_factory=dict, repr=False)  # by name
    passed: set[str] = field(default_factory=set)  # the nodes that ran with no error
    node: str = ""  # the one that is running, or ran last
    run: Run | None = None  # that node's
    # While one of ComfyUI's own samplers runs: its model, the ways to redo a step, and the record of steps.
    patcher: Any = field(default=None, repr=False)
    remedies: Remedies | None = None
    tape: Any = None
    has_sampled: bool = False  # the running node, with such a sampler
    model_gave_nan: bool = False  # in its latest pass
    has_background_node: bool = False
    has_api_node: bool = False
    timeline: Timeline = field(default_factory=Timeline, repr=False)
    made: dict[str, dict[str, Any]] = field(default_factory=dict)  # by sampler or output node, for the record
    models: dict[str, list[int]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # why it failed, or was slower than before
    summed_up: dict[str, Any] = field(default_factory=dict)  # further fields of its record, once it has ended
    _sources: dict[tuple[str, str], str] = field(default_factory=dict, repr=False)
    _signatures: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def outcome(self) -> str:
        return next((word for event, word in OUTCOMES.items() if event in self.events), "running")

    def signature(self, node: str) -> str | None:
        """A hash of the node and all that feeds it. ComfyUI's cache gives equal nodes one result."""
        # ComfyUI validates only what leads to an output: the rest may be malformed, or hold a loop.
        with contextlib.suppress(RecursionError, AttributeError, TypeError, KeyError):
            return self._sign(node)
        return None

    def type_of(self, node: str) -> str:
        return graphs.type_of(self.graph, node)

    def source_of(self, node: str, guard: str) -> str:
        """The other pack's node that has turned this accelerator on for that one."""
        if (node, guard) not in self._sources:
            before = graphs.ancestors(self.graph, [node]) - {node}
            self._sources[node, guard] = min(graphs.accelerating(self.graph, guard, before), default="")
        return self._sources[node, guard]

    def _sign(self, node: str) -> str:
        if node not in self._signatures:
            inputs = {
                name: [self._sign(value[0]), value[1]] if graphs.is_link(self.graph, value) else value
                for name, value in self.graph[node].get("inputs", {}).items()
            }
            self._signatures[node] = graphs.digest([self.type_of(node), inputs])
        return self._signatures[node]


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
                self._running = self._job(str(item[1])[:100], item[2], inside(item[3]))
            return self._running

    def _job(self, name: str, graph: dict[str, Any], extra: dict[str, Any]) -> Prompt:
        ids = [
            inside(extra, "extra_pnginfo", "workflow").get("id"),
            *map(extra.get, (_TAB, NAME, "client_id")),
        ]
        workflow, tab, title, client = (
            one[:100] if isinstance(one, str) and one != _NO_ID else "" for one in ids
        )
        job = Prompt(name, workflow=workflow, tab=tab, name=title, client=client, graph=graph)
        job.on = settings.in_force(_own_settings(extra))
        if part := self.parts.get(name):
            part.job, job.part, job.without, job.waits = job, part, part.without, True
        return job


_own = Prompts()
parts, running = _own.parts, _own.running


def node_types() -> str:
    nodes = running().graph.values()
    return " ".join(sorted({str(node.get("class_type")) for node in nodes if isinstance(node, dict)}))


def is_enabled() -> bool:
    return running().on.get("enabled", True)


def any_waiting() -> bool:
    """Whether a job is running or queued."""
    return bool(PromptServer.instance.prompt_queue.get_tasks_remaining())


def shown_as(node: str) -> str:
    """A node that another has expanded into is shown on that one."""
    return get_progress_state().dynprompt.get_display_node_id(node)


def on_queueing(request: Any) -> Any:
    """Note the switches, and take the page's marks out of the workflow, which goes into saved pictures."""
    if isinstance(request, dict):
        extra = inside(request.setdefault("extra_data", {}))
        workflow = inside(extra, "extra_pnginfo", "workflow")
        extra.update({mark: workflow.pop(mark) for mark in (_TAB, NAME) if mark in workflow})
        on = settings.read()
        extra[_SETTINGS] = {name: on[name] for name in settings.OF_A_JOB} | _own_settings(extra)
    return request


def _own_settings(extra: dict[str, Any]) -> dict[str, bool]:
    given = inside(extra, _SETTINGS)
    return {name: given[name] for name in settings.OF_A_JOB if type(given.get(name)) is bool}
