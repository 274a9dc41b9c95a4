"""For `auto`: order routes by their speed, as measured in their trials or else on the job's own call."""

import contextlib
import functools
import itertools
import math
import time
from collections.abc import Callable

import torch

from ..runtime.guard import Guard
from ..runtime.not_finite import largest
from ..runtime.path import Failure
from ..runtime.timing import timed
from ..store import verdicts
from ..store.verdicts import Subject, Verdict
from . import repairs
from .backends import candidates, pytorch
from .backends.base import Attend, Kernel
from .call import Call, Device, Inputs, call_of, dtype_name
from .routes import Route, report_failures

_EXACT = "pytorch"
_LONG_RUN_SECONDS = 3.0
# A kernel must beat exact attention by more than the noise of the measurement.
_MARGIN = 0.98
_REFUSED = 1e9  # seconds
# A trial times calls with this many queries over all heads, which keep any card busy.
_ROWS, _TRIAL_SECONDS = 2**16, 3.0
# Their queries and keys: on a prompt's tokens, and on the picture's own. Longer ones compare as the last.
_SIZES = (*((4096, keys) for keys in (128, 256, 512)), *((2**n, 2**n) for n in range(9, 14)))
_HEAD_SIZES = (64, 128)


def fastest(
    guard: Guard, routes: list[Route], inputs: Inputs, exact: Attend, borrows_k: bool, exact_is_torchs: bool
) -> list[Route]:
    """The routes that beat exact attention, fastest first.

    The times are remembered for calls of about this size, because a second measurement could choose
    another kernel and so change the picture.
    """
    call = routes[0].call
    sizes = [round(math.log2(size)) for size in (call.batch * call.heads, call.queries, call.keys)]
    kind = (*sizes, call.head_size, *map(dtype_name, call.dtypes), call.mask, call.causal, call.needs_copy)
    subject = Subject(f"{verdicts.TIMINGS}{kind}", " ".join(route.source.subject.key for route in routes), "")
    seconds = dict(verdicts.facts_of(subject, dict[str, float]) or {})
    names = {_EXACT, *(route.source.kernel.name for route in routes)}
    if exact_is_torchs and not seconds and names <= (tried := _from_trials(routes)).keys():
        verdicts.remember(subject, Verdict(facts=(seconds := tried)))
    if not names <= seconds.keys():
        with guard.holding_up("timing_seconds"):
            if _EXACT not in seconds:
                seconds[_EXACT] = _best_time(lambda: exact(inputs), inputs.q.device, math.inf, compiles=False)
            _measure(guard, routes, inputs, seconds, borrows_k)
        verdicts.remember(subject, Verdict(facts=seconds))
    for route in routes:
        route.speed = (seconds.get(route.source.kernel.name, math.inf), seconds[_EXACT])
    faster = [route for route in routes if route.speed and route.speed[0] < _MARGIN * route.speed[1]]
    return sorted(faster, key=lambda route: route.speed or ())


def measure_in_trial(kernel: Kernel, device: torch.device, dtype: torch.dtype, key: str) -> None:
    """The kernel in turn with torch's own, so that a job on the same card slows them alike."""
    where, times = Device.of(device), dict[str, dict[str, float]]()
    if where.interpreted and not kernel.exact:
        return
    rivals = [one for one in candidates("auto") if one.built_in and one.runs_on(where)]
    ends = time.monotonic() + _TRIAL_SECONDS
    with contextlib.suppress(RuntimeError):  # Memory may be short. What is left is timed in the job.
        for (queries, keys), size in itertools.product(_SIZES, _HEAD_SIZES):
            if time.monotonic() > ends:
                break
            shapes = ((1, tokens, _ROWS // queries, size) for tokens in (queries, keys, keys))
            q, k, v = (torch.randn(shape, dtype=dtype, device=device).transpose(1, 2) for shape in shapes)
            times[_kind(queries, keys, size)] = _times([kernel, *rivals], Inputs(q, k, v), where)
    verdicts.remember(_of_trial(key), Verdict(facts=times))


def _times(kernels: list[Kernel], x: Inputs, where: Device) -> dict[str, float]:
    call, runs = call_of(x), {_EXACT: functools.partial(pytorch.exact, x)}
    assert isinstance(call, Call)
    for kernel in (one for one in kernels if not one.declines(call)):
        attend, _ = repairs.repaired(kernel, call, where, x.q.dtype, borrows_k=True)
        with contextlib.suppress(*[RuntimeError] * kernel.built_in):  # which is how those refuse a call
            attend(x)
            runs[kernel.name] = functools.partial(lambda run: largest(run(x)), attend)
    rounds = [{name: timed(run, x.q.device)[1] for name, run in runs.items()} for _ in range(4)]
    best = {name: min(one[name] for one in rounds) for name in runs}
    return dict.fromkeys((one.name for one in kernels), _REFUSED) | best


def _from_trials(routes: list[Route]) -> dict[str, float]:
    """Seconds for this call, if the trials have timed one like it: plain, and large enough."""
    call = routes[0].call
    rows, keys = call.batch * call.heads * call.queries, min(2 ** round(math.log2(call.keys)), _SIZES[-1][1])
    unusual = call.mask is not None or call.causal or any(call.needs_copy) or call.heads != call.key_heads
    if unusual or rows < _ROWS / 2 or set(call.dtypes) not in ({torch.float16}, {torch.bfloat16}):
        return {}
    kind = _kind(4096 if call.queries >= 4 * call.keys else keys, keys, call.head_size)
    seconds: dict[str, float] = {}
    for route in routes:
        measured = verdicts.facts_of(_of_trial(route.source.subject.key), dict[str, dict[str, float]]) or {}
        if (times := measured.get(kind, {})).get(_EXACT):
            exact = seconds.get(_EXACT) or times[_EXACT] * rows / _ROWS * call.keys / keys
            seconds = {name: exact * took / times[_EXACT] for name, took in times.items()} | seconds
    return seconds


def _kind(queries: int, keys: int, head_size: int) -> str:
    return f"{queries}x{keys}x{head_size}"


def _of_trial(key: str) -> Subject:
    return Subject(f"{verdicts.TIMINGS}trial", key, "")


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
            seconds[kernel.name] = _REFUSED  # A refusal is no failure.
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
