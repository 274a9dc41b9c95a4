"""Time the steps of a comparison's job by its samplers' progress bars, which wrapper packs use too."""

import time
from collections import Counter
from typing import Any

import comfy.model_management
import psutil
from comfy_execution.utils import get_executing_context

from ...runtime.job import Job
from ...runtime.timing import synchronise
from ..jobs import prompts
from ..jobs.graph import Graph, is_sampler


class Clock:
    def __init__(self, job: str, graph: Graph) -> None:
        self._job, self._graph = job, graph
        self.steps: dict[tuple[str, int], float] = {}  # by node, and the number of the tick
        self.loads: list[float] = []  # in each timed step, the share of the cores that other programs took
        self._others = 0.0
        self.ticks: Counter[str] = Counter()
        self.share = 0.0  # of the sampler that is running
        self._last: tuple[Any, int, float, float] = (None, 0, 0.0, 0.0)

    def tick(self, bar: Any, value: int) -> None:
        context = get_executing_context()
        if not (context and context.prompt_id == self._job):
            return
        node = prompts.shown_as(context.node_id)
        if not (value and is_sampler(self._graph, node)):
            return
        synchronise(comfy.model_management.get_torch_device())
        now, spent = time.perf_counter(), sum(one_off(prompts.running()))
        last_bar, last_value, then, spent_then = self._last
        self.ticks[node] += 1
        others, self._others = self._others, _others_seconds()
        # A bar's first step holds the loading. A later one may hold a trial or a new graph.
        if bar is last_bar and value == last_value + 1 and spent - spent_then < 0.02 * (now - then):
            self.steps[node, self.ticks[node]] = now - then
            self.loads.append((self._others - others) / (now - then) / (psutil.cpu_count() or 1))
        self.share, self._last = value / max(bar.total, value), (bar, value, time.perf_counter(), spent)


def _others_seconds() -> float:
    machine, own = psutil.cpu_times(), psutil.Process().cpu_times()
    return machine.user + machine.system + getattr(machine, "steal", 0) - own.user - own.system


def one_off(job: Job) -> tuple[float, float]:
    """The seconds so far in trials, and in compiling and checking graphs."""
    entries = list(job.entries.values())
    trials = sum(entry.held.total() for entry in entries)
    return trials, sum(entry.usage.overhead for entry in entries if entry.guard == "compile")
