"""What is known of one direction of one VAE on this machine: rehearsals, failures, sizes that worked."""

import contextlib
import functools
import hashlib
import math
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from ..faults import errors
from ..isolation import causes, endings, environment, state, verdicts
from ..isolation.lifecycle import Lifecycle
from ..isolation.verdicts import Subject, Verdict
from . import ladder, tracing
from .job import Job, Mode, Plan, Shape

_FATAL = ("native-crash", "stack-overflow-crash", endings.UNTRACED, *causes.CONTEXT_LOST)
_REHEARSED_ON = ("cpu", "cuda", "xpu", "mps")
_SMALL_SECONDS, _FULL_SECONDS = 120, 600
_DAY = 24 * 3600
_SAMPLED_TENSORS = 16

_identities: "weakref.WeakKeyDictionary[torch.nn.Module, str]" = weakref.WeakKeyDictionary()
# By state folder and subject: what this process has run, and the rehearsals that could not be held.
_survived: dict[tuple[object, str], list[Shape]] = {}
_undecided: set[tuple[object, str]] = set()


def is_fatal(verdict: Verdict) -> bool:
    return verdict.fault in _FATAL


class History:
    def __init__(self, life: Lifecycle, job: Job) -> None:
        self.life, self.job = life, job
        self.name = f"{type(job.model).__name__} {job.direction}"

    def label(self, plan: Plan) -> str:
        return f"{self.name} ({ladder.describe(plan)})"

    def subject(self, plan: Plan, kind: str = "run") -> Subject:
        mode = plan.mode
        parts = (_identity(self.job), self.job.direction, *vars(mode).values(), plan.tile, kind)
        return Subject("/".join(map(str, ("vae", *parts))), _environment(mode.device), self.label(plan))

    def rehearsal(self, mode: Mode, shape: Shape | None = None) -> Verdict | None:
        """Rehearse an input of this shape, or small ones. None where no rehearsal could be held."""
        subject = self.subject(Plan("", mode), f"rehearsal {shape or 'small'}")
        verdict = self.life.recall(subject)
        if verdict is None and (state.home(), subject.key) not in _undecided:
            self._rehearse(subject, mode, shape)
            # Only what says something of the subject is remembered; a shortage of memory does not.
            if (verdict := self.life.recall(subject)) is None:
                _undecided.add((state.home(), subject.key))
        if verdict and not verdict.fault and verdict.facts:
            verdict = Verdict("vae-not-finite", f"The result of {verdict.facts} was not finite.")
        if verdict and verdict.fault:
            return Verdict(verdict.fault, f"A rehearsal in a separate process failed. {verdict.evidence}")
        return verdict

    def failure(self, plan: Plan) -> Verdict | None:
        """An earlier real run's failure, unless it was at a larger size and this size has worked."""
        verdict = self.life.recall(self.subject(plan))
        if verdict is None or not verdict.fault:
            return None
        failed, worked = _shape(verdict.facts), self._worked(plan)
        if failed and _within(self.job.shape(plan.tile), worked) and not _within(failed, worked):
            return None
        return verdict

    def repeats_in_rehearsal(self, plan: Plan, death: Verdict) -> bool:
        """Whether a rehearsal at the fatal size dies too, and so can be trusted to clear another plan."""
        # With no trace, RAM may have run out; doing that again could take this process with it.
        if death.fault == endings.UNTRACED or not (shape := _shape(death.facts)):
            return False
        verdict = self.rehearsal(plan.mode, shape)
        return verdict is not None and is_fatal(verdict)

    @contextlib.contextmanager
    def running(self, plan: Plan) -> Iterator[None]:
        """A size that this process has not yet survived is a first risky operation."""
        subject, shape = self.subject(plan), self.job.shape(plan.tile)
        survived = _survived.setdefault((state.home(), subject.key), [])
        if _within(shape, survived):
            yield
            return
        sized = replace(subject, label=f"{subject.label} of {'x'.join(map(str, shape))}")
        with self.life.risky(sized, shape):
            yield
        survived.append(shape)

    def record_success(self, plan: Plan) -> None:
        shape, worked = self.job.shape(plan.tile), self._worked(plan)
        if not _within(shape, worked):
            largest = [shape, *(other for other in worked if not _within(other, [shape]))]
            verdicts.remember(self.subject(plan, "sizes"), Verdict(facts=largest))

    def record_failure(self, plan: Plan, verdict: Verdict) -> None:
        """Only for a day: it may depend on the input, and meeting it again costs no more than time."""
        verdicts.remember(self.subject(plan), replace(verdict, facts=self.job.shape(plan.tile)), _DAY)

    def operations(self, mode: Mode, shapes: list[Shape]) -> list[tracing.Operation] | None:
        """None where the model takes none of these shapes, or cannot be traced."""
        subject = replace(self.subject(Plan("", mode), "trace"), label=f"{self.name} (listing its layers)")
        if self.life.recall(subject):
            return None
        dtype, traces = getattr(torch, mode.dtype), []
        with self.life.risky(subject):  # The model may call an extension that knows no meta tensors.
            for shape in shapes:
                try:
                    traces.append(tracing.trace(self.job.skeleton(dtype), self.job.direction, shape, dtype))
                except Exception as error:
                    if errors.is_cancel(error):
                        raise
        return tracing.distinct([operation for found in traces for operation in found]) if traces else None

    def _rehearse(self, subject: Subject, mode: Mode, shape: Shape | None) -> None:
        if torch.device(mode.device).type not in _REHEARSED_ON:
            return
        operations = self.operations(mode, [shape] if shape else self.job.small_shapes())
        if operations is None and shape is None:
            operations = tracing.from_layers(self.job.model, self.job.direction, getattr(torch, mode.dtype))
        if not operations:
            return
        if mode.device != "cpu":
            self.job.make_room(shape)
        arguments = {
            "device": mode.device,
            "use_library": mode.library,
            "benchmark": torch.backends.cudnn.benchmark,
            "operations": operations,
        }
        timeout = _FULL_SECONDS if shape else _SMALL_SECONDS
        self.life.probe(subject, "vae.probe:rehearse", arguments, fault="vae-failed", timeout=timeout)

    def _worked(self, plan: Plan) -> list[Shape]:
        known = verdicts.recall(self.subject(plan, "sizes"))
        listed = known.facts if known and isinstance(known.facts, list) else []
        return list(filter(None, map(_shape, listed)))


def _shape(value: Any) -> Shape:
    """Empty unless the remembered value is a shape."""
    valid = isinstance(value, (list, tuple)) and all(isinstance(size, int) for size in value)
    return tuple(value) if valid else ()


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


def _identity(job: Job) -> str:
    """The layers' shapes and a few weights: two VAEs of one design can differ in what overflows."""
    if job.model not in _identities:
        weights = dict(job.model.named_parameters())
        parts: list[object] = [
            type(job.model).__name__,
            sorted((name, *held.shape) for name, held in weights.items()),
        ]
        plain = [name for name in sorted(weights) if type(weights[name]) is torch.nn.Parameter]
        for name in plain[:: max(1, math.ceil(len(plain) / _SAMPLED_TENSORS))]:
            if not weights[name].is_meta:
                parts.append(weights[name].detach().flatten()[:4].to("cpu", job.dtype).tolist())
        _identities[job.model] = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
    return _identities[job.model]
