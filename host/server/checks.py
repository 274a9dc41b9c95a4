"""The sidebar's check of the machine: in the background, one at a time, and out of a job's way."""

import logging
import threading
import time
from dataclasses import dataclass, replace

from ...diagnostics import doctor
from ...diagnostics.report import Report
from ...diagnostics.rules import judge
from ...diagnostics.snapshot import Snapshot
from ...faults import errors
from ..jobs import failures, node_status, prompts


@dataclass(frozen=True)
class Progress:
    done: int = 0
    total: int = 0
    step: str = ""
    waiting: bool = False  # for the queue to empty


@dataclass(frozen=True, eq=False)
class Result:
    report: Report
    probes: bool
    time: float
    snapshot: Snapshot


class _CancelledError(Exception):
    pass


class _JobStartedError(Exception):
    pass


def clear_cards(faults: set[str]) -> None:
    node_status.shown.clear(faults)
    failures.clear(faults)
    node_status.announce()


class Checker:
    def __init__(self) -> None:
        self.progress: Progress | None = None
        self.result: Result | None = None
        self.error = ""
        self._lock = threading.Lock()
        self._cancelled = False
        self._on_gpu = False

    def start(self, probes: bool) -> bool:
        """False if a check is already running."""
        with self._lock:
            if self.progress:
                return False
            self._cancelled, self.error = False, ""
            self._show(Progress())
        threading.Thread(target=self._run, args=(probes,), name="accelguard-check", daemon=True).start()
        return True

    def cancel(self) -> None:
        self._cancelled = True

    def drop(self, faults: set[str]) -> None:
        """Take these out of the last result, which also lists the crashes that were on record."""
        if result := self.result:
            kept = [found for found in result.report.findings if found.id not in faults]
            self.result = replace(result, report=replace(result.report, findings=kept))

    def _run(self, probes: bool) -> None:
        try:
            snapshot = self._examine(probes)
            self.result = Result(judge.report(snapshot), probes, time.time(), snapshot)
        except _CancelledError:
            pass
        except Exception as error:
            logging.getLogger("accelguard").exception("AccelGuard: the check of this machine failed.")
            self.error = errors.headline(error)
        finally:
            self._show(None)

    def _examine(self, probes: bool) -> Snapshot:
        snapshot = doctor.take(None, (), quick=not probes)
        while probes:
            try:
                doctor.try_all(
                    snapshot,
                    progress=self._next,
                    waiting=self._tick,
                    gpu_busy=self._gpu_busy,
                    disproved=clear_cards,
                )
                break
            except _JobStartedError:
                continue  # The finished trials are in the snapshot; the one that was ended runs again.
        return snapshot

    def _next(self, done: int, total: int, step: str) -> None:
        self._on_gpu = False
        self._tick()
        self._show(Progress(done, total, step))

    def _gpu_busy(self) -> bool:
        """Asked only before a trial that uses the GPU."""
        busy = prompts.any_waiting()
        self._on_gpu = not busy
        self._show(replace(self.progress or Progress(), waiting=busy))
        return busy

    def _tick(self) -> None:
        if self._cancelled:
            raise _CancelledError
        if self._on_gpu and prompts.any_waiting():
            raise _JobStartedError

    def _show(self, progress: Progress | None) -> None:
        if progress != self.progress:
            self.progress = progress
            node_status.announce()
