"""What each node shows: the status of its guard in the last job of its workflow."""

import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, replace

from ...runtime.status import Status
from .prompts import Prompt

KEPT = 64


@dataclass(frozen=True, eq=False)
class Shown:
    workflow: str
    tab: str
    node: str  # the execution id: "7:3" is node 3 in the subgraph that node 7 holds
    job: str
    time: float
    status: Status
    users: frozenset[str | None]  # signatures of the nodes that ran the guard, such as samplers
    part: str = "ran"  # in that job; or "cached", or "unused". Then the status is an earlier job's.
    is_own: bool = True  # else it is another pack's or ComfyUI's node, in which a guard was at work
    source: str = ""  # then, the node that turned the accelerator on, if one did
    began: float = 0.0  # its job


class ShownStatuses:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._latest: dict[tuple[str, str, str, str], Shown] = {}

    def all(self) -> list[Shown]:
        """Oldest first."""
        with self._lock:
            return list(self._latest.values())

    def show(self, job: Prompt, node: str, status: Status, user: str | None, is_own: bool) -> bool:
        """True for the guard's first status in this job."""
        with self._lock:
            before = self._latest.get((job.workflow, job.tab, node, status.guard))
            before = before if before and before.job == job.id else None
            users = (before.users if before else frozenset()) | ({job.signature(user)} if user else set())
            source = "" if is_own else job.source_of(node, status.guard)
            place = job.workflow, job.tab, node, job.id, time.time()
            self._put(Shown(*place, status, users, is_own=is_own, source=source, began=job.began))
        return before is None

    def close(self, job: Prompt) -> None:
        """Settle the nodes of the job's workflow that reported nothing final in it."""
        # Such a guard was made ready, and then no sampler ran it.
        job.statuses = {key: status for key, status in job.statuses.items() if status.state != "busy"}
        cached = job.events.get("execution_cached", {}).get("nodes", ())
        with self._lock:
            idle = [one for one in self.all() if (one.node, one.status.guard) not in job.statuses]
            for one in idle:
                if (one.workflow, one.tab) == (job.workflow, job.tab):
                    self._put(replace(one, job=job.id, time=time.time(), part="unused"))
            # A cached sampler hands on the result of an earlier run, so its guard shows that run.
            for one in idle:
                if one.node in job.graph and (one.users - {None}).intersection(map(job.signature, cached)):
                    here = replace(one, workflow=job.workflow, tab=job.tab, job=job.id)
                    self._put(replace(here, time=time.time(), part="cached"))

    def clear(self, faults: Collection[str]) -> None:
        """Take findings off the nodes. The jobs' records keep them."""
        with self._lock:
            for key, one in self._latest.items():
                kept = tuple(found for found in one.status.findings if found.id not in faults)
                self._latest[key] = replace(one, status=replace(one.status, findings=kept))

    def _put(self, one: Shown) -> None:
        key = (one.workflow, one.tab, one.node, one.status.guard)
        self._latest.pop(key, None)
        self._latest[key] = one
        if len(self._latest) > KEPT:
            del self._latest[next(iter(self._latest))]
