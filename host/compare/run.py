"""Put one job of a comparison through ComfyUI's queue, and measure it."""

import asyncio
import statistics
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import comfy.model_management
import execution
import psutil
import torch
from server import PromptServer

from ...faults import say
from ..jobs import prompts, typed_text
from . import graphs
from .clock import Clock, one_off


class CancelledError(Exception):
    pass


@dataclass
class Measured:
    job: prompts.Prompt
    steps: dict[tuple[str, int], float]
    seconds: float
    loading_seconds: float
    peak_bytes: int
    images: list[dict[str, str]]


def validate(graph: graphs.Graph) -> None:
    checking = execution.validate_prompt(uuid.uuid4().hex, graph, None)
    valid, error, *_ = asyncio.run_coroutine_threadsafe(checking, PromptServer.instance.loop).result()
    if not valid:
        raise graphs.UnfitError(say("compare.refused", why=f"{error['message']}. {error['details']}"[:470]))


def measure(graph: graphs.Graph, part: prompts.Part, waiting: Callable[[float | None], object]) -> Measured:
    """`waiting` gets the share of the sampler that is done, or None behind other jobs. It may raise."""
    validate(graph)
    server, name = PromptServer.instance, str(uuid.uuid4())
    queue, clock, memory = server.prompt_queue, Clock(name, graph), _Memory()
    prompts.parts[name], part.tick = part, clock.tick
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
        raise graphs.UnfitError(say("compare.failed-in", node=str(failure.get("node_type")), error=said))
    seconds = (
        job.events["execution_success"]["timestamp"] - job.events["execution_start"]["timestamp"]
    ) / 1000
    stepping = sum(
        ticks * statistics.fmean([took for (at, _), took in clock.steps.items() if at == node] or [0])
        for node, ticks in clock.ticks.items()
    )
    images = history["outputs"].get(graphs.OUTPUT, {}).get("images", [])
    return Measured(
        job, clock.steps, seconds, max(0.0, seconds - stepping - sum(one_off(job))), memory.peak(), images
    )


def _place(name: str) -> str:
    running, queued = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    return (
        "running"
        if any(item[1] == name for item in running)
        else "queued" * any(item[1] == name for item in queued)
    )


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
        self._counter: Any = (
            getattr(torch, self._device.type) if self._device.type in ("cuda", "xpu") else None
        )
        self._seen = 0

    def look(self) -> None:
        if self._counter and not self._seen:
            self._counter.reset_peak_memory_stats(self._device)
        self._seen = max(self._seen, psutil.Process().memory_info().rss)

    def peak(self) -> int:
        return self._counter.max_memory_allocated(self._device) if self._counter else self._seen
