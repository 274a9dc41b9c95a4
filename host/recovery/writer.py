"""The thread that puts a job's work on disk, so that no sampler waits for that."""

import contextlib
import logging
import queue
import threading
from collections.abc import Callable


class Writer:
    def __init__(self) -> None:
        self._work: queue.Queue[Callable[[], object]] = queue.Queue()
        self._thread: threading.Thread | None = None
        self.meanwhile: Callable[[], object] | None = None  # called four times a second

    @property
    def is_behind(self) -> bool:
        return not self._work.empty()

    def put(self, work: Callable[[], object]) -> None:
        if not self._thread:
            self._thread = threading.Thread(target=self._serve, name="accelguard-writer", daemon=True)
            self._thread.start()
        self._work.put(work)

    def finish(self) -> None:
        self._work.join()

    def _serve(self) -> None:
        while True:
            if meanwhile := self.meanwhile:
                meanwhile()
            with contextlib.suppress(queue.Empty):
                self._do(self._work.get(timeout=0.25 if meanwhile else None))

    def _do(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception:  # It must go on, since `finish` waits for it.
            logging.getLogger("accelguard").exception("AccelGuard could not keep a job's progress.")
        self._work.task_done()


writer = Writer()
