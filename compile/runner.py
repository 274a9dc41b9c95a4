"""Run one kind of block through its program for one run, and act on whatever fails."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..runtime.guard import Guard
from ..runtime.swapping import Swap, swapped
from ..store.verdicts import Verdict
from . import internals
from .blocks import Kind
from .path import SHORT_OF_MEMORY, SLOWER, BlockPath, active
from .program import Program, Settings, program_for
from .toolchain import FAULT, Toolchain


class Runner:
    def __init__(
        self, kind: Kind, settings: Settings, toolchain: Toolchain, guard: Guard, outside: list[str]
    ) -> None:
        self.settings, self.toolchain, self.guard = settings, toolchain, guard
        parts = (kind.name, kind.signature, settings.dynamic, settings.mode, settings.context, *outside)
        self._name = "/".join(map(str, ("compile", *parts, *filter(None, [settings.caller]))))
        # The shield's context is the whole workflow, and a node that is added must not cost a graph.
        shared = (kind.signature, settings.caller) if settings.caller else self._name
        self._key = (type(kind.blocks[0]), shared, toolchain.device)
        subject = toolchain.subject(self._name, kind.name)
        self.path = BlockPath(
            subject, FAULT, guard, toolchain, f"{kind.name} {kind.signature}", len(kind.blocks), len(outside)
        )
        self._program: Program | None = None
        self._new = False
        guard.usage.paths.append(self.path)
        if (known := guard.admit(self.path)).fault:
            guard.give_up(self.path, known)

    def __call__(self, forward: Callable[..., Any], layers: list[Swap], /, *args: Any, **kwargs: Any) -> Any:
        path = self.path
        if path.state == "given up" or torch.compiler.is_compiling():
            return forward(*args, **kwargs)
        self.guard.host.check_cancel()
        if path.asked and (failure := self.toolchain.news()):
            self._toolchain_failed(failure)
            return forward(*args, **kwargs)
        path.called, built, build_here = True, path.built, path.build_here
        started = time.perf_counter() - path.verify_seconds - path.compile_seconds
        program = self._program or self._new_program()
        args, kwargs, stream = (args, kwargs, None) if self.settings.caller else _dense_stream(args, kwargs)
        token = active.set(path)
        try:
            # Only for this call, since the host prefetches between blocks. The operator has no gradient.
            with swapped(layers) if layers and not torch.is_grad_enabled() else contextlib.nullcontext():
                result = self._run(program, forward, args, kwargs)
        except BaseException:
            # Eager raised as well, so what Dynamo saw was the model's own error, or a cancel.
            if path.failure:
                self._start_again(program)
            raise
        finally:
            active.reset(token)
            if path.built != built:
                path.compile_seconds = time.perf_counter() - path.verify_seconds - started
        if stream:
            result = _write_back(result, *stream)
        if path.failure:
            self._failed(program, path.failure)
        elif path.build_here != build_here:
            self._start_again(program)
        elif not (path.runs or path.asked or path.built or path.shortages or self.settings.caller):
            self._start_again(program)
            self.guard.give_up(
                path, Verdict("dynamo-unsupported", "Dynamo found nothing in it that it can compile")
            )
        if path.built != built:
            self.guard.progress()
        return result

    def _run(self, program: Program, forward: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        try:
            return program.run(forward, args, kwargs)
        except Exception as error:
            if not (self.settings.others.get("fullgraph") and internals.is_tracing_error(error)):
                raise
            self.path.caught(error, "dynamo-unsupported")
        return forward(*args, **kwargs)  # With no graph break allowed, none of it has run.

    def _new_program(self) -> Program:
        self._program, self._new = program_for(self._key, self.settings)
        if self._new:
            self.guard.progress(f"Compiling {self.path.subject.label}, one graph for {self.path.blocks}...")
        return self._program

    def _start_again(self, program: Program) -> None:
        program.discard()
        self._program, self.path.failure = None, None
        self.path.asked.clear()
        self.path.tasks.clear()
        interruption, self.path.interruption = self.path.interruption, None
        if interruption:
            raise interruption

    def _toolchain_failed(self, failure: Verdict) -> None:
        self.path.state = "given up"
        self.guard.fall_back("torch.compile", failure)

    def _failed(self, program: Program, failure: Verdict) -> None:
        if failure.fault == SLOWER:  # Its graphs are kept, for other sizes and for a job that waits.
            self.guard.give_up(self.path, failure)
            return
        self._start_again(program)
        if failure is self.toolchain.news():
            self._toolchain_failed(failure)
        elif failure.fault == "recompile-limit":
            # Graphs for earlier jobs' patches count too, so only a program new in this run is at fault.
            if self._new:
                self.guard.give_up(self.path, failure)
        elif failure.fault == SHORT_OF_MEMORY:
            self.path.state = "given up"
            self.guard.note(self.path.subject.label, failure)
        elif self.toolchain.repair(failure.fault):
            os.environ.update(self.toolchain.env)  # within `Toolchain.applied`, which undoes it
            internals.forget_paths()
            self.toolchain.tell()
            self.path.subject = self.toolchain.subject(self._name, self.path.subject.label)
        else:
            self.guard.give_up(self.path, failure, self.path.remember)


def _dense_stream(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any], tuple[Tensor, Tensor] | None]:
    """Make the first input contiguous. A model's first block often gets a transposed one: a second graph.

    Also returns the original and its copy, for `_write_back`.
    """
    first: Any = args[0] if args else next(iter(kwargs.values()), None)
    if not _is_plain(first) or first.ndim != 3 or first.is_contiguous():
        return args, kwargs, None
    writable = not first.requires_grad and (torch.is_inference_mode_enabled() or not first.is_inference())
    others = (*args, *kwargs.values())[1:]
    memory = first.untyped_storage().data_ptr()
    shared = any(_is_plain(other) and other.untyped_storage().data_ptr() == memory for other in others)
    if shared or not writable or not first.transpose(1, 2).is_contiguous():
        return args, kwargs, None
    dense = first.contiguous()
    if args:
        return (dense, *args[1:]), kwargs, (first, dense)
    return args, {**kwargs, next(iter(kwargs)): dense}, (first, dense)


def _is_plain(value: Any) -> bool:
    return type(value) is Tensor and value.layout == torch.strided


def _write_back(result: Any, original: Tensor, dense: Tensor) -> Any:
    """The block may have changed its input in place, and may have returned it."""
    original.copy_(dense)
    if type(result) in (tuple, list):
        return type(result)(original if item is dense else item for item in result)
    return original if result is dense else result
