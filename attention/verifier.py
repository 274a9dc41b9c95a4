"""Serve one call while waiting for its verification, and settle how its layer is served from then on."""

import functools
import math
from dataclasses import dataclass, field

from torch import Tensor

from ..faults import Verdict, errors, say
from ..runtime import not_finite
from ..runtime.guard import Guard
from ..runtime.path import Failure
from ..runtime.run import FOUND_LATE
from ..runtime.timing import timed
from . import repairs, verify
from .call import Inputs, Reason
from .defaults import TOLERANCE
from .layers import FIRST_CALLS, Layer
from .routes import Route, report_failures

# The fast kernels round Q and K alike, so what two of them get wrong a third will too.
_INACCURATE_KERNELS = 2


@dataclass
class Verification:
    guard: Guard
    layer: Layer
    x: Inputs
    tolerance: float | None  # None leaves it to the kernel
    borrows_k: bool
    opens_step: bool
    _wanted: list[verify.Reference] = field(default_factory=list)
    _inaccurate: int = 0

    def result(self) -> Tensor | None:
        """None for exact attention."""
        layer, guard, out = self.layer, self.guard, None
        while out is None and (route := layer.route):
            if route.broken:
                layer.go_to(layer.place + 1, route.broken)
                continue
            outcome = guard.run_path(route.source, functools.partial(self._run, route), route.call)
            if isinstance(outcome, Failure):
                failed(layer, outcome)
            elif (error := outcome[1]) <= layer.limit:
                out, route.passed = outcome[0], True
                guard.accept(error)
                guard.run.compared(layer)
            elif not math.isfinite(error) and self._came_with_the_input():
                break
            else:
                del outcome
                self._wrong(route, error)
        report_failures(guard, layer.failures, [layer.route.source] if layer.route else [])
        return out

    def _run(self, route: Route) -> tuple[Tensor, float]:
        layer, x, kernel = self.layer, self.x, route.source.kernel
        if kernel.half_v and not (route.as_asked or layer.rescale_v):
            layer.rescale_v = repairs.v_out_of_range(x.v)
        attend, layer.outcome = route.build(rescale_v=layer.rescale_v, borrows_k=self.borrows_k)
        # FP4 is coarser than the default allows, and under the shield the user has no input to say so.
        layer.attend, layer.path = attend, route.source
        layer.limit = self.tolerance or max(TOLERANCE, kernel.trial_tolerance)
        out = attend(x)
        if out.shape != x.q.shape:
            raise ValueError(f"the kernel returned shape {tuple(out.shape)} for {tuple(x.q.shape)}")
        route.proven = True
        if layer.is_kept and not layer.slot:
            layer.slot = self.guard.run.extremes.slot_for(out)
        try:
            error, seconds = timed(functools.partial(self._error, out), out.device)
        except Exception as failure:
            if not errors.is_out_of_memory(failure):
                raise
            self.guard.usage.unverified += 1
            return out, float(not_finite.largest(out)) * 0
        layer.cost = layer.group.cost = min(layer.group.cost, seconds)
        return out, error

    def _error(self, out: Tensor) -> float:
        self._wanted = self._wanted or verify.references(self.x, self.layer.group.calls)
        return float(verify.worst_error(out, self._wanted))

    def _came_with_the_input(self) -> bool:
        """If so the layer keeps its route, and is verified again at its next call."""
        x, guard, run = self.x, self.guard, self.guard.run
        bad = {
            name: not_finite.bad_items(tensor) for name, tensor in zip("QKV", (x.q, x.k, x.v), strict=True)
        }
        if names := " and ".join(name for name in bad if bad[name]):
            said = f"{names} held NaN or infinity before attention ran"
        elif any(not_finite.bad_items(one.values) for one in self._wanted):
            said = "exact attention gave NaN or infinity too"
        else:
            return False
        run.read()  # An earlier result may be the cause.
        # A model's first call sees little but the latent, so the step before has spoiled that.
        if self.opens_step and run.not_finite and len({n for some in bad.values() for n in some}) == len(x.q):
            not_finite.report(guard, "The sampler", [1], 1, lambda: run.not_finite[0])
        step = f" in step {run.number}" if run.number else ""
        said += f", in call {self.layer.group.calls} of its kind{step}"
        guard.withdraw(FOUND_LATE)
        if not run.not_finite:
            run.not_finite.append(f"It was first seen where {said}.")
            guard.note(self.layer.path.subject.label, Verdict(not_finite.IN_THE_INPUT, said))
        self.layer.attend = None
        self.layer.outcome = Reason("input-not-finite", say("reason.input-not-finite"))
        return True

    def _wrong(self, route: Route, error: float) -> None:
        layer, label, following = self.layer, route.source.subject.label, self.layer.place + 1
        if math.isfinite(error):
            reason = Reason("wrong-result", say("reason.wrong", kernel=label))
            evidence = f"an error of {error:.3g} against exact attention; the tolerance is {layer.limit:g}"
            self._inaccurate += 1
            if layer.unverified:
                self.guard.run.discard(layer, evidence)
        else:
            reason = Reason("not-finite", say("reason.not-finite", kernel=label))
            evidence = "NaN or infinity, where exact attention is finite"
        if route.as_asked and self.x.asked and self.x.asked.terms().plain:
            # The next route is the same kernel, and has nothing to repair but V.
            following += not (route.source.kernel.half_v and repairs.v_out_of_range(self.x.v))
        route.misses += 1
        if route.misses >= FIRST_CALLS and not route.passed:
            route.broken = reason
        layer.failures[label], layer.group.missed = Verdict("attention-wrong-result", evidence), True
        layer.go_to(following if self._inaccurate < _INACCURATE_KERNELS else None, reason)


def failed(layer: Layer, failure: Failure) -> None:
    """The layer's kernel raised."""
    route, layer.group.missed = layer.route, True
    assert route
    label, size = route.source.subject.label, route.call.head_size
    if failure.out_of_memory:
        # Exact attention needs no quantised copies. If it runs out too, the host recovers as it would.
        layer.go_to(None, Reason("out-of-memory", say("reason.out-of-memory", kernel=label)))
        return
    if size > route.source.kernel.usual_head_size and not route.proven:
        reason = Reason("head-size", say("reason.head-size", size=size))
    else:
        reason = Reason("kernel-error", say("reason.failed", kernel=label))
        layer.failures[label] = failure.verdict
    route.broken = None if route.proven else reason
    layer.go_to(layer.place + 1, reason)
