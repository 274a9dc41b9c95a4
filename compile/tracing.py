"""A kind of block as Dynamo runs it, with the guarded back end that builds its graphs.

Traced blocks hold no weights and are shared by the whole process, so a new LoRA or a reloaded model reuses
them. Dynamo's settings are changed only while a frame is traced.
"""

import functools
import time
import types
from collections.abc import Callable
from typing import Any

import torch

from ..faults import Verdict, errors, say
from ..runtime import memory
from ..runtime.stack import with_room
from ..store import journal
from . import build_request, cache, internals
from .code import Code
from .graph import Graph, Source
from .path import UNTRACEABLE, BlockPath, active
from .settings import Settings

_KEPT = 32


def _block(forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return forward(*args, **kwargs)


class TracedBlock:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Dynamo keeps graphs, and counts recompiles, per code object: each traced block gets its own.
        entry = types.FunctionType(_block.__code__.replace(co_name=f"block_{id(self):x}"), globals())
        self._compiled = internals.optimised(entry, self._backend, self._trace, **settings.others)

    def run(self, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if type(forward) is types.MethodType:  # Dynamo would build a graph for each bound method.
            return self._compiled(forward.__func__, (forward.__self__, *args), kwargs)
        return self._compiled(forward, args, kwargs)

    def _trace(self, convert: Callable[[], Any]) -> Any:
        """None runs the frame uncompiled. That is safe after any error, since none of the frame has run."""
        path = active.get()
        if path is None or path.failure:
            return None
        started, path.traces = time.perf_counter(), path.traces + 1
        tracing = internals.tracing(
            path.guard.host.check_cancel, functools.partial(self._at_limit, path), self._settings
        )
        try:
            with tracing, path.toolchain.repaired():
                return with_room(convert)
        except Exception as error:
            path.caught(error, UNTRACEABLE)
            return None
        finally:
            path.compile_seconds += time.perf_counter() - started

    def _at_limit(self, path: BlockPath, message: str) -> None:
        verdict = Verdict("recompile-limit", " ".join(message.split("To log all")[0].split())[:400])
        if self._settings.caller and not self._settings.others.get("fullgraph"):
            # As without the pack, the graphs that there are go on. Often it is a small helper's frame.
            path.guard.note(path.subject.label, verdict)
        else:
            path.fail(verdict, remember=False)

    def _backend(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        path, settings = active.get(), self._settings
        assert path
        path.built += 1
        guarded = Graph(graph, same_random=bool(settings.options.get("fallback_random")))
        try:
            path.guard.progress(say("compile.compiling-graph", block=path.subject.label, number=path.built))
            from_child = None if settings.caller else self._from_child(graph, path)
            guarded.source = from_child or self._built_here(graph, inputs, path)
        except Exception as error:
            if internals.is_dynamo_signal(error):
                path.built -= 1
                raise
            path.caught(error, path.fault)
        return guarded

    def _from_child(self, graph: torch.fx.GraphModule, path: BlockPath) -> Source | None:
        """None if no child can build it, which is then said."""
        reason, toolchain = path.build_here, path.toolchain
        if not reason:
            try:
                request = build_request.of(graph, self._settings.options, toolchain.device, toolchain.machine)
                code = Code(request)
                if not (reason := code.refusal()):
                    return code
            except Exception as error:
                unsendable = isinstance(error, build_request.UnsendableError)
                reason = error.args[0] if unsendable else errors.headline(error)[:200]
        path.guard.entry.remarks[say("compile.built-here", block=path.subject.label, reason=reason)] = None
        return None

    def _built_here(self, graph: torch.fx.GraphModule, inputs: list[Any], path: BlockPath) -> Source | None:
        backend, toolchain = self._settings.backend, path.toolchain
        # No child has tried the compiler for a job that does not wait.
        untried = toolchain.own and not (toolchain.waits or memory.is_short(toolchain.device))
        if untried and (failure := toolchain.tried()).fault:
            path.fail(failure, remember=False)
            return None
        with toolchain.applied():
            if not backend:
                cache.trim(toolchain.folder)
                cache.remove_damaged()
                backend = functools.partial(internals.inductor, options=self._settings.options)
            with journal.risky(path.subject), path.guard.host.unrecorded():
                compiled = backend(graph, inputs)
        return lambda args, path: compiled


class TracedBlocks:
    """Those that were used last."""

    def __init__(self) -> None:
        self._kept: dict[object, TracedBlock] = {}

    def get(self, key: object, settings: Settings) -> tuple[TracedBlock, bool]:
        """The traced block, and whether it is new."""
        known = self._kept.pop(key, None)
        self._kept[key] = traced = known or TracedBlock(settings)
        if len(self._kept) > _KEPT:
            del self._kept[next(iter(self._kept))]
        return traced, known is None

    def discard(self, traced: TracedBlock) -> None:
        """Dynamo keeps a graph that has failed, so another go needs another traced block."""
        self._kept = {key: other for key, other in self._kept.items() if other is not traced}
