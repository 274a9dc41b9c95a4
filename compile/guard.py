"""The compile guard: while a model runs, its blocks go through their runners."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ..faults import Verdict, finding, join
from ..runtime import memory
from ..runtime.guard import Guard
from ..runtime.host import CHILD_BYTES, Host
from ..runtime.path import FastPath
from ..runtime.status import Status
from ..runtime.swapping import Swap, swapped
from ..runtime.timing import synchronise
from . import blocks, internals, opaque
from .runner import Runner
from .settings import MODES, Settings
from .toolchain import FAULT, Toolchain
from .tracing import TracedBlocks
from .usage import Usage

_CUDA_GRAPHS = "triton.cudagraphs"

_Block = tuple[nn.Module, Runner, list[Swap]]  # with the stand-ins for its layers that stay out of the graph


class CompileGuard(Guard):
    """`begin` a run, make each model step inside `compiled`, and read `status`."""

    name, new_usage = "compile", Usage
    traced_blocks = TracedBlocks()  # shared by all guards, unless one is given its own

    def __init__(
        self,
        *,
        whole_model: bool = False,
        dynamic: bool = True,
        mode: str = "default",
        on_failure: str = "fallback",
        host: Host | None = None,
        wait: bool = True,
    ) -> None:
        if mode not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}.")
        self.whole_model, self.dynamic, self.mode = whole_model, dynamic, mode
        self.wait = wait or on_failure == "stop"  # A failure after the job has ended could not stop it.
        self.lock = threading.Lock()  # for threads that share the guard, while it prepares a model
        self._left: float | None = None  # when the last call returned, if the device was still at work
        super().__init__(on_failure, host)

    def reset(self) -> None:
        self._ready: tuple[Toolchain, Settings] | None = None
        self._plans: dict[nn.Module, list[_Block]] = {}
        self._step = 0
        self._count_waiting()

    def checkpoint(self) -> Callable[[bool], object]:
        usage = self.usage
        counts = usage.steps, usage.step, usage.step_seconds, self._step
        runs = {place: place.runs for path in usage.paths for place in path.places.values()}

        def rewind(whole: bool) -> None:
            usage.steps, usage.step, usage.step_seconds, self._step = counts
            for path in usage.paths:
                path.from_step = path.from_step and min(path.from_step, usage.step + 1)
                for place in path.places.values():
                    place.runs = runs.get(place, 0)

        return rewind

    def begin(self, device: torch.device, context: str = "") -> bool:
        """False if the run will be eager."""
        if not self.in_run:
            self.join_job()
        if toolchain := None if self.is_held_off else self.check(device):
            options = self.without_clashes(internals.options_for(self.mode, device), device)
            self._ready = toolchain, Settings(self.dynamic, self.mode, options, context)
        return bool(toolchain)

    def check(self, device: torch.device, own: bool = True) -> Toolchain | None:
        """The toolchain, tried and loaded, or None once its failure has been reported."""
        toolchain = Toolchain(device, self, self.wait or self._job.waits, own)
        compiler = FastPath(toolchain.subject("compile/import", "torch.compile"), FAULT)
        verdict = toolchain.check()
        if not verdict.fault:
            try:
                with toolchain.applied():
                    internals.load()
                    internals.mode_options(self.mode)
                return toolchain
            except Exception as error:
                verdict = self.failure_of(compiler, error).verdict
        self.give_up(compiler, verdict)
        self.report()
        return None

    @contextlib.contextmanager
    def compiled(
        self, model: nn.Module, entry: str = "forward", layers: opaque.LayerRule | None = None
    ) -> Iterator[None]:
        """`entry` is the method to compile if the model is taken whole. All is put back afterwards.

        `layers` picks layers to run outside their block's graph.
        """
        if self._ready is None:
            yield
            return
        toolchain, settings = self._ready
        with self.lock:
            if model not in self._plans:
                self._plans[model] = self._plan(model, *self._ready, layers or opaque.LayerRule())
        # A sampler's step may call the model several times. With no sampler, each call is a step.
        self.usage.step += not self.run.number or self.run.number != self._step
        self._step = self.run.number
        for _, runner, _ in self._plans[model]:
            runner.path.step = self.usage.step
        if settings.options.get(_CUDA_GRAPHS) and toolchain.device.type == "cuda":
            torch.compiler.cudagraph_mark_step_begin()  # else each block would free the last one's output
        # The method is replaced and not the module, so that weights keep their names for LoRAs and hooks.
        swaps = [
            (vars(block), name, functools.partial(runner, _uncompiled(getattr(block, name)), kept))
            for block, runner, kept in self._plans[model]
            for name in [entry if block is model else "forward"]
        ]
        self._count_waiting()
        started = time.perf_counter() - self.usage.overhead
        with swapped(swaps):
            yield
        if self.run.waits_for(self):
            synchronise(toolchain.device)
        elif toolchain.device.type != "cpu":
            self._left = time.perf_counter()
        self.usage.steps += 1
        self.usage.step_seconds += time.perf_counter() - self.usage.overhead - started

    def make_room_for_builds(self) -> None:
        """Once the model has run. ComfyUI keeps a card full after a job too, and a child needs room."""
        for path in self.usage.paths:
            if path.awaits_code and memory.is_short(path.toolchain.device):
                self.host.make_room(path.toolchain.device, 2 * CHILD_BYTES)

    def status(self) -> Status:
        status, paths = super().status(), self.usage.paths
        if self.usage.steps and paths and not any(one.calls or one.state == "given up" for one in paths):
            names = ", ".join(dict.fromkeys(one.subject.label for one in paths))
            unreached = finding("compile-not-reached", f"No {names} was called.")
            return replace(status, findings=(unreached, *status.findings))
        repairs = [found.evidence for found in status.findings if found.id == "compile-repaired"]
        return replace(status, summary=join("\n", [status.summary, *repairs]))

    def _plan(
        self, model: nn.Module, toolchain: Toolchain, settings: Settings, layers: opaque.LayerRule
    ) -> list[_Block]:
        plan: list[_Block] = []
        for kind in blocks.whole(model) if self.whole_model else blocks.find(model):
            names = opaque.places(kind.blocks, layers.keep_out)
            runner = Runner(kind, settings, toolchain, self, self.traced_blocks, names)
            plan += [(block, runner, opaque.swaps(block, names, layers)) for block in kind.blocks]
        return plan

    def _count_waiting(self) -> None:
        """A settled step does not wait for the device, so its time runs on to the next call."""
        if self._left:
            self.usage.step_seconds += time.perf_counter() - self._left
        self._left = None

    def without_clashes(self, options: dict[str, Any], device: torch.device) -> dict[str, Any]:
        clash = options.get(_CUDA_GRAPHS) and self.cuda_graphs_clash(device)
        return options | {_CUDA_GRAPHS: False} if clash else options

    def cuda_graphs_clash(self, device: torch.device) -> bool:
        """If so, that is noted."""
        if clash := device.type == "cuda" and torch.cuda.get_allocator_backend() == "cudaMallocAsync":
            said = "turned off, because they clash with the cudaMallocAsync allocator [cudagraphs-conflict]."
            self.note("CUDA graphs", Verdict("compile-repaired", said))
        return clash


def _uncompiled(method: Callable[..., Any]) -> Callable[..., Any]:
    """Another thread may be running the same block through a runner."""
    if isinstance(method, functools.partial) and isinstance(method.func, Runner):
        return method.args[0]
    return method
