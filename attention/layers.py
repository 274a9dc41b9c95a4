"""Serve one call while waiting for its verification, and settle how its layer is served from then on."""

import functools
import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..runtime.guard import Guard
from ..runtime.path import Failure
from ..store.verdicts import Verdict
from . import repairs, verify
from .backends import Run
from .call import Inputs, Reason
from .selection import Route, Setback, report_failures
from .usage import Served

# Outside a model step there are no layers to tell apart, so a route is given up after this many in a row.
_MISSES = 3


@dataclass(slots=True)
class Layer:
    """One place in the model step where a group's call is made."""

    routes: list[Route]  # those still open to it; the first is in use
    outcome: Served | Reason
    run: Run | None = None
    rescale_v: bool = False
    unverified: bool = False  # it has run since it was last verified
    failures: list[Setback] = field(default_factory=list)  # not yet reported


@dataclass(slots=True)
class CallGroup:
    """Calls with the same sizes, strides, dtypes and options."""

    routes: list[Route]
    reason: Reason  # why exact attention serves it, if there are no routes
    device: torch.device
    layers: dict[int, Layer] = field(default_factory=dict)

    def new_layer(self) -> Layer:
        return Layer(list(self.routes), self.reason)


class Verifier:
    def __init__(self, guard: Guard, tolerance: float) -> None:
        self.guard, self.tolerance = guard, tolerance

    def serve(self, layer: Layer, inputs: Inputs, exact: Run, alone: bool) -> Tensor | None:
        """A verified result, or None for exact attention. `alone` means outside a model step."""
        out = None
        while layer.routes and out is None:
            route = layer.routes[0]
            if route.broken:
                self.drop(layer, route.broken)
                continue
            outcome = self.guard.run_path(
                route.source, functools.partial(self._run, route, layer, inputs), route.call
            )
            if isinstance(outcome, Failure):
                self.failed(layer, outcome)
            elif (error := outcome[1]) <= self.tolerance:
                self.guard.usage.accept(error)
                out, route.misses, layer.unverified = outcome[0], 0, False
            else:
                del outcome
                self._wrong(route, layer, error, inputs, exact)
            if alone and route.misses >= _MISSES and isinstance(layer.outcome, Reason):
                route.broken = layer.outcome
        failures, layer.failures = layer.failures, []
        report_failures(self.guard, failures, (route.source for route in layer.routes[:1]))
        return out

    def failed(self, layer: Layer, failure: Failure) -> None:
        """The layer's kernel raised."""
        route = layer.routes[0]
        label = route.source.subject.label
        if failure.out_of_memory:
            # Exact attention needs no quantised copies. If it runs out too, the host recovers as it would.
            layer.routes.clear()
            self.drop(layer, Reason("out-of-memory", f"{label} ran out of memory"))
            return
        layer.failures.append((label, failure.verdict))
        reason = Reason("kernel-error", f"{label} failed")
        route.misses += 1
        route.broken = None if route.proven else reason
        self.drop(layer, reason)

    @staticmethod
    def drop(layer: Layer, reason: Reason) -> None:
        del layer.routes[:1]
        layer.run, layer.outcome, layer.rescale_v = None, reason, False

    def _run(self, route: Route, layer: Layer, inputs: Inputs) -> tuple[Tensor, float]:
        if route.source.kernel.half_v and not layer.rescale_v:
            layer.rescale_v = repairs.v_out_of_range(inputs.v)
        layer.run, layer.outcome = route.build(layer.rescale_v)
        out = layer.run(inputs)
        if out.shape != inputs.q.shape:
            raise ValueError(f"the kernel returned shape {tuple(out.shape)} for {tuple(inputs.q.shape)}")
        error = float(verify.error_against(out, verify.reference(inputs)))
        route.proven = True
        return out, error

    def _wrong(self, route: Route, layer: Layer, error: float, inputs: Inputs, exact: Run) -> None:
        label = route.source.subject.label
        if math.isfinite(error):
            reason = Reason("wrong-result", f"{label} was too far from exact")
            evidence = f"an error of {error:.3g} against exact attention; the tolerance is {self.tolerance:g}"
        elif math.isfinite(verify.largest(exact(inputs))):
            reason = Reason("not-finite", f"{label} gave NaN or infinity")
            evidence = "NaN or infinity, where exact attention is finite"
        else:
            evidence = "NaN or infinity from this kernel and from exact attention alike"
            self.guard.note(label, Verdict("attention-not-the-cause", evidence))
            layer.routes.clear()
            self.drop(layer, Reason("input-not-finite", "not finite with any kernel"))
            return
        route.misses += 1
        layer.failures.append((label, Verdict("attention-wrong-result", evidence)))
        self.drop(layer, reason)
