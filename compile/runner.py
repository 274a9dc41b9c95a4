"""Run one kind of block compiled for one run, and act on whatever fails."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..faults import Verdict, say
from ..runtime.guard import Guard
from ..runtime.swapping import Swap, swapped
from ..store import verdicts
from . import internals
from .blocks import Kind
from .path import SHORT_OF_MEMORY, UNTRACEABLE, BlockPath, GraphPlace, active
from .settings import Settings
from .toolchain import FAULT, Toolchain
from .tracing import TracedBlock, TracedBlocks
from .verification import SLOWER, WRONG


class Runner:
    def __init__(
        self,
        kind: Kind,
        settings: Settings,
        toolchain: Toolchain,
        guard: Guard,
        shared: TracedBlocks,
        opaque: list[str],
    ) -> None:
        self.settings, self.toolchain, self.guard, self._shared = settings, toolchain, guard, shared
        parts = (kind.name, kind.signature, settings.dynamic, settings.mode, settings.context, *opaque)
        name = "/".join(map(str, ("compile", *parts, *filter(None, [settings.caller]))))
        # Another pack's blocks of one class share what Dynamo learns of their sizes, as without the pack.
        code = getattr(kind.blocks[0], "__code__", type(kind.blocks[0]))
        self._key = (
            code,
            (kind.name, settings.caller, settings.has_hooks) if settings.caller else name,
            toolchain.device,
        )
        subject = toolchain.subject(name, kind.name)
        self.path = BlockPath(
            subject, FAULT, guard, toolchain, f"{kind.name} {kind.signature}", len(kind.blocks), len(opaque)
        )
        self._traced: TracedBlock | None = None
        self._new = False
        guard.usage.paths.append(self.path)
        # Earlier releases made no allowance for rounding, and refused healthy fp8 models.
        if (known := toolchain.admit(self.path)).fault == WRONG and not known.facts:
            verdicts.forget(self.path.subject)
            known = toolchain.admit(self.path)
        if known.fault:
            guard.give_up(self.path, known)

    def __call__(self, forward: Callable[..., Any], layers: list[Swap], /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():  # It is part of something else that is compiled.
            return forward(*args, **kwargs)
        self.guard.host.check_cancel()
        return self.call(forward, args, kwargs, layers)

    def call(self, forward: Callable[..., Any], args: Any, kwargs: Any, layers: Sequence[Swap] = ()) -> Any:
        path = self.path
        self.guard.run.calls += 1
        if path.state == "given up" or any(internals.GLOBAL_HOOKS):
            return forward(*args, **kwargs)
        path.calls += 1
        traced, traces, build_here = self._traced or self._take_traced(), path.traces, path.build_here
        token = active.set(path)
        try:
            if layers and not torch.is_grad_enabled():  # The operator has no gradient.
                with swapped(layers):  # only for this call, since the host prefetches between blocks
                    result = traced.run(forward, args, kwargs)
            else:
                result = traced.run(forward, args, kwargs)
        except BaseException as error:
            self._raised(traced, error, was_traced=path.traces != traces)
            raise
        finally:
            active.reset(token)
        if path.failure:
            self._failed(traced, path.failure)
        elif path.build_here != build_here:
            self._start_again(traced)
        elif not (path.places or path.built or self.settings.caller):
            self._start_again(traced)
            self.guard.give_up(path, Verdict(UNTRACEABLE, "Dynamo found nothing in it that it can compile"))
        if path.traces != traces:
            self.guard.progress()
        return result

    def _raised(self, traced: TracedBlock, error: BaseException, was_traced: bool) -> None:
        path = self.path
        try:
            if was_traced and isinstance(error, Exception) and self.guard.run.can_repeat and not path.failure:
                failure = self.guard.failure_of(path, error, UNTRACEABLE)
                # New code has raised, and the plain call may not. Its inputs may have been changed.
                if not failure.out_of_memory:
                    path.discard(GraphPlace(path), failure.verdict, whole=False)
        finally:
            # If uncompiled code raised as well, what Dynamo saw was the model's own error, or a cancel.
            if path.failure:
                self._start_again(traced)

    def _take_traced(self) -> TracedBlock:
        self._traced, self._new = self._shared.get(self._key, self.settings)
        if self._new:
            self.guard.progress(
                say("compile.compiling", block=self.path.subject.label, count=self.path.blocks)
            )
        return self._traced

    def _start_again(self, traced: TracedBlock) -> None:
        self._shared.discard(traced)
        self._traced, self.path.failure = None, None
        for place in self.path.places.values():
            place.asked = None

    def _failed(self, traced: TracedBlock, failure: Verdict) -> None:
        path = self.path
        if failure.fault != SLOWER:  # Its graphs are kept, for other sizes and for a job that waits.
            self._start_again(traced)
        if failure.fault == SHORT_OF_MEMORY:
            path.state = "given up"
            self.guard.note(path.subject.label, failure)
        elif self.toolchain.repair(failure.fault, path) and not self.toolchain.admit(path).fault:
            return
        # Graphs for earlier jobs' patches count towards the limit, so only a new block is at fault.
        elif failure.fault != "recompile-limit" or self._new:
            self.guard.give_up(path, self.toolchain.explained(failure), path.remember)
