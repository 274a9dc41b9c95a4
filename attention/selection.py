"""Choose the kernels for a kind of call: rule out, try in a child process, and order them."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import torch

from ..faults import CATALOGUE
from ..runtime import memory
from ..runtime.guard import Guard
from ..runtime.path import Failure, FastPath, TrialPlan
from ..runtime.timing import timed
from ..store import environment, verdicts
from ..store.verdicts import Subject, Verdict
from . import families, repairs, trial, verify
from .backends import Kernel, Run, candidates
from .call import Call, Device, Inputs, Reason, dtype_name
from .usage import Served

EXACT = "pytorch"
_TRIAL_SECONDS = 180
_LONG_RUN_SECONDS = 3.0
# A kernel must beat exact attention by more than the noise of the measurement.
_MARGIN = 0.98

Setback = tuple[str, Verdict]  # with the kernel's label


@dataclass(eq=False)
class Candidate(FastPath):
    """A kernel on a device."""

    kernel: Kernel
    device: Device
    failures: dict[str, Verdict] = field(default_factory=dict)  # by the trial's variant


@dataclass
class Route:
    """One kernel's way to serve one kind of call."""

    source: Candidate
    call: Call
    dtype: torch.dtype
    suspicion: Reason | None
    proven: bool = False  # it has run in this run of the guard
    broken: Reason | None = None  # why it is given up for every layer
    misses: int = 0  # failures in a row
    speed: tuple[float, float] | None = None  # seconds for it and for exact attention, where measured

    def repairs(self) -> list[str]:
        """The codes of those that its calls need, whatever their values."""
        return [code for code, _ in repairs.needed(self.source.kernel, self.call, self.dtype)]

    def build(self, rescale_v: bool = False) -> tuple[Run, Served]:
        kernel = self.source.kernel
        run, codes = repairs.repaired(kernel, self.call, self.source.device, self.dtype, rescale_v)
        interpreted = self.source.device.interpreted and not kernel.exact
        return run, Served(kernel.name, kernel.label, codes, interpreted, self.suspicion, self.speed)


def subject_of(kernel: Kernel, device: torch.device) -> Subject:
    key = environment.fingerprint(device, (kernel.module, "triton"), toolchain=True)
    return Subject(f"attention/{kernel.memory_name}", key, kernel.label)


def report_failures(guard: Guard, failures: list[Setback], instead: Iterable[Candidate]) -> None:
    """A kernel's failure is only a note if another low-precision kernel takes its place."""
    other = next((source.kernel for source in instead if not source.kernel.exact), None)
    for label, verdict in failures:
        if other:
            evidence = f"{verdict.evidence}\nThat is [{verdict.fault}]. {other.label} takes its place."
            guard.note(label, Verdict("attention-candidate-failed", evidence))
        else:
            guard.fall_back(label, verdict)


