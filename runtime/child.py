"""A child process that runs functions of the pack, where they can crash or hang and harm nobody.

Requests go to its standard input and answers come from its standard output, as lines of JSON.
All that it prints comes through its standard error. `background` starts and ends every child.
"""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from ..faults import say

ROOT = Path(os.path.abspath(__file__)).parent.parent
RUNNING = "Now running: "  # A child may print this before each part, to have a failure placed.
ANSWER = b"AccelGuard answers: "  # Python's start may print something before the child takes the pipe.
TICK = 0.02  # seconds between two looks for a cancel
_OUTPUT_KEPT = 200_000


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "error", "out-of-memory", "crashed", "hung", "not-started"]
    value: Any = None
    error: str = ""  # one line
    output: str = ""  # of a failure: all that the child and its own children printed, such as a compiler
    exit_code: int | None = None


@dataclass(frozen=True)
class Setting:
    """What a child inherits. It is taken when the work is asked for, as other threads change both."""

    env: dict[str, str]
    path: list[str]  # The child must import what this process would, also from folders added while it runs.
    python: str | None = None  # another interpreter, which keeps its own path

    @classmethod
    def now(cls, env: Mapping[str, str] | None, python: str | None = None) -> "Setting":
        ours = {"PYTHONIOENCODING": "utf-8:backslashreplace", "PYTHONUNBUFFERED": "1", **(env or {})}
        path = [full for entry in sys.path if (full := os.path.abspath(entry)) != str(ROOT)]
        return cls({**os.environ, **ours}, path, python)


class Child:
    """It starts with the first call, and takes further ones until one fails or it is closed."""

    def __init__(self, setting: Setting, low: bool = False) -> None:
        self._setting, self._low = setting, low
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._printed = b""
        self._threads: list[threading.Thread] = []

    def call(
        self, target: str, arguments: Mapping[str, Any], timeout: float, waiting: Callable[[], object]
    ) -> Outcome:
        """Call `target`, such as "attention.trial:try_kernel", with JSON arguments and a JSON result.

        `waiting` is called many times a second, and may raise. ACCELGUARD_PROBE_TIMEOUT replaces `timeout`.
        """
        with contextlib.suppress(KeyError, ValueError):
            timeout = float(self._setting.env["ACCELGUARD_PROBE_TIMEOUT"])
        self._printed = b""
        try:
            process = self._process = self._process or self._start()
        except OSError as error:
            return Outcome("not-started", error=f"A child process could not be started: {error}")
        self._requests.put(json.dumps([target, dict(arguments)]))
        deadline = self._clock() + timeout
        while process.poll() is None:
            with contextlib.suppress(queue.Empty):
                status, value = json.loads(self._answers.get(timeout=TICK))
                return Outcome(status, value) if status == "ok" else self._failure(status, value)
            if self._clock() > deadline:
                return self._failure("hung", say("child.no-answer", seconds=f"{timeout:g}"))
            waiting()
        code = process.returncode
        return self._failure("crashed", say("child.ended", code=code), code)

    def close(self) -> None:
        """End the child and whatever it started, such as a compiler that hangs."""
        process, self._process = self._process, None
        if process is None:
            return
        if sys.platform != "win32":  # There the child's job object takes the others along.
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        self._requests.put(None)
        # A process that is stuck inside a GPU driver may outlive even that.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        for thread in self._threads:
            thread.join(1)

    def _failure(self, status: Any, error: str, exit_code: int | None = None) -> Outcome:
        self.close()  # Only then has all its output come.
        return Outcome(status, None, error, self._printed.decode("utf-8", errors="replace"), exit_code)

    def _clock(self) -> float:
        """At low priority it stops while this process has every core, so that starving is no hang."""
        return time.monotonic() - self._low * time.process_time() / (os.cpu_count() or 1)

    def _start(self) -> "subprocess.Popen[bytes]":
        python = self._setting.python
        # ComfyUI's portable build starts its embedded Python with -s.
        no_user_site = any(Path(python).parent.glob("python*._pth")) if python else sys.flags.no_user_site
        process = subprocess.Popen(
            [python or sys.executable, *["-s"] * no_user_site, str(ROOT / "__main__.py"), "--child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self._setting.env,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._requests.put(json.dumps({"path": None if python else self._setting.path, "low": self._low}))
        # Windows cannot wait for a pipe with a time limit, so each has a thread.
        pipes = {self._send: process.stdin, self._receive: process.stdout, self._keep: process.stderr}
        self._threads = [
            threading.Thread(target=use, args=[pipe], daemon=True) for use, pipe in pipes.items()
        ]
        for thread in self._threads:
            thread.start()
        return process

    def _send(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            for request in iter(self._requests.get, None):
                pipe.write(f"{request}\n".encode())
                pipe.flush()

    def _receive(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                printed, _, answer = line.partition(ANSWER)
                if answer.endswith(b"\n"):
                    self._answers.put(answer)
                else:
                    self._printed = (self._printed + printed)[-_OUTPUT_KEPT:]

    def _keep(self, pipe: IO[bytes]) -> None:
        with pipe:
            while printed := os.read(pipe.fileno(), _OUTPUT_KEPT):
                self._printed = (self._printed + printed)[-_OUTPUT_KEPT:]
