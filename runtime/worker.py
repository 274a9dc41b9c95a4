"""The child's side: run the functions of the pack that the parent asks for, and answer."""

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import queue
import signal
import sys
import threading
from pathlib import Path
from typing import IO, Any

from ..faults import errors
from .child import ANSWER
from .stack import with_room

_NICENESS = 19  # At 10, a job that uses every core took half as long again.


def serve() -> None:
    """Until the parent ends this process. A GPU library's clean-up, which can crash, is never run."""
    # Libraries and compilers get other streams, so that none can take a request or spoil an answer.
    # On Windows a DLL could not even load while a thread waits on the standard input.
    with open(os.dup(0), "rb") as incoming, open(os.dup(1), "wb") as answers, open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        _prepare(json.loads(incoming.readline()))
        requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
        while True:
            answers.write(ANSWER + _answer(*json.loads(requests.get())).encode() + b"\n")
            answers.flush()


def _listen(incoming: IO[bytes], requests: "queue.SimpleQueue[bytes]") -> None:
    """The pipe ends when the parent does, and then its child must not keep the GPU."""
    with contextlib.suppress(OSError):
        for line in incoming:
            requests.put(line)
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _answer(target: str, arguments: dict[str, Any]) -> str:
    module, function = target.split(":")
    try:
        trial = getattr(importlib.import_module(f"accelguard.{module}"), function)
        return json.dumps(["ok", with_room(lambda: trial(**arguments))])
    except BaseException as error:
        print(errors.describe(error), file=sys.stderr, flush=True)
        return json.dumps(
            ["out-of-memory" if errors.is_out_of_memory(error) else "error", errors.headline(error)]
        )


def _prepare(setup: dict[str, Any]) -> None:
    faulthandler.enable()
    gc.set_threshold(100_000)  # Collecting is an eighth of the time that torch takes to import.
    if setup["path"] is not None:
        sys.path[:] = setup["path"]
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetErrorMode(0x8003)  # a crash must not wait behind a dialog box
        _take_descendants_along()
        if setup["low"]:
            ctypes.windll.kernel32.SetPriorityClass(ctypes.c_void_p(-1), 0x4000)  # below normal
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _tell_linux("oom_score_adj", 1000)  # If RAM runs out, the child is killed and not the job.
        if setup["low"]:
            os.nice(_NICENESS)
            _tell_linux("autogroup", _NICENESS)  # Else it counts only within the child's own session.


def _tell_linux(name: str, value: int) -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self", name).write_text(str(value))


if sys.platform == "win32":

    def _take_descendants_along() -> None:
        """Join a job that Windows ends when its only handle, which this process holds, is closed."""
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        limits[4] = 0x2000  # JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
