"""Make a process leave evidence of how it ended, and read that evidence afterwards."""

import atexit
import contextlib
import faulthandler
import gc
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..faults import Verdict
from . import killers
from .state import discard, text_of

STOPPED = "stopped-during-first-run"
UNTRACED = "ended-without-trace"
OUT_OF_RAM = "so RAM probably ran out"

# Each is a file that stays empty unless the process is stopped in that way.
_STOPS = {
    "closed": "Its window or terminal was closed.",
    "terminated": "The system or another program told it to stop (SIGTERM, log-off or shutdown).",
    "interrupted": "It was stopped with Ctrl+C, or it quit by itself.",
}
_CONSOLE_EVENTS = {0: "interrupted", 1: "interrupted", 2: "closed", 5: "terminated", 6: "terminated"}
# Windows also reports exceptions that a library goes on to handle; their codes are not 0xC....
_FATAL = re.compile(r"^(?:Fatal Python error: |Windows fatal exception: (?!code 0x[^cC]))", re.MULTILINE)
_TRACE_LINES = 9
_CLOCK_SLACK = 120
_marking: list[dict[str, int]] = []


@contextlib.contextmanager
def recorded(folder: Path) -> Iterator[None]:
    """Inside the block, a crash or a request to stop leaves its mark in `folder`."""
    with contextlib.ExitStack() as undo:
        files = {}
        for name in ("trace", *_STOPS):
            files[name] = os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            undo.callback(os.close, files[name])

        def mark(name: str = "interrupted") -> None:
            os.write(files[name], b"\n")

        # ComfyUI works in a daemon thread, which Ctrl+C abandons with no `finally` run.
        atexit.register(mark)
        undo.callback(atexit.unregister, mark)
        undo.enter_context(_traced(files["trace"]))
        if sys.platform == "win32":
            undo.enter_context(_console_watched(mark))
        else:
            _marking.append(files)
            undo.callback(_mark_signals)
            undo.callback(_marking.remove, files)
            _mark_signals()
        yield


def _mark_signals() -> None:
    """A signal has one file: that of the innermost block."""
    if sys.platform != "win32":
        for number, name in ((signal.SIGHUP, "closed"), (signal.SIGTERM, "terminated")):
            if not _marking:
                faulthandler.unregister(number)
            elif signal.getsignal(number) == signal.SIG_DFL:
                # Unlike `signal.signal`, this works from any thread and during a long native call.
                faulthandler.register(number, _marking[-1][name], all_threads=False, chain=True)


@contextlib.contextmanager
def _traced(descriptor: int) -> Iterator[None]:
    was_enabled = faulthandler.is_enabled()
    # faulthandler has one output and no getter for it, but it shows the file to the garbage collector.
    earlier = [held for held in gc.get_referents(faulthandler) if hasattr(held, "fileno")]
    faulthandler.enable(os.fdopen(descriptor, "ab", 0, closefd=False), all_threads=False)
    try:
        yield
    finally:
        try:
            if was_enabled:
                faulthandler.enable(earlier[-1] if earlier else 2, all_threads=False)
            else:
                faulthandler.disable()
        except (OSError, ValueError):  # the host has closed its file
            faulthandler.disable()


if sys.platform == "win32":

    @contextlib.contextmanager
    def _console_watched(mark: Any) -> Iterator[None]:
        import ctypes

        @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
        def handler(event: int) -> int:
            if event in _CONSOLE_EVENTS:
                mark(_CONSOLE_EVENTS[event])
            return 0  # The next handler decides what happens, as it would have.

        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)


@dataclass
class Boot:
    """What shows later that the machine has restarted, or has killed a process for its memory."""

    boot_id: str
    booted: float
    memory_kills: int
    container_kills: int = 0


def boot_now() -> Boot:
    booted = time.time() - time.monotonic() if sys.platform == "win32" else 0
    boot_id = text_of(Path("/proc/sys/kernel/random/boot_id")).strip()
    return Boot(boot_id, booted, killers.memory_kills(), killers.container_kills())


def marks(folder: Path) -> dict[str, str]:
    return {name: text_of(folder / name) for name in ("trace", *_STOPS)}


def clear_marks(folder: Path) -> None:
    for name in ("trace", *_STOPS):
        discard(folder / name)


def judge(left: dict[str, str], then: Boot) -> Verdict:
    """How a process ended, from its `marks` and the `boot_now` of its lifetime."""
    # A stop comes first, because torch can abort while Python shuts down under a running thread.
    for name, sentence in _STOPS.items():
        if left[name]:
            return Verdict(STOPPED, sentence)
    if fatal := list(_FATAL.finditer(left["trace"])):
        lines = [line for line in left["trace"][fatal[-1].start() :].splitlines() if line.strip()]
        fault = "stack-overflow-crash" if "stack overflow" in lines[0] else "native-crash"
        return Verdict(fault, "\n".join(lines[:_TRACE_LINES]))
    now = boot_now()
    if now.boot_id != then.boot_id or abs(now.booted - then.booted) > _CLOCK_SLACK:
        cause = "The computer has restarted since, so it may have been a power cut or a system freeze."
    elif now.container_kills > then.container_kills:
        cause = f"The container has passed its memory limit since, and a process was killed, {OUT_OF_RAM}."
    elif now.memory_kills > then.memory_kills:
        cause = f"The out-of-memory killer has ended a process since, {OUT_OF_RAM}."
    else:
        cause = "A forced stop, a shortage of RAM and a crash inside a driver cannot be told apart here."
    return Verdict(UNTRACED, f"It left no trace. {cause}")
