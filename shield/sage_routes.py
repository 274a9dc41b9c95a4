"""The ways to serve another pack's call: as it was made if that is safe, and then as the node would."""

from dataclasses import replace

import torch

from ..attention import TOLERANCE, trial
from ..attention.backends import Kernel, Run, candidates
from ..attention.call import Call, Device, Inputs, Reason, call_of
from ..attention.selection import Candidate, Route, Selector, subject_of
from ..attention.usage import Served
from .sage_calls import Request


class AsAsked(Route):
    """The library's function with the caller's own arguments, so that a healthy call keeps every bit."""

    def build(self, rescale_v: bool = False) -> tuple[Run, Served]:
        kernel, interpreted = self.source.kernel, self.source.device.interpreted
        served = Served(kernel.name, kernel.label, (), interpreted, None, None)
        return lambda x: x.as_asked(not kernel.smooths_k), served


def find(selector: Selector, request: Request, x: Inputs) -> tuple[list[Route], Reason]:
    """In order of trial, and what to say if there are none."""
    if x.needs_gradient() or request.options.get("dropout_p"):
        return [], Reason("training", "gradients or dropout")
    call, device, where = call_of(x), x.q.device, Device.of(x.q.device)
    if isinstance(call, Reason):
        return [], call
    installed = [k for k in candidates(selector.choice) if k.version is not None and k.in_release()]
    asked = next((kernel for kernel in installed if kernel.runs_on(where)), None)
    if asked is None and installed and (where.capability or where.hip or where.type != "cpu"):
        # A card or a build that the pack does not know may work. It is verified, but never repaired.
        kernel = installed[-1]
        source = Candidate(subject_of(kernel, device), trial.FAULT, kernel, where)
        if (crash := selector.guard.admit(source)).fault:
            selector.guard.give_up(source, crash)
            return [], Reason("probe-failed", f"{kernel.label} does not work here ({crash.fault})")
        route, declined = Route(source, call, call.dtypes[0], None), kernel.declines(call)
        usable = not declined and _safe_as_asked(route, request)
        return [_as_asked(route)] * usable, [*declined, Reason("device", "no repairs on this GPU")][0]
    routes, reason = selector.routes(call, device)
    if (
        routes
        and routes[0].source.kernel.name == (asked and asked.name)
        and _safe_as_asked(routes[0], request)
    ):
        routes.insert(0, _as_asked(routes[0]))
    return routes, reason


def tolerance(route: Route) -> float:
    """FP4 is coarser than the node's default allows, and here the user has no input with which to say so."""
    return max(TOLERANCE, route.source.kernel.trial_tolerance)


def _as_asked(route: Route) -> AsAsked:
    subject = replace(route.source.subject, label=f"{route.source.kernel.label}, as it was called")
    return AsAsked(replace(route.source, subject=subject), route.call, route.dtype, None)


def _safe_as_asked(route: Route, request: Request) -> bool:
    """A wrong result would be caught. This rules out what could read out of bounds, or trap."""
    kernel, call = route.source.kernel, route.call
    harmless = {"smooth-k", *["head-size"] * kernel.pads_heads, *["dtype"] * _native_float32(kernel, call)}
    options = request.function.defaults | request.options
    return request.is_understood() and set(route.repairs()) <= harmless and kernel.survives(options)


def _native_float32(kernel: Kernel, call: Call) -> bool:
    return kernel.takes_float32 and set(call.dtypes) == {torch.float32}