class Selector:
    """Lives for one run, so that `accelguard reset` and a changed environment reach the next."""

    def __init__(self, choice: str, family: str | None, guard: Guard) -> None:
        self.choice, self.family, self.guard = choice, family, guard
        self._admitted: dict[torch.device, tuple[list[Candidate], Reason]] = {}

    def admit(self, device: torch.device, make_room: bool = False) -> tuple[list[Candidate], Reason]:
        """The kernels that work on this device, and what to say if there are none."""
        if device not in self._admitted:
            self._admitted[device] = self._admit(device, make_room)
        return self._admitted[device]

    def start_trials(self, device: torch.device) -> None:
        """Begin them now, so that they overlap with loading and with the text encoder. `admit` waits."""
        where = Device.of(device)
        for kernel in [] if self.choice == EXACT else candidates(self.choice):
            if not (kernel.exact or kernel.unavailable(where)):
                source = Candidate(subject_of(kernel, device), trial.FAULT, kernel, where)
                if not (self.guard.recall(source.subject) or memory.is_short(device)):
                    self.guard.start_trial(source, _plan(kernel, device))

    def routes(self, call: Call, device: torch.device) -> tuple[list[Route], Reason]:
        """The routes that the rules allow, in order of trial, and what to say if there are none."""
        admitted, reason = self.admit(device)
        routes: list[Route] = []
        failures: list[Setback] = []
        for source in reversed(admitted):  # so that the best kernel has the last word
            kernel = source.kernel
            failing = frozenset(dtype for dtype in kernel.dtypes if trial.variant(dtype) in source.failures)
            dtype = repairs.working_dtype(kernel, call, failing)
            suspicion = families.suspicion(self.family, kernel.name, source.device)
            reasons = kernel.declines(call)
            for case in [] if reasons else trial.cases_of(call):
                if failure := source.failures.get(trial.variant(dtype, case)):
                    text = f"{kernel.label} failed its trial with {trial.CASES[case]}"
                    reasons.append(Reason("probe-failed", text))
                    # A build that takes no mask lacks a feature, and is not broken.
                    failures += [] if case == "mask" else [(kernel.label, failure)]
            if not reasons:
                routes.insert(0, Route(source, call, dtype, suspicion))
            elif not kernel.exact:
                reason = reasons[0]
        report_failures(self.guard, failures, (route.source for route in routes))
        return routes, reason

    def fastest(self, routes: list[Route], inputs: Inputs, exact: Run) -> list[Route]:
        """The routes that beat exact attention, fastest first.

        The times are remembered for calls of about this size, because a second measurement could
        choose another kernel and so change the picture.
        """
        call = routes[0].call
        sizes = [round(math.log2(size)) for size in (call.batch * call.heads, call.queries, call.keys)]
        group = (
            *sizes,
            call.head_size,
            *map(dtype_name, call.dtypes),
            call.mask,
            call.causal,
            call.needs_copy,
        )
        subject = Subject(
            f"{verdicts.TIMINGS}{group}", " ".join(route.source.subject.key for route in routes), ""
        )
        known = verdicts.facts_of(subject, dict[str, float]) or {}
        seconds = dict(known)
        if not {EXACT, *(route.source.kernel.name for route in routes)} <= known.keys():
            with self.guard.holding_up("timing_seconds"):
                self._measure(routes, inputs, exact, seconds)
            verdicts.remember(subject, Verdict(facts=seconds))
        for route in routes:
            route.speed = (seconds.get(route.source.kernel.name, math.inf), seconds[EXACT])
        faster = [route for route in routes if route.speed and route.speed[0] < _MARGIN * route.speed[1]]
        return sorted(faster, key=lambda route: route.speed or ())

    def _measure(self, routes: list[Route], inputs: Inputs, exact: Run, seconds: dict[str, float]) -> None:
        """Add the times that `seconds` lacks."""
        device = inputs.q.device
        failures: list[Setback] = []
        if EXACT not in seconds:
            seconds[EXACT] = _best_time(lambda: exact(inputs), device, math.inf, compiles=False)
        for route in routes:
            kernel, subject = route.source.kernel, route.source.subject
            if kernel.name in seconds:
                continue
            self.guard.host.check_cancel()
            work = functools.partial(_time_route, route, inputs, seconds[EXACT])
            outcome = self.guard.run_path(route.source, work, route.call)
            if not isinstance(outcome, Failure):
                seconds[kernel.name] = outcome
            elif kernel.exact and not outcome.out_of_memory:
                seconds[kernel.name] = 1e9  # each of PyTorch's back ends refuses some calls
            elif not outcome.out_of_memory:
                failures.append((subject.label, outcome.verdict))
        report_failures(self.guard, failures, (r.source for r in routes if r.source.kernel.name in seconds))

    def _admit(self, device: torch.device, make_room: bool) -> tuple[list[Candidate], Reason]:
        if self.choice == EXACT:
            return [], Reason("chosen", "chosen on the node")
        where = Device.of(device)
        admitted, failed, absent = [], [], []
        failures: list[Setback] = []
        for kernel in candidates(self.choice):
            if reasons := kernel.unavailable(where):
                absent.append((kernel, reasons))
                continue
            source = Candidate(subject_of(kernel, device), trial.FAULT, kernel, where)
            verdict = self._try(source, device, make_room)
            if verdict is None:
                absent.append((kernel, [Reason("device", f"{kernel.label} is not offered on this machine")]))
            elif verdict.fault:
                failed.append(Reason("probe-failed", f"{kernel.label} does not work here ({verdict.fault})"))
                failures.append((kernel.label, verdict))
            else:
                admitted.append(source)
        report_failures(self.guard, failures, admitted)
        if failed or not absent:
            return admitted, next(iter(failed), Reason("not-faster", "no faster kernel"))
        kernel, reasons = min(absent, key=lambda pair: _distance(*pair))
        reason = Reason(reasons[0].code, ", and ".join(reason.text for reason in reasons))
        if not admitted and self.choice != "auto":
            missing = kernel.module == "sageattention" and [one.code for one in reasons] == ["not-installed"]
            fault = "sage-missing" if missing else "attention-unavailable"
            self.guard.fall_back(f"Kernel {self.choice}", Verdict(fault, reason.text))
        return admitted, reason

    def _try(self, source: Candidate, device: torch.device, make_room: bool) -> Verdict | None:
        """None if the library says that it has no such kernel for this machine."""
        kernel = source.kernel
        if (known := verdicts.facts_of(source.subject, trial.Result)) and known.lacks_cases:
            verdicts.forget(source.subject)
        plan = _plan(kernel, device)._replace(room_on=device if make_room else None)
        verdict = self.guard.admit(source, None if kernel.exact else plan)
        if verdict.fault or not (result := verdict.read(trial.Result)):
            return verdict
        source.failures = {
            name: Verdict(
                seen.fault if seen.fault in CATALOGUE else trial.FAULT,
                seen.evidence,
                None,
                verdict.remembered,
            )
            for name, seen in result.failures.items()
        }
        if all(trial.variant(dtype) in source.failures for dtype in kernel.dtypes):
            return source.failures[trial.variant(kernel.dtypes[-1])]
        return verdict if result.errors or result.failures else None


def _plan(kernel: Kernel, device: torch.device) -> TrialPlan:
    arguments = {"name": kernel.name, "device": str(device)}
    return TrialPlan("attention.trial:try_kernel", arguments, _TRIAL_SECONDS, lane="attention")


def _distance(kernel: Kernel, reasons: list[Reason]) -> tuple[int, int, bool]:
    """How far an absent kernel is from running. Of equals, the library that few people need is farthest."""
    order = ("not-installed", "device", "library-version")
    return len(reasons), order.index(reasons[0].code), kernel.name == "sage3"


def _time_route(route: Route, inputs: Inputs, rival: float) -> float:
    run, _ = route.build()
    return _best_time(
        lambda: verify.largest(run(inputs)), inputs.q.device, rival, not route.source.kernel.exact
    )


def _best_time(work: Callable[[], object], device: torch.device, rival: float, compiles: bool) -> float:
    """The best of a few runs, after one that pays for compiling. A long first run counts as well."""
    first = timed(work, device)[1]
    times = [] if compiles or first < _LONG_RUN_SECONDS else [first]
    while len(times) < 7 and sum(times) < 0.5 and not (times and min(times) > 3 * rival):
        times.append(timed(work, device)[1])
    return min(times)
