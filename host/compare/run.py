"""Put one job of a comparison through ComfyUI's queue, and measure it."""

import asyncio
import logging
import statistics
import time
import uuid
from collections.abc import Callable
from typing import Any

import comfy.model_management
import execution
import psutil
import torch
from server import PromptServer

from ...diagnostics.comparison import LABELS, Variant
from ...diagnostics.report.redact import redact
from ...faults import InputError, say
from ..jobs import prompts, typed_text
from ..jobs.graph import refusal
from ..jobs.side_work import CancelledError
from . import graphs
from .clock import Clock, one_off

log = logging.getLogger("accelguard")


def validate(graph: graphs.Graph) -> None:
    checking = execution.validate_prompt(uuid.uuid4().hex, graph, None)
    valid, error, _, by_node = asyncio.run_coroutine_threadsafe(checking, PromptServer.instance.loop).result()
    if not valid:
        why = redact(refusal(graph, by_node) or f"{error['message']}. {error['details']}")
        raise InputError(say("compare.refused", why=why[:470]))


def measure(
    graph: graphs.Graph, part: prompts.Part, variant: Variant, waiting: Callable[[float | None], object]
) -> prompts.Prompt:
    """Add a run to the variant. `waiting` gets the sampler's progress, or None behind other jobs."""
    validate(graph)
    server, name = PromptServer.instance, str(uuid.uuid4())
    queue, clock, memory = server.prompt_queue, Clock(name, graph), _Memory()
    prompts.parts[name], part.tick, part.hear = part, clock.tick, memory.hear
    with queue.mutex:
        number, server.number = server.number, server.number + 1
    # With a client of its own, so that no page shows its progress or its previews.
    extra = {"client_id": name, "create_time": int(1000 * time.time())}
    try:
        queue.put((number, name, graph, extra, [graphs.OUTPUT], {}))
        while place := _place(name):
            if place == "running":
                memory.look()
            waiting(clock.share if place == "running" else None)
            time.sleep(0.05)
        history = queue.get_history(name).get(name)
    finally:
        _take_back(name)
        del prompts.parts[name]
    job = part.job
    if not (job and history) or job.outcome == "cancelled":
        raise CancelledError
    if failure := job.events.get("execution_error"):
        message = typed_text.of_error(job, failure).cut(str(failure.get("exception_message"))[:1000])
        said = " ".join(message.split())[:300]
        where = f"{failure.get('node_type')} #{failure.get('node_id')}"
        raise InputError(say("compare.failed-in", run=LABELS[variant.name], node=where, error=said))
    _add_times(variant, job, clock)
    variant.peak_bytes = max(variant.peak_bytes, memory.peak)
    variant.images = history["outputs"].get(graphs.OUTPUT, {}).get("images", [])
    return job


def _add_times(variant: Variant, job: prompts.Prompt, clock: Clock) -> None:
    began, ended = (job.events[f"execution_{event}"]["timestamp"] for event in ("start", "success"))
    seconds, earlier_runs = (ended - began) / 1000, len(variant.seconds)
    variant.seconds.append(seconds)
    variant.other_load = max(variant.other_load, statistics.fmean(clock.loads or [0]))
    variant.steps |= {(earlier_runs, *key): took for key, took in clock.steps.items()}
    if not earlier_runs:
        stepping = sum(
            ticks * statistics.fmean([took for (at, _), took in clock.steps.items() if at == node] or [0])
            for node, ticks in clock.ticks.items()
        )
        variant.trial_seconds, variant.compile_seconds = one_off(job)
        variant.loading_seconds = max(
            0.0, seconds - stepping - variant.trial_seconds - variant.compile_seconds
        )
    times = " ".join(f"{took:.3f}" for took in clock.steps.values())
    log.info("AccelGuard compare, %s: %.2f s in all; steps of %s s", variant.name, seconds, times)


def _place(name: str) -> str:
    running, queued = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    places = {"running": running, "queued": queued}
    return next((place for place, items in places.items() if any(item[1] == name for item in items)), "")


def _take_back(name: str) -> None:
    queue = PromptServer.instance.prompt_queue
    with queue.mutex:  # so that it cannot be the user's next job that is interrupted
        queue.delete_queue_item(lambda item: item[1] == name)
    while _place(name):
        with queue.mutex:
            if _place(name):
                comfy.model_management.interrupt_current_processing()
        time.sleep(0.05)
    queue.delete_history_item(name)


class _Memory:
    """The most that torch held on a GPU, or else the most RAM that the process was seen with."""

    def __init__(self) -> None:
        self._device = comfy.model_management.get_torch_device()
        self._counter: Any = {"cuda": torch.cuda, "xpu": torch.xpu}.get(self._device.type)
        self.peak = 0

    def hear(self, event: str) -> None:
        """The card's counter is set and read by the job, since the user's own may run before and after it."""
        if not self._counter:
            self.look()
        elif event == "execution_start":
            self._counter.reset_peak_memory_stats(self._device)
        elif event == "execution_success":
            self.peak = self._counter.max_memory_allocated(self._device)

    def look(self) -> None:
        if not self._counter:
            self.peak = max(self.peak, psutil.Process().memory_info().rss)
