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

from ..faults import finding
from ..runtime.guard import Guard
from ..runtime.host import Host
from ..runtime.path import FastPath
from ..runtime.status import Status
from ..runtime.swapping import Swap, swapped
from ..runtime.timing import synchronise
from ..store.verdicts import Verdict
from . import MODES, blocks, internals, outside, path
from .runner import Runner, Settings
from .toolchain import FAULT, Toolchain
from .usage import Usage

_CUDA_GRAPHS = "triton.cudagraphs"

_Block = tuple[nn.Module, Runner, list[Swap]]  # with the stand-ins for its layers that stay outside


class CompileGuard(Guard):
    """`begin` a run, make each model step inside `compiled`, and read `status`."""

    name, new_usage = "compile", Usage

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
        super().__init__(on_failure, host)

    def reset(self) -> None:
        self._ready: tuple[Toolchain, Settings] | None = None
        self._plans: dict[nn.Module, list[_Block]] = {}
        self._step: object = None

    def end(self) -> None:
        """Let go of the model, so that it can be freed."""
        self.reset()

    def begin(self, device: torch.device, context: str = "", obstacle: Verdict | None = None) -> bool:
        """False if the run will be eager, as it is when the host knows of an `obstacle`."""
        if not self.in_run:
            self.join_job()
        if toolchain := self.check(device, obstacle):
            options = self.options_for(device, self.mode)
            self._ready = toolchain, Settings(self.dynamic, self.mode, options, context)
        return bool(toolchain)

    def check(self, device: torch.device, obstacle: Verdict | None = None) -> Toolchain | None:
        """The toolchain, tried and loaded, or None once its failure has been reported."""
        toolchain = Toolchain(device, self, self.wait or self._job.waits)
        compiler = FastPath(toolchain.subject("compile/import", "torch.compile"), FAULT)
        verdict = toolchain.check()
        if not verdict.fault:
            verdict = obstacle or verdict
        if not verdict.fault:
            try:
                with toolchain.applied():
                    internals.load(path.check_cancel)
                    internals.options_for(self.mode, device)
                return toolchain
            except Exception as error:
                verdict = self.failure_of(compiler, error).verdict
        self.give_up(compiler, verdict)
        self.report()
        return None

    @contextlib.contextmanager
    def compiled(
        self,
        model: nn.Module,
        entry: str = "forward",
        leave_out: Callable[[nn.Module], bool] = lambda _: False,
        layers: outside.LayerRule | None = None,
        step: object = None,
    ) -> Iterator[None]:
        """`entry` is the method to compile if the model is taken whole. All is put back afterwards.

        `leave_out` picks blocks to run uncompiled, and `layers` layers to run outside their block's graph.
        Calls with the same `step`, unless it is None, are one step of the sampler.
        """
        if self._ready is None:
            yield
            return
        toolchain, settings = self._ready
        with self.lock:
            if model not in self._plans:
                self._plans[model] = self._plan(model, *self._ready, leave_out, layers or outside.LayerRule())
        self.usage.step += step is None or step != self._step
        self._step = step
        for _, runner, _ in self._plans[model]:
            runner.path.step = self.usage.step
        if settings.options.get(_CUDA_GRAPHS) and toolchain.device.type == "cuda":
            torch.compiler.cudagraph_mark_step_begin()  # else each block would free the last one's output
        # The method is replaced and not the module, so that weights keep their names for LoRAs and hooks.
        swaps = [
            (vars(block), name, functools.partial(runner, _uncompiled(getattr(block, name)), kept))
            for block, runner, kept in self._plans[model]
            for name in [entry if block is model else "forward"]
            if runner.path.state != "given up"
        ]
        started = time.perf_counter()
        with toolchain.applied(), internals.tracing(path.suppressed, path.at_limit), swapped(swaps):
            yield
        synchronise(toolchain.device)
        self.usage.steps += 1
        self.usage.step_seconds += time.perf_counter() - started

    def status(self) -> Status:
        status, paths = super().status(), self.usage.paths
        if self.usage.steps and paths and not any(one.called or one.state == "given up" for one in paths):
            names = ", ".join(dict.fromkeys(one.subject.label for one in paths))
            unreached = finding("compile-not-reached", f"No {names} was called.")
            return replace(status, findings=(unreached, *status.findings))
        repairs = [found.evidence for found in status.findings if found.id == "compile-repaired"]
        return replace(status, summary="\n".join([status.summary, *repairs]))

    def _plan(
        self,
        model: nn.Module,
        toolchain: Toolchain,
        settings: Settings,
        leave_out: Callable[[nn.Module], bool],
        layers: outside.LayerRule,
    ) -> list[_Block]:
        plan: list[_Block] = []
        self.usage.left_out = 0
        for kind in blocks.whole(model) if self.whole_model else blocks.find(model):
            kept = tuple(block for block in kind.blocks if not leave_out(block))
            self.usage.left_out += len(kind.blocks) - len(kept)
            if kept:
                names = outside.places(kept, layers.keep_out)
                runner = Runner(replace(kind, blocks=kept), settings, toolchain, self, names)
                plan += [(block, runner, outside.swaps(block, names, layers)) for block in kept]
        return plan

    def options_for(
        self, device: torch.device, mode: str, chosen: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        options = internals.options_for(mode, device) | (chosen or {})
        if options.get(_CUDA_GRAPHS) and self.cuda_graphs_clash(device):
            options[_CUDA_GRAPHS] = False
        return options

    def cuda_graphs_clash(self, device: torch.device) -> bool:
        """If so, that is noted."""
        if clash := device.type == "cuda" and torch.cuda.get_allocator_backend() == "cudaMallocAsync":
            said = "turned off, because they clash with the cudaMallocAsync allocator [cudagraphs-conflict]."
            self.note("CUDA graphs", Verdict("compile-repaired", said))
        return clash


def _uncompiled(method: Callable[..., Any]) -> Callable[..., Any]:
    """Another thread may be running the same block through a runner."""
    return (
        method.args[0]
        if isinstance(method, functools.partial) and isinstance(method.func, Runner)
        else method
    )
