"""The sidebar's check of the machine, which keeps out of a job's way."""

import contextlib
import functools
import time
from dataclasses import dataclass, replace
from typing import Any

from ...diagnostics import doctor
from ...diagnostics.report import Report, as_data
from ...diagnostics.rules import judge
from ...diagnostics.snapshot import Snapshot
from ..jobs import node_status, prompts
from ..jobs.side_work import SideWork


@dataclass(frozen=True, eq=False)
class Result:
    report: Report
    probes: bool
    time: float
    snapshot: Snapshot

    @functools.cached_property
    def shown(self) -> dict[str, Any]:
        return {**as_data(self.report), "probes": self.probes, "time": self.time}


class _JobStartedError(Exception):
    pass


def clear_cards(faults: set[str]) -> None:
    node_status.shown.clear(faults)
    node_status.announce()


class Checker(SideWork):
    _on_gpu = _probes = False

    @property
    def result(self) -> Result | None:
        return self.state.get("result")

    def start(self, probes: bool) -> bool:
        """The full check follows the quick one, which the page starts by itself."""
        if probes and not self._probes:
            self.wait()
        progress = {
            "done": 0,
            "total": 0,
            "step": "",
            "waiting": False,
            **({} if probes else {"quick": True}),
        }
        if started := self.begin(lambda: self._examine(probes), progress=progress, result=self.result):
            self._probes = probes
        return started

    def drop(self, faults: set[str]) -> None:
        """Take these out of the last result, which also lists the crashes that were on record."""
        if result := self.result:
            kept = [found for found in result.report.findings if found.id not in faults]
            self.show(result=replace(result, report=replace(result.report, findings=kept)))

    def _examine(self, probes: bool) -> Result:
        snapshot = doctor.take(None, (), quick=not probes)
        hooks: dict[str, Any] = {"progress": self._next, "waiting": self._tick, "gpu_busy": self._busy}
        while probes:
            # The finished trials are in the snapshot; the one that gave way to a job runs again.
            with contextlib.suppress(_JobStartedError):
                doctor.try_all(snapshot, disproved=clear_cards, **hooks)
                break
        return Result(judge.report(snapshot), probes, time.time(), snapshot)

    def _next(self, done: int, total: int, step: str) -> None:
        self._on_gpu = False
        self.check_cancel()
        self.show(progress={"done": done, "total": total, "step": step, "waiting": False})

    def _busy(self) -> bool:
        """Asked only before a trial that uses the GPU."""
        busy = prompts.any_waiting()
        self._on_gpu = not busy
        self.show(progress=self.state["progress"] | {"waiting": busy})
        return busy

    def _tick(self) -> None:
        self.check_cancel()
        if self._on_gpu and prompts.any_waiting():
            raise _JobStartedError
