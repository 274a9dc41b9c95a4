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
from .backends.base import Attend
from .call import Inputs, Reason
from .defaults import TOLERANCE
from .layers import FIRST_CALLS, Layer
from .routes import Route, report_failures

SPARSE_TOO_LARGE = "sparse-short-of-memory"

# The fast kernels round Q and K alike, so what two of them get wrong a third will too.
_INACCURATE_KERNELS = 2
# From this share of its limit a layer is conditioned. One that was within the limit stays so only if that
# leaves at most the second share of its error, and after so many tries in vain its like are left alone.
_WORTH_CONDITIONING, _WORTH_KEEPING, _FRUITLESS = 0.5, 2 / 3, 2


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
    _plain: tuple[int, float] | None = None  # its route and error, while conditioning is being tried

    def result(self) -> Tensor | None:
        """None for exact attention."""
        layer, guard, out = self.layer, self.guard, None
        would_free, self.x.let_go = bool(self.x.let_go), None
        while out is None and (route := layer.route):
            if route.broken:
                self._leave(route.broken)
                continue
            outcome = guard.run_path(route.source, functools.partial(self._run, route), route.call)
            if isinstance(outcome, Failure):
                if outcome.out_of_memory and would_free and route.as_asked and layer.trusts_left:
                    layer.attend, layer.outcome = None, _out_of_memory(route)  # for this call alone
                    break
                if not self._back_to_plain():
                    self._plain = None
                    failed(layer, outcome)
                continue
            out, error = outcome
            del outcome
            if not math.isfinite(error) and self._came_with_the_input():
                out = None
                break
            out = out if self._accepts(route, error) else None
        report_failures(guard, layer.failures, [layer.route.source] if layer.route else [])
        return out

    def _run(self, route: Route) -> tuple[Tensor, float]:
        layer, x, kernel = self.layer, self.x, route.source.kernel
        if kernel.half_v and not (route.as_asked or layer.rescale_v):
            layer.rescale_v = repairs.v_out_of_range(x.v)
        out = settle(layer, route, self.tolerance, self.borrows_k)(x)
        if out.shape != x.q.shape:
            raise ValueError(f"the kernel returned shape {tuple(out.shape)} for {tuple(x.q.shape)}")
        route.proven = True
        if kernel.sparse:
            layer.cost = 0.0
            return out, float(not_finite.largest(out)) * 0
        try:
            error, seconds = timed(functools.partial(self._error, out), out.device)
        except Exception as failure:
            if not errors.is_out_of_memory(failure):
                raise
            self.guard.usage.unverified += 1
            return out, float(not_finite.largest(out)) * 0
        layer.cost = layer.group.cost = min(layer.group.cost, seconds)
        return out, error

    def _accepts(self, route: Route, error: float) -> bool:
        """If not, the layer has been moved on to what is to be tried next."""
        layer, guard = self.layer, self.guard
        if self._plain and not error <= _WORTH_KEEPING * self._plain[1] and self._back_to_plain():
            return False
        guard.run.corrected |= error > layer.limit
        if layer.limit < error < math.inf and (layer.unverified or guard.run.inherits):
            guard.run.discard(layer, _too_far(error, layer.limit))
        if _WORTH_CONDITIONING * layer.limit < error < math.inf and self._condition(route, error):
            return False
        if not (math.isfinite(error) and error <= layer.limit):
            self._wrong(route, error)
            return False
        if self._plain:
            guard.usage.conditioned.append((self._plain[1], error))
            layer.group.missed, layer.group.fruitless = True, 0
        route.passed = True
        if not route.source.kernel.sparse:
            guard.accept(error)
        guard.run.compared(layer)
        return True

    def _condition(self, route: Route, error: float) -> bool:
        """Have the same kernel run again on conditioned inputs, if that is worth a try."""
        layer, place, asked = self.layer, self.layer.place, self.x.asked
        passes = error <= layer.limit
        if (
            route.source.kernel.exact
            or not layer.may_condition
            or (passes and layer.group.fruitless >= _FRUITLESS)
        ):
            return False
        if route.as_asked:
            # Where the caller's own options may be the cause, the kernel first runs with the pack's.
            if not (passes or (asked and asked.terms().plain)):
                return False
            if not (following := layer.group.routes.at(place + 1)) or following.source.stands_in:
                return False
            layer.go_to(place + 1, layer.group.routes.reason)
        layer.conditioned, layer.may_condition, self._plain = True, False, (place, error)
        return True

    def _back_to_plain(self) -> bool:
        """After conditioning did no good, for a layer that was within its limit without it."""
        layer = self.layer
        if not (self._plain and self._plain[1] <= layer.limit):
            return False
        layer.go_to(self._plain[0], layer.group.routes.reason)
        layer.group.fruitless, self._plain = layer.group.fruitless + 1, None
        return True

    def _leave(self, reason: Reason) -> None:
        if not self._back_to_plain():
            self._plain = None
            self.layer.go_to(self.layer.place + 1, reason)

    def _error(self, out: Tensor) -> float:
        self._wanted = self._wanted or verify.references(self.x, self.layer.number)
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
        said += f", in call {self.layer.number} of its kind{step}"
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
            evidence = _too_far(error, layer.limit)
            # If conditioning has helped, rounding is the cause.
            self._inaccurate += _INACCURATE_KERNELS if self._plain and error < self._plain[1] / 2 else 1
        else:
            reason = Reason("not-finite", say("reason.not-finite", kernel=label))
            evidence = "NaN or infinity, where exact attention is finite"
        kernel, self._plain = route.source.kernel, None
        if route.as_asked and kernel.has_adapter and self.x.asked and self.x.asked.terms().plain:
            same = layer.group.routes.at(following)  # The same kernel has nothing to repair but V.
            if same and same.source.kernel is kernel:
                following += not (kernel.half_v and repairs.v_out_of_range(self.x.v))
        route.misses += 1
        if route.misses >= FIRST_CALLS and not route.passed:
            route.broken = reason
        layer.failures[label], layer.group.missed = Verdict("attention-wrong-result", evidence), True
        layer.go_to(following if self._inaccurate < _INACCURATE_KERNELS else None, reason)


