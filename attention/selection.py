"""Choose the kernels for a kind of call: rule out, try in a child process, and order them."""

import itertools
from collections.abc import Container, Iterable, Iterator

import torch

from ..faults import CATALOGUE, join, say
from ..runtime import background, memory
from ..runtime.guard import Guard
from ..runtime.path import TrialPlan
from ..store import environment, typed
from ..store.verdicts import Subject, Verdict
from . import families, repairs, trial
from .backends import candidates
from .backends.base import Kernel
from .call import Call, Device, Reason, Terms
from .routes import NO_KERNEL, Candidate, Route, report_failures

_TRIAL_SECONDS = 180


class Selector:
    """Lives for one run, so that `accelguard reset` and a changed environment reach the next."""

    def __init__(self, choice: str, family: str | None, guard: Guard) -> None:
        self.choice, self.family, self.guard = choice, family, guard
        self._kernels = candidates(choice)
        self._tried: dict[tuple[str, torch.device], Candidate | None] = {}
        self._admitted: dict[torch.device, tuple[list[Candidate], Reason]] = {}

    def start_trials(
        self, device: torch.device, awaited: bool = True, modules: Container[str] | None = None
    ) -> list[background.Task]:
        """Begin them while the card is still empty. `modules` narrows them to those libraries' kernels."""
        where, tasks = Device.of(device), []
        for kernel in (one for one in self._kernels if modules is None or one.module in modules):
            if not (kernel.built_in or kernel.unavailable(where)):
                source = _candidate(kernel, device)
                if not (self.guard.recall(source.subject) or memory.is_short(device)):
                    plan = _plan(source, device)._replace(awaited=awaited)
                    tasks.append(self.guard.start_trial(source, plan))
        return tasks

    def admit(self, device: torch.device, make_room: bool = False) -> tuple[list[Candidate], Reason]:
        """The kernels that work on this device, and what to say if there are none."""
        if device not in self._admitted:
            self._admitted[device] = self._admit(device, make_room)
        return self._admitted[device]

    def routes(self, call: Call, device: torch.device) -> Iterator[Route | Reason]:
        """In order of trial, with a reason in the place of each kernel that cannot serve."""
        admitted, reason = self.admit(device)
        yield from self._routes(admitted, call)
        yield reason

    def routes_as_asked(
        self, calls: list[Call], device: torch.device, asked: Terms, packed: bool
    ) -> Iterator[Route | Reason]:
        """The call as it was made if that is safe, then that kernel with repairs, then the others.

        The caller's own kernel waits for no trial: it would have run without the pack too.
        """
        where = Device.of(device)
        installed = [kernel for kernel in self._kernels if kernel.version is not None and kernel.in_release()]
        known = [kernel for kernel in installed if kernel.runs_on(where)]
        first = self._kernels[0]
        if first.checks_input and asked.understood:
            kernel = first
        # A card or a build that the pack does not know may work. It is verified, but never repaired.
        elif known or (installed and (where.capability or where.hip or where.type != "cpu")):
            kernel = (known or installed[::-1])[0]
        else:
            yield self.admit(device)[1]
            return
        own = self._try(kernel, device, holds=False)
        firsts = [self._as_it_is(own, call) for call in calls] if own and not own.verdict.fault else []
        if firsts and all(isinstance(route, Route) and route.is_safe(asked) for route in firsts):
            yield firsts[0].unrepaired()  # type: ignore[union-attr]
        if not packed:
            others = (self._try(kernel, device) for kernel in known if kernel.has_adapter)
            failed = (
                [own]
                if own and own.verdict.fault and not (own.kernel in known and kernel.has_adapter)
                else []
            )
            yield from self._routes(itertools.chain(failed, filter(None, others)), calls[0])
        yield from (reason for reason in firsts if isinstance(reason, Reason))
        half = not kernel.exact or set(calls[0].dtypes) <= set(kernel.dtypes)
        yield Reason("device", say("reason.no-repairs")) if half else Reason("dtype", say("reason.not-half"))

    def and_stand_ins(
        self, chosen: Iterable[Route | Reason], call: Call, device: torch.device
    ) -> Iterator[Route | Reason]:
        """After the chosen kernels, if they fail, the best of the others. None is less exact than those.

        A call that their rules decline is no failure, and goes to exact attention.
        """
        meant_to_serve = False
        for one in chosen:
            meant_to_serve |= isinstance(one, Route) or one.code == "probe-failed"
            yield one
        if not meant_to_serve or self.guard.on_failure == "stop":
            return
        where, names = Device.of(device), {kernel.name for kernel in self._kernels}
        for kernel in candidates("auto"):
            unwanted = kernel.name in names or kernel.built_in or self._kernels[0].exact > kernel.exact
            if unwanted or kernel.unavailable(where) or kernel.declines(call):
                continue
            if (source := self._try(kernel, device)) and type(
                route := self._route(source, call, {})
            ) is Route:
                source.stands_in = True
                yield route

    def _as_it_is(self, source: Candidate, call: Call) -> Route | Reason:
        if source.kernel.checks_input:
            return Route(source, call, call.dtypes[0])
        return self._route(source, call, {})

    def _routes(self, sources: Iterable[Candidate], call: Call) -> Iterator[Route | Reason]:
        failures: dict[str, Verdict] = {}
        serving = []
        for source in sources:
            route = self._route(source, call, failures)
            if isinstance(route, Route):
                serving.append(source)
                report_failures(self.guard, failures, [source])
            if isinstance(route, Route) or not source.kernel.built_in:
                yield route
        report_failures(self.guard, failures, serving)

    def _route(self, source: Candidate, call: Call, failures: dict[str, Verdict]) -> Route | Reason:
        kernel = source.kernel
        if source.verdict.fault:
            failures[kernel.label] = source.verdict
            return _does_not_work(source)
        if reasons := kernel.declines(call):
            return reasons[0]
        failing = frozenset(dtype for dtype in kernel.dtypes if trial.variant(dtype) in source.failures)
        dtype = repairs.working_dtype(kernel, call, failing)
        for case in trial.cases_of(call):
            if failure := source.failures.get(trial.variant(dtype, case)):
                if case != "mask":  # A build that takes no mask lacks a feature, and is not broken.
                    failures[kernel.label] = failure
                said = say("reason.failed-trial", kernel=kernel.label, case=trial.CASES[case])
                return Reason("probe-failed", said)
        return Route(source, call, dtype, families.suspicion(self.family, kernel.name, source.device))

    def _admit(self, device: torch.device, make_room: bool) -> tuple[list[Candidate], Reason]:
        if not self._kernels:
            return [], Reason("chosen", say("reason.chosen"))
        where = Device.of(device)
        admitted: list[Candidate] = []
        failed: list[Candidate] = []
        absent = []
        for kernel in self._kernels:
            if reasons := kernel.unavailable(where):
                absent.append((kernel, reasons))
            elif source := self._try(kernel, device, make_room=make_room):
                (failed if source.verdict.fault else admitted).append(source)
            else:
                absent.append((kernel, [Reason("device", say("reason.not-offered", kernel=kernel.label))]))
        report_failures(self.guard, {source.kernel.label: source.verdict for source in failed}, admitted)
        if failed or not absent:
            return admitted, _does_not_work(failed[0]) if failed else NO_KERNEL
        kernel, reasons = min(absent, key=lambda pair: _distance(*pair))
        reason = Reason(reasons[0].code, join(", and ", (reason.text for reason in reasons)))
        if not admitted and self.choice != "auto":
            missing = kernel.module == "sageattention" and [one.code for one in reasons] == ["not-installed"]
            fault = "sage-missing" if missing else "attention-unavailable"
            self.guard.fall_back(f"Kernel {self.choice}", Verdict(fault, reason.text))
        return admitted, reason

    def _try(
        self, kernel: Kernel, device: torch.device, holds: bool = True, make_room: bool = False
    ) -> Candidate | None:
        """None if the library says that it has no such kernel for this machine."""
        if (key := (kernel.name, device)) not in self._tried:
            source = _candidate(kernel, device)
            plan = _plan(source, device)._replace(room_on=device if make_room else None)
            verdict = self.guard.admit(source, plan if holds and not kernel.built_in else None)
            result = None if verdict.fault else typed.read(trial.Result, verdict.facts)
            for name, seen in result.failures.items() if result else ():
                fault = seen["fault"] if seen.get("fault") in CATALOGUE else kernel.fault
                source.failures[name] = Verdict(fault, seen.get("evidence", ""), None, verdict.remembered)
            if all(trial.variant(dtype) in source.failures for dtype in kernel.dtypes):
                source.verdict = source.failures[trial.variant(kernel.dtypes[-1])]
            self._tried[key] = None if result and not (result.errors or result.failures) else source
        return self._tried[key]


def _candidate(kernel: Kernel, device: torch.device) -> Candidate:
    key = environment.fingerprint(device, (kernel.module, "triton"), toolchain=True)
    subject = Subject(f"attention/{kernel.memory_name}", key, kernel.label)
    return Candidate(subject, kernel.fault, kernel, Device.of(device))


def _plan(source: Candidate, device: torch.device) -> TrialPlan:
    arguments = {"name": source.kernel.name, "device": str(device), "times_for": source.subject.key}
    return TrialPlan("attention.trial:try_kernel", arguments, _TRIAL_SECONDS, lane="attention")


def _does_not_work(source: Candidate) -> Reason:
    said = say("reason.does-not-work", kernel=source.kernel.label, fault=source.verdict.fault)
    return Reason("probe-failed", said)


def _distance(kernel: Kernel, reasons: list[Reason]) -> tuple[int, int, bool]:
    """How far an absent kernel is from running. Of equals, a library that few people need is farthest."""
    order = ("not-installed", "device", "library-version")
    return len(reasons), order.index(reasons[0].code), kernel.module != "sageattention"
