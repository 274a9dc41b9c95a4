"""Get a graph's compiled code: from memory, from the cache, or from a child that builds it."""

import functools
from collections.abc import Sequence
from typing import Any

from ..faults import say
from ..runtime import background, child, trials
from ..store import journal, verdicts
from ..store.verdicts import Subject, Verdict
from . import cache, internals
from .build_request import BuildRequest
from .entries import Entries
from .path import BlockPath
from .verification import Compiled

_BUILD_SECONDS = 600
_LONG_BUILD_SECONDS = 3600  # for a whole model, or with autotuning


class Code:
    def __init__(self, request: BuildRequest) -> None:
        self._request = request
        self._loaded: list[tuple[str, Compiled]] = []  # each with its condition on the sizes
        self._task: background.Task | None = None
        self._first_job: object = None  # the entry of the job that first asked for the build
        self._misses = 0  # builds in a row that left no code
        self._refused = Subject("compile/child", request.key, "")

    def __call__(self, args: Sequence[Any], path: BlockPath) -> Compiled | None:
        """None while it is being built, or once `path` has been told why it will not come."""
        sizes = self._request.sizes(args)
        while not (path.failure or path.build_here):
            if compiled := self._at_hand(sizes, path):
                return compiled
            self._first_job = self._first_job or path.guard.entry
            task = self._task = self._task or self._start(sizes, path)
            # If there was room for a child neither in the first job nor after it, waiting drops the task.
            overdue = task.state == "short of memory" and self._first_job is not path.guard.entry
            if not (path.toolchain.waits or overdue or task.done.is_set()):
                break
            self._ended(task.wait(functools.partial(_meanwhile, path)), task.verdict, path)
        return None

    def refusal(self) -> str:
        """Why a child cannot build this graph, if that is known."""
        return (verdicts.recall(self._refused) or Verdict()).evidence

    def _at_hand(self, sizes: list[int], path: BlockPath) -> Compiled | None:
        for condition, compiled in self._loaded:
            if internals.holds(condition, sizes):
                return compiled
        entries = Entries(cache.alias(path.toolchain.folder), self._request.key)
        if not (found := entries.find(lambda condition: internals.holds(condition, sizes))):
            return None
        path.guard.progress(say("compile.loading", block=path.subject.label))
        _meanwhile(path)
        with path.toolchain.applied(), journal.risky(path.subject), path.guard.host.unrecorded():
            self._loaded.append((found[1], internals.from_bytes(found[0], self._request.options)))
        self._task, self._first_job, self._misses = None, None, 0
        return self._loaded[-1][1]

    def _start(self, sizes: list[int], path: BlockPath) -> background.Task:
        request, toolchain, subject = self._request, path.toolchain, path.subject
        arguments = {"request": request.to_text(), "sizes": sizes}
        long = path.blocks == 1 or request.options.get("max_autotune")
        plan = toolchain.plan(
            "compile.building:build",
            {**arguments, "folders": [str(cache.root()), toolchain.folder]},
            _LONG_BUILD_SECONDS if long else _BUILD_SECONDS,
        )

        def judge(outcome: child.Outcome) -> Verdict:
            verdict = trials.verdict_of(outcome, path.fault)
            if verdict.facts:
                verdicts.remember(self._refused, Verdict(evidence=verdict.facts))
            elif verdict.fault:
                trials.remember(subject, outcome, verdict)
            return verdict

        return background.start(background.Task(f"{request.key} {plan.shares}", plan, judge))

    def _ended(self, outcome: child.Outcome, verdict: Verdict, path: BlockPath) -> None:
        """A failure that is not remembered may pass, so a job that does not wait asks once more."""
        was_stopped = self._task is not None and self._task.state == "dropped"  # as by turning compile off
        self._task, self._misses = None, self._misses + (not was_stopped)
        if (known := path.guard.recall(path.subject)) and known.fault:
            path.fail(known, remember=False)
        elif verdict.facts and (refusal := self.refusal()):
            path.build_here = refusal
        elif outcome.status == "not-started" and outcome.error:
            path.build_here = outcome.error
        elif self._misses > (3 if outcome.status == "ok" else 0 if path.toolchain.waits else 1):
            error = verdict.evidence[-200:] or say("compile.code-lost")
            path.build_here = say("compile.child-failed", error=error)


def _meanwhile(path: BlockPath) -> None:
    path.toolchain.load()
    path.guard.host.check_cancel()
