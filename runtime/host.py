"""All that a guard knows of the program around it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from .job import Job
from .run import Run
from .status import Status

CHILD_BYTES = 1 << 30  # a second process's GPU context, and a small trial


@dataclass(frozen=True)
class Host:
    report: Callable[[Status], object] = lambda status: None
    check_cancel: Callable[[], object] = lambda: None  # raises if the user has cancelled
    # Frees this many bytes of a device. It may unload models, so it is not called while one runs.
    make_room: Callable[[Any, int], object] = lambda device, size: None
    # Encloses work that a host which records a model's allocations must not see.
    unrecorded: Callable[[], AbstractContextManager[object]] = nullcontext
    job: Callable[[], Job] = Job  # the one that is running; by default each run is a job of its own
    run: Callable[[], Run] = Run  # the same; by default nothing is done again unless the guard is asked to
    node: str = ""  # tells the guard from others of its kind in a job
    without_user_text: Callable[[str], str] = str  # for an error's message, which may quote a prompt
