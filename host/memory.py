"""ComfyUI's management of VRAM, as far as the guards must work with it."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

import comfy.model_management

_thread = threading.local()
_AS_IT_IS = contextlib.nullcontext()


def make_room(device: Any, size: int) -> None:
    comfy.model_management.free_memory(size, device)
    comfy.model_management.soft_empty_cache()  # a child process cannot use what torch keeps in reserve


def unrecorded() -> contextlib.AbstractContextManager[object]:
    """Step out of the recording of a model's allocations, which ComfyUI makes from 0.35 (pull request 15861).

    A tensor that is made in it and outlives its block aborts the process.
    """
    module = sys.modules.get("comfy.model_prefetch")
    pause = module and vars(module).get("pause_malloc_graph")  # A failed `getattr` is slow, for every call.
    # A pause does not nest: the end of an inner one would resume the recording.
    return _AS_IT_IS if pause is None or getattr(_thread, "paused", False) else _paused(pause)


@contextlib.contextmanager
def _paused(pause: Any) -> Iterator[None]:
    _thread.paused = True
    try:
        with pause():
            yield
    finally:
        _thread.paused = False