def settle(layer: Layer, route: Route, tolerance: float | None, borrows_k: bool) -> Attend:
    """Give the layer this route's kernel, with the repairs that it is known to need."""
    options = {"rescale_v": layer.rescale_v, "conditioned": layer.conditioned, "borrows_k": borrows_k}
    attend, layer.outcome = route.build(**options)
    layer.attend, layer.note, layer.path, kernel = attend, None, route.source, route.source.kernel
    # FP4 is coarser than the default allows, and under the shield the user has no input to say so.
    layer.limit = math.inf if kernel.sparse else tolerance or max(TOLERANCE, kernel.trial_tolerance)
    return attend


def _too_far(error: float, limit: float) -> str:
    return f"an error of {error:.3g} against exact attention; the tolerance is {limit:g}"


def _out_of_memory(route: Route) -> Reason:
    return Reason("out-of-memory", say("reason.out-of-memory", kernel=route.source.subject.label))


def failed(layer: Layer, failure: Failure) -> None:
    """The layer's kernel raised."""
    route, layer.group.missed = layer.route, True
    assert route
    label, size = route.source.subject.label, route.call.head_size
    if failure.out_of_memory:
        # Exact attention needs no quantised copies. If it runs out too, the host recovers as it would.
        layer.go_to(None, _out_of_memory(route))
        if route.source.kernel.sparse:
            layer.failures[label] = Verdict(SPARSE_TOO_LARGE, errors.headline(failure.error))
        return
    if size > route.source.kernel.usual_head_size and not route.proven:
        reason = Reason("head-size", say("reason.head-size", size=size))
    else:
        reason = Reason("kernel-error", say("reason.failed", kernel=label))
        layer.failures[label] = failure.verdict
    route.broken = None if route.proven else reason
    layer.go_to(layer.place + 1, reason)
