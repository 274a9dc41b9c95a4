"""For `auto`: order routes by their speed on the job's own call."""

import functools
import math
from collections.abc import Callable

import torch

from ..runtime.guard import Guard
from ..runtime.not_finite import largest
from ..runtime.path import Failure
from ..runtime.timing import timed
from ..store import verdicts
from ..store.verdicts import Subject, Verdict
from .backends.base import Attend
from .call import Inputs, dtype_name
from .routes import Route, report_failures

_EXACT = "pytorch"
_LONG_RUN_SECONDS = 3.0
# A kernel must beat exact attention by more than the noise of the measurement.
_MARGIN = 0.98


def fastest(guard: Guard, routes: list[Route], inputs: Inputs, exact: Attend, borrows_k: bool) -> list[Route]:
    """The routes that beat exact attention, fastest first.

    The times are remembered for calls of about this size, because a second measurement could choose
    another kernel and so change the picture.
    """
    call = routes[0].call
    sizes = [round(math.log2(size)) for size in (call.batch * call.heads, call.queries, call.keys)]
    kind = (*sizes, call.head_size, *map(dtype_name, call.dtypes), call.mask, call.causal, call.needs_copy)
    subject = Subject(f"{verdicts.TIMINGS}{kind}", " ".join(route.source.subject.key for route in routes), "")
    seconds = dict(verdicts.facts_of(subject, dict[str, float]) or {})
    if not {_EXACT, *(route.source.kernel.name for route in routes)} <= seconds.keys():
        with guard.holding_up("timing_seconds"):
            if _EXACT not in seconds:
                seconds[_EXACT] = _best_time(lambda: exact(inputs), inputs.q.device, math.inf, compiles=False)
            _measure(guard, routes, inputs, seconds, borrows_k)
        verdicts.remember(subject, Verdict(facts=seconds))
    for route in routes:
        route.speed = (seconds.get(route.source.kernel.name, math.inf), seconds[_EXACT])
    faster = [route for route in routes if route.speed and route.speed[0] < _MARGIN * route.speed[1]]
    return sorted(faster, key=lambda route: route.speed or ())


def _measure(
    guard: Guard, routes: list[Route], inputs: Inputs, seconds: dict[str, float], borrows_k: bool
) -> None:
    """Add the times that `seconds` lacks."""

    def time_of(route: Route) -> float:
        attend, _ = route.build(borrows_k=borrows_k)
        compiles = not route.source.kernel.exact
        return _best_time(lambda: largest(attend(inputs)), inputs.q.device, seconds[_EXACT], compiles)

    failures = {}
    for route in (route for route in routes if route.source.kernel.name not in seconds):
        kernel = route.source.kernel
        guard.host.check_cancel()
        outcome = guard.run_path(route.source, functools.partial(time_of, route), route.call)
        if not isinstance(outcome, Failure):
            seconds[kernel.name] = outcome
        elif outcome.out_of_memory:
            continue
        elif kernel.exact or route.call.head_size > kernel.usual_head_size:
            seconds[kernel.name] = 1e9  # A refusal is no failure.
        else:
            failures[kernel.label] = outcome.verdict
    report_failures(
        guard, failures, (route.source for route in routes if route.source.kernel.name in seconds)
    )


def _best_time(work: Callable[[], object], device: torch.device, rival: float, compiles: bool) -> float:
    """The best of a few runs, after one that pays for compiling. A long first run counts as well."""
    first = timed(work, device)[1]
    times = [] if compiles or first < _LONG_RUN_SECONDS else [first]
    while len(times) < 7 and sum(times) < 0.5 and not (times and min(times) > 3 * rival):
        times.append(timed(work, device)[1])
    return min(times)
