"""Each node is a run. One whose result turns out wrong is run again before ComfyUI can cache or show it."""

import functools
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import torch
from server import PromptServer

from ...runtime import not_finite
from ...runtime.run import Run
from ...shield import wrappers
from ...shield.session import session
from . import prompts


async def run_node(
    stock: Callable[..., Awaitable[Any]],
    prompt_id: str,
    unique_id: str,
    obj: Any,
    input_data_all: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    job = prompts.running()
    session.finish()  # whatever ran between nodes
    session.make_way()
    _follow_packs(len(sys.modules))
    run = Run()
    job.run = run
    # Nothing tells the calls of a node that goes on in the background from this one's.
    run.careful.update(["attention", "compile"] * job.has_background_node)
    try:
        for attempt in run.attempts(repeatable=may_run_again(obj, input_data_all)):
            result: Any = None  # The wrong one is let go first.
            with attempt:
                result = await stock(prompt_id, unique_id, obj, input_data_all, *args, **kwargs)
        job.has_background_node |= result[3] and not is_paid(obj)
        if run.not_finite:
            _judge(run, result[0])
    except BaseException as error:
        session.finish(error)
        raise
    finally:
        job.run = None
    session.finish()
    return result


def is_paid(obj: Any) -> bool:
    return bool(getattr(obj, "API_NODE", False))


def saves(obj: Any, inputs: Any) -> bool:
    return bool(getattr(obj, "OUTPUT_NODE", False)) or "filename_prefix" in inputs


def may_run_again(obj: Any, inputs: Any) -> bool:
    return not (is_paid(obj) or saves(obj, inputs))


@functools.lru_cache(1)
def _follow_packs(modules: int) -> None:
    """Packs load after this one too. Looking takes milliseconds, so it waits for a new import."""
    wrappers.follow_packs()


def drop_cache() -> None:
    """Once no job runs. Otherwise the next would be handed a bad result, with no word of the fault."""
    queue = PromptServer.instance.prompt_queue
    queue.set_flag("unload_models", False)
    queue.set_flag("free_memory", True)


def _judge(run: Run, outputs: Any) -> None:
    """A guard was handed NaN. The model may have got rid of it, as Flux does."""
    for batch in _results(outputs):
        if bad := not_finite.bad_items(batch):
            not_finite.report(run.reporter(), "This node", bad, len(batch), lambda: run.not_finite[0])
            drop_cache()


def _results(value: Any) -> Iterator[torch.Tensor]:
    """Pictures, latents and sounds."""
    if isinstance(value, torch.Tensor) and value.ndim > 1:
        yield value
    elif isinstance(value, dict):
        yield from _results([value.get("samples"), value.get("waveform")])
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _results(item)
