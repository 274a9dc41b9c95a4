"""The scheduler of child processes. Work that no job waits for goes on after the job ends."""

import atexit
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..faults import Verdict
from . import memory
from .child import TICK, Child, Outcome, Setting
from .path import TrialPlan

_LINGER_SECONDS = 8.0  # A child takes seconds to import torch, and a model's next graph is about to come.


class _DroppedError(Exception):
    pass


@dataclass(eq=False)
class Task:
    key: str  # Equal tasks are done once.
    plan: TrialPlan
    judge: Callable[[Outcome], Verdict] = lambda outcome: Verdict()  # called in the lane's thread
    python: str | None = None
    state: Literal["queued", "short of memory", "running", "dropped"] = "queued"
    outcome: Outcome | None = None
    verdict: Verdict = field(default=Verdict())
    done: threading.Event = field(default_factory=threading.Event)
    scheduler: "Scheduler" = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.setting = Setting.now(self.plan.env, self.python)
        self.low = not self.plan.awaited
        self.lane = self.plan.lane or self.key

    @property
    def was_held(self) -> bool:
        return self.outcome is not None and self.outcome.status != "not-started"

    def wait(self, waiting: Callable[[], object]) -> Outcome:
        """If `waiting` raises, or memory is short, the task is dropped and its child ended."""
        self.low = False  # Unless it has begun, it gets the normal priority and goes before the others.
        try:
            while not self.done.wait(TICK):
                waiting()
                if self.state == "short of memory":
                    self.drop("there is too little memory for a second process")
        except BaseException:
            self.drop()
            raise
        assert self.outcome
        return self.outcome

    def drop(self, reason: str = "") -> None:
        self.scheduler.drop(self, reason)


class Scheduler:
    """Each lane has a thread, and at most one child at a time. A task with no lane has one to itself."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[], object]] = []  # told when a task has ended
        self.failures: dict[str, tuple[float, Verdict]] = {}  # by lane, the latest with its time
        self._changed = threading.Condition()
        self._tasks: list[Task] = []  # the unfinished ones, oldest first
        self._lanes: set[str] = set()  # whose threads are running

    def start(self, task: Task) -> Task:
        """The task, or its equal if that is under way."""
        with self._changed:
            for other in self._tasks:
                if other.key == task.key and other.state != "dropped":
                    return other
            task.scheduler = self
            self._tasks.append(task)
            if task.lane not in self._lanes:
                self._lanes.add(task.lane)
                threading.Thread(target=self._work, args=[task.lane], name="accelguard", daemon=True).start()
            self._changed.notify_all()
        return task

    def run(
        self,
        target: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        timeout: float,
        python: str | None = None,
        env: Mapping[str, str] | None = None,
        waiting: Callable[[], object] | None = None,
    ) -> Outcome:
        """Do one `Child.call` now, and wait for it."""
        task = Task(uuid.uuid4().hex, TrialPlan(target, arguments or {}, timeout, env), python=python)
        return self.start(task).wait(waiting or (lambda: None))

    def unfinished(self) -> list[Task]:
        with self._changed:
            return list(self._tasks)

    def drop(self, task: Task, reason: str = "") -> None:
        """Returns once its child has ended."""
        with self._changed:
            if task.state in ("queued", "short of memory") and not task.done.is_set():
                self._finish(task, Outcome("not-started", error=reason))
            task.state = "dropped"
        task.done.wait(15)

    def drop_all(self) -> None:
        for task in reversed(self.unfinished()):
            self.drop(task)

    def _work(self, lane: str) -> None:
        while task := self._first(lane):
            kind = (task.plan.shares, task.low)  # A process cannot get its priority back.
            child = Child(task.setting, task.low)
            while task:
                outcome = _call(child, task)
                if not (stays := outcome.status == "ok" and task.plan.shares):
                    child.close()  # The job may need its memory as soon as it has the answer.
                self._finish(task, outcome)
                task = self._next(lane, kind) if stays else None
            child.close()

    def _first(self, lane: str) -> Task | None:
        """The task to start a child for. One that is short of memory holds up none that is not."""
        with self._changed:
            while ready := self._ready(lane):
                for task in ready:
                    if not (task.plan.shares and memory.is_short(task.plan.room_on)):
                        for other in ready:
                            other.state = "queued"
                        task.state = "running"
                        return task
                    task.state = "short of memory"
                self._changed.wait(1)
            self._lanes.remove(lane)
        return None

    def _next(self, lane: str, kind: tuple[str, bool]) -> Task | None:
        """The task whose turn it is, if it comes soon and the running child can do it."""
        with self._changed:
            ready = self._changed.wait_for(lambda: self._ready(lane), _LINGER_SECONDS)
            if not ready or (ready[0].plan.shares, ready[0].low) != kind:
                return None
            ready[0].state = "running"
            return ready[0]

    def _ready(self, lane: str) -> list[Task]:
        """Awaited ones first."""
        return sorted((task for task in self._tasks if task.lane == lane), key=lambda task: task.low)

    def _finish(self, task: Task, outcome: Outcome) -> None:
        with self._changed:
            try:
                task.verdict = Verdict() if outcome.status == "not-started" else task.judge(outcome)
            except Exception as error:  # The lane must go on, and a job may be waiting for an outcome.
                outcome = Outcome("not-started", error=f"Its answer could not be read: {error}")
            task.outcome = outcome
            if task.verdict.fault and task.plan.lane:
                self.failures[task.lane] = time.time(), task.verdict
            self._tasks.remove(task)
            task.done.set()
            self._changed.notify_all()
        for listener in self.listeners:
            listener()


def _call(child: Child, task: Task) -> Outcome:
    def check() -> None:
        if task.state == "dropped":
            raise _DroppedError

    try:
        return child.call(task.plan.target, task.plan.arguments, task.plan.timeout, check)
    except Exception as error:  # Whatever it is, a job may be waiting for an outcome.
        return Outcome("not-started", error=str(error))


# The process's own, as `random` has one.
_scheduler = Scheduler()
start, run = _scheduler.start, _scheduler.run
unfinished, drop_all = _scheduler.unfinished, _scheduler.drop_all
failures, on_news = _scheduler.failures, _scheduler.listeners.append
atexit.register(drop_all)
