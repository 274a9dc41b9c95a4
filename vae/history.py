"""What is known of one direction of one VAE on this machine: trials, failures, sizes that worked."""

import functools
import hashlib
import math
import weakref
from dataclasses import replace

import torch

from ..faults import errors, say
from ..runtime.guard import Guard
from ..runtime.path import Failure, FastPath, TrialPlan
from ..store import environment, exit_evidence, journal, typed, verdicts
from ..store.verdicts import Subject, Verdict
from . import ladder, tracing
from .call import Mode, Plan, Shape, VAECall

UNTRIED = Verdict(evidence=verdicts.UNDECIDED)
FATAL = ("native-crash", "stack-overflow-crash", exit_evidence.UNTRACED, *verdicts.CONTEXT_LOST)
_TRIED_ON = ("cpu", "cuda", "xpu", "mps")
_SMALL_SECONDS, _FULL_SECONDS = 120, 600
_SAMPLED_TENSORS = 16
_FAULT = "vae-failed"

_identities: "weakref.WeakKeyDictionary[torch.nn.Module, str]" = weakref.WeakKeyDictionary()


class History:
    def __init__(self, guard: Guard, call: VAECall) -> None:
        self.guard, self.call = guard, call
        self.name = f"{type(call.model).__name__} {call.direction}"
        self.passed_over: list[tuple[Plan, Verdict]] = []  # in this call

    def label(self, plan: Plan) -> str:
        return f"{self.name} ({ladder.describe(plan)})"

    def subject(self, plan: Plan, kind: str = "run") -> Subject:
        mode = plan.mode
        parts = (_identity(self.call), self.call.direction, *vars(mode).values(), plan.tile, kind)
        return Subject("/".join(map(str, ("vae", *parts))), _environment(mode.device), self.label(plan))

    def pass_over(self, plan: Plan, verdict: Verdict) -> None:
        self.passed_over.append((plan, verdict))
        self.guard.give_up(FastPath(self.subject(plan), _FAULT), verdict)

    def trial(self, mode: Mode, shape: Shape | None = None) -> Verdict:
        """Try an input of this shape, or small ones. UNTRIED where no trial could be held."""
        subject = self.subject(Plan("", mode), f"rehearsal {shape or 'small'}")  # as release 0.1 stored it
        verdict = self.guard.recall(subject) or self._hold_trial(subject, mode, shape)
        if not verdict.fault and (operation := typed.read(str, verdict.facts)):
            evidence = say("vae.result-not-finite", operation=operation)
            verdict = replace(verdict, fault="vae-not-finite", evidence=evidence)
        if verdict.fault:
            return replace(verdict, evidence=say("vae.trial-failed", evidence=verdict.evidence))
        return verdict

    def failure(self, plan: Plan) -> Verdict | None:
        """An earlier real run's failure, unless it was at a larger size and this size has worked."""
        verdict = self.guard.recall(self.subject(plan))
        if verdict is None or not verdict.fault:
            return None
        failed, worked = _failed_at(verdict), self._worked(plan)
        if failed and _within(self.call.shape(plan.tile), worked) and not _within(failed, worked):
            return None
        return verdict

    def repeats_in_trial(self, plan: Plan, death: Verdict) -> bool:
        """Whether a trial at the fatal size dies too, and so can be trusted to clear another plan."""
        # With no trace, RAM may have run out; doing that again could take this process with it.
        if death.fault == exit_evidence.UNTRACED or not (shape := _failed_at(death)):
            return False
        return self.trial(plan.mode, shape).fault in FATAL

    def path(self, plan: Plan) -> FastPath:
        size = "x".join(map(str, self.call.shape(plan.tile)))
        return FastPath(replace(self.subject(plan), label=f"{self.label(plan)} of {size}"), _FAULT)

    def record(self, plan: Plan, failed: dict[Plan, Failure]) -> None:
        """`plan` has worked, so the failures before it were their plans' and not the input's."""
        shape, worked = self.call.shape(plan.tile), self._worked(plan)
        if not _within(shape, worked):
            largest = [shape, *(other for other in worked if not _within(other, [shape]))]
            verdicts.remember(self.subject(plan, "sizes"), Verdict(facts=list(map(list, largest))))
        for earlier, failure in failed.items():
            # Only for a day: it may depend on the input, and meeting it again costs no more than time.
            verdict = replace(failure.verdict, facts=list(self.call.shape(earlier.tile)))
            verdicts.remember(self.subject(earlier), verdict, verdicts.DAY)

    def operations(self, mode: Mode, shapes: list[Shape]) -> list[tracing.Operation] | None:
        """None where the model takes none of these shapes, or cannot be traced."""
        subject = replace(self.subject(Plan("", mode), "trace"), label=f"{self.name} (listing its layers)")
        if self.guard.recall(subject):
            return None
        dtype, traces = getattr(torch, mode.dtype), []
        with journal.risky(subject):  # The model may call an extension that knows no meta tensors.
            for shape in shapes:
                try:
                    traces.append(tracing.trace(self.call.skeleton(dtype), self.call.direction, shape, dtype))
                except Exception as error:
                    if errors.is_cancel(error):
                        raise
        return tracing.distinct([operation for found in traces for operation in found]) if traces else None

    def _hold_trial(self, subject: Subject, mode: Mode, shape: Shape | None) -> Verdict:
        if torch.device(mode.device).type not in _TRIED_ON:
            return UNTRIED
        operations = self.operations(mode, [shape] if shape else self.call.small_shapes())
        if operations is None and shape is None:
            operations = tracing.from_layers(self.call.model, self.call.direction, getattr(torch, mode.dtype))
        if not operations:
            verdicts.remember(subject, UNTRIED)
            return UNTRIED
        if mode.device != "cpu":
            self.call.make_room(shape)
        arguments = {
            "device": mode.device,
            "use_library": mode.library,
            "benchmark": torch.backends.cudnn.benchmark,
            "operations": operations,
        }
        timeout = _FULL_SECONDS if shape else _SMALL_SECONDS
        return self.guard.admit(FastPath(subject, _FAULT), TrialPlan("vae.trial:replay", arguments, timeout))

    def _worked(self, plan: Plan) -> list[Shape]:
        return list(map(tuple, verdicts.facts_of(self.subject(plan, "sizes"), list[list[int]]) or ()))


def _failed_at(verdict: Verdict) -> Shape:
    return tuple(typed.read(list[int], verdict.facts) or ())


def _within(shape: Shape, others: list[Shape]) -> bool:
    # One frame and many take different paths through a video VAE, so neither stands for the other.
    return any(
        len(other) == len(shape)
        and all(size <= limit for size, limit in zip(shape, other, strict=True))
        and (len(shape) != 5 or (shape[2] == 1) == (other[2] == 1))
        for other in others
    )


@functools.cache
def _environment(device: str) -> str:
    return environment.fingerprint(torch.device(device))


def _identity(call: VAECall) -> str:
    """The layers' shapes and a few weights: two VAEs of one design can differ in what overflows."""
    if call.model not in _identities:
        weights = dict(call.model.named_parameters())
        parts: list[object] = [
            type(call.model).__name__,
            sorted((name, *held.shape) for name, held in weights.items()),
        ]
        plain = [name for name in sorted(weights) if type(weights[name]) is torch.nn.Parameter]
        for name in plain[:: max(1, math.ceil(len(plain) / _SAMPLED_TENSORS))]:
            if not weights[name].is_meta:
                parts.append(weights[name].detach().flatten()[:4].to("cpu", call.dtype).tolist())
        _identities[call.model] = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
    return _identities[call.model]
