"""Run an encode or decode on the first step of the ladder that works, and say which."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from ..faults import CATALOGUE, Verdict, errors, join, rewritten, say
from ..runtime.guard import Guard
from ..runtime.host import Host
from ..runtime.path import Failure, WrongResultError
from ..runtime.timing import synchronise
from . import STEPS, ladder, library
from .call import Plan, VAECall, is_finite
from .history import FATAL, UNTRIED, History

_DIRECTIONS = {"encode": "vae.encode", "decode": "vae.decode"}
LIBRARY_WORDS = re.compile(
    r"cudnn|miopen|cublas|hipblas|rocblas|onednn|mkldnn|(cuda|hip) error|not implemented for|\bmps\b"
    r"|level_zero|ur_result"
    r"|unable to find an engine|could not (create|execute) a primitive",
    re.IGNORECASE,
)


class _Usage:
    idle = say("vae.idle")

    def __init__(self) -> None:
        self.lines: dict[str, None] = {}  # each way in which a direction was run
        self.plans: dict[str, Plan] = {}  # the latest for each direction

    @property
    def in_use(self) -> bool:
        return bool(self.plans)

    def figures(self) -> dict[str, Any]:
        return {
            name: {"step": plan.step, **vars(plan.mode), "tile": plan.tile}
            for name, plan in self.plans.items()
        }

    def summary(self) -> str:
        return join("\n", self.lines)


class VAEGuard(Guard):
    name, new_usage, needs_trials = "VAE", _Usage, False

    def __init__(self, step: str = "auto", on_failure: str = "fallback", host: Host | None = None) -> None:
        if step not in STEPS:
            raise ValueError(f"step must be one of {', '.join(STEPS)}, not {step!r}.")
        self.step = step
        super().__init__(on_failure, host)

    def serve(self, call: VAECall) -> Any:
        with self.running():
            return self._down_the_ladder(call, History(self, call))

    def _down_the_ladder(self, call: VAECall, history: History) -> Any:
        failed: dict[Plan, Failure] = {}
        shortage: BaseException | None = None
        for plan in self._plans(call, history):
            if shortage and not plan.tile:
                continue
            shape = call.shape(plan.tile)
            outcome = self.run_path(history.path(plan), functools.partial(_run, call, plan), shape, shape)
            if not isinstance(outcome, Failure):
                result, finite = outcome
                if finite:
                    history.record(plan, failed)
                else:  # That proves nothing of any plan.
                    evidence = f"The {'latent' if call.direction == 'decode' else 'picture'} was not finite."
                    self.note(history.name, Verdict("vae-input-not-finite", evidence))
                line = say(_DIRECTIONS[call.direction], how=self._words(history, plan))
                self.usage.lines[line], self.usage.plans[call.direction] = None, plan
                self.log_once(line, line)
                return result
            if outcome.out_of_memory and plan.step != "native":
                shortage = (
                    outcome.error
                )  # A safer step needs more memory, so it is owed tiles, or smaller ones.
            elif outcome.out_of_memory or _is_the_calls_own(outcome.error, history, plan):
                raise outcome.error
            else:
                failed[plan] = outcome
                history.pass_over(plan, outcome.verdict)
        if shortage:
            raise shortage
        # What fails in the same words everywhere, and names no library, is no fault of this machine.
        raised = [one.error for one in failed.values() if not isinstance(one.error, WrongResultError)]
        alike = len(raised) == len(history.passed_over) > 1 and len(set(map(str, raised))) == 1
        if alike and not LIBRARY_WORDS.search(str(raised[0])):
            raise raised[0]
        tried = "\n".join(f"{history.label(plan)}: {why.evidence}" for plan, why in history.passed_over)
        raise self.stop(history.name, Verdict("vae-no-step-works", f"no step works.\n{tried}"))

    def _plans(self, call: VAECall, history: History) -> Iterator[Plan]:
        """The plans that nothing known speaks against."""
        judged = set()
        fatal: Plan | None = None
        repeats = False
        for plan in ladder.plans(call, self.step, lambda mode: not history.trial(mode).fault):
            if (plan.mode, plan.tile) in judged:
                continue
            failure = verdict = history.failure(plan)
            if fatal and not failure:
                # The small trial missed that death, so it cannot clear another plan of it.
                if repeats and plan.mode.device == fatal.mode.device:
                    verdict = history.trial(plan.mode, call.shape(plan.tile))
                if verdict in (None, UNTRIED) and not ladder.is_far_from(plan, fatal, call):
                    continue
            if verdict is None or verdict == UNTRIED:
                verdict = history.trial(plan.mode)
            judged.add((plan.mode, plan.tile))
            if not verdict.fault:
                yield plan
                continue
            history.pass_over(plan, verdict)
            if failure and failure.fault in FATAL and self.step == "auto":
                fatal, repeats = plan, history.repeats_in_trial(plan, failure)

    def _words(self, history: History, plan: Plan) -> str:
        way = ladder.describe(plan)
        if self.step != "auto":
            return say("vae.pinned", step=plan.step, way=way)
        if plan.step == "native":
            tried = history.trial(plan.mode) != UNTRIED
            return say("vae.usual-tried" if tried else "vae.usual-untried", way=way)
        said = [say("vae.took-step", step=plan.step, way=way)]
        for _, first in history.passed_over[:1]:
            evidence = rewritten(first.evidence, lambda text: text.splitlines()[0][:240])
            said.append(say("vae.why", title=CATALOGUE[first.fault].title, evidence=evidence))
        return join(" ", said)


def _run(call: VAECall, plan: Plan) -> tuple[Any, bool]:
    """The result, and whether it is finite. If it is not, neither was the input."""
    with library.switched(plan.mode.device, plan.mode.library):
        result, finite = call.run(plan)
        synchronise(call.device)
    if not finite and is_finite(call.source):
        raise WrongResultError(Verdict("vae-not-finite", say("vae.not-finite")))
    return result, finite


def _is_the_calls_own(error: BaseException, history: History, plan: Plan) -> bool:
    """Such as a latent that was made for another VAE."""
    if isinstance(error, WrongResultError) or LIBRARY_WORDS.search(errors.headline(error)):
        return False
    # A call that goes through on shapes alone is sound, so what failed is the device's kernel.
    shape = history.call.shape(plan.tile)
    return not isinstance(error, RuntimeError) or history.operations(plan.mode, [shape]) is None
