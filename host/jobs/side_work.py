"""Work that the page starts, follows and may cancel. It runs in a thread, one at a time."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from ...diagnostics.report.redact import redact
from ...faults import InputError, errors
from . import node_status


class CancelledError(Exception):
    pass


class SideWork:
    def __init__(self, **idle: Any) -> None:
        self.state = idle  # for the page; `progress` is set for as long as it runs
        self._lock = threading.Lock()
        self._cancelled = False
        self._thread: threading.Thread | None = None

    def begin(self, work: Callable[[], Any], **state: Any) -> bool:
        """False if it is already running. What `work` returns becomes the state's `result`."""
        with self._lock:
            if self.state.get("progress"):
                return False
            self._cancelled, self.state = False, state
        self.show(state="running")
        self._thread = threading.Thread(target=self._run, args=[work], name="accelguard-page", daemon=True)
        self._thread.start()
        return True

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def cancel(self) -> dict[str, Any]:
        self._cancelled = True
        return {}

    def show(self, **news: Any) -> None:
        with self._lock:
            before, self.state = self.state, self.state | news
        if self.state != before:
            node_status.announce()

    def check_cancel(self) -> None:
        if self._cancelled:
            raise CancelledError

    def _run(self, work: Callable[[], Any]) -> None:
        try:
            self.show(result=work(), state="done", progress=None)
        except CancelledError:
            self.show(state="cancelled", progress=None)
        except Exception as error:
            if not (known := isinstance(error, InputError)):
                logging.getLogger("accelguard").exception("AccelGuard: work for the page failed.")
            said = error.args[0] if known else errors.headline(error)
            self.show(state="failed", progress=None, error=redact(said))
