"""Run an encode or decode on the first step of the ladder that works, and say which."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..faults import CATALOGUE, errors, join, say
from ..faults.messages import rewritten
from ..runtime.guard import Guard
from ..runtime.host import Host
from ..runtime.path import Failure
from ..runtime.timing import synchronise
from ..store.verdicts import Verdict
from . import STEPS, ladder, library
from .call import Mode, Plan, VAECall, is_finite
from .history import History, is_fatal

_LIBRARY_WORDS = re.compile(
    r"cudnn|miopen|cublas|hipblas|rocblas|onednn|mkldnn|(cuda|hip) error|not implemented for|\bmps\b"
    r"|level_zero|ur_result"
    r"|unable to find an engine|could not (create|execute) a primitive",
    re.IGNORECASE,
)


@dataclass
class _Account:
    """How one call went."""

    reasons: list[tuple[str, Verdict]] = field(default_factory=list)  # why each plan was passed over
    tried: bool = False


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
    name, new_usage = "VAE", _Usage

    def __init__(self, step: str = "auto", on_failure: str = "fallback", host: Host | None = None) -> None:
        if step not in STEPS:
            raise ValueError(f"step must be one of {', '.join(STEPS)}, not {step!r}.")
        self.step = step
        super().__init__(on_failure, host)

    def serve(self, call: VAECall) -> Any:
        with self.running():
            return self._down_the_ladder(call)

    def _down_the_ladder(self, call: VAECall) -> Any:
        history, account = History(self, call), _Account()
        failed: list[tuple[Plan, Verdict]] = []
        raised: list[BaseException] = []
        shortage: BaseException | None = None
        for plan in self._plans(call, history, account):
            if shortage and not plan.tile:
                continue
            shape = call.shape(plan.tile)
            outcome = self.run_path(history.path(plan), functools.partial(_run, call, plan), shape, shape)
            if not isinstance(outcome, Failure):
                if outcome[1] or not is_finite(call.source):
                    self._succeed(call, history, account, plan, failed if outcome[1] else None)
                    return outcome[0]
                del outcome
                verdict = Verdict("vae-not-finite", say("vae.not-finite"))
            elif outcome.out_of_memory and plan.step != "native" and not plan.tile:
                # A safer step needs more memory than the usual one, so it is owed tiles.
                shortage = outcome.error
                continue
            elif outcome.out_of_memory or _is_the_calls_own(outcome.error, history, plan):
                raise outcome.error
            else:
                verdict = outcome.verdict
                raised.append(outcome.error)
            failed.append((plan, verdict))
            self._pass_over(account, history.label(plan), verdict)
        if shortage:
            raise shortage
        # What fails in the same words everywhere, and names no library, is no fault of this machine.
        alike = len(raised) == len(account.reasons) > 1 and len(set(map(str, raised))) == 1
        if alike and not _LIBRARY_WORDS.search(str(raised[0])):
            raise raised[0]
        tried = "\n".join(f"{label}: {verdict.evidence}" for label, verdict in account.reasons)
        raise self.stop(history.name, Verdict("vae-no-step-works", f"no step works.\n{tried}"))

    def _plans(self, call: VAECall, history: History, account: _Account) -> Iterator[Plan]:
        """The plans that nothing known speaks against."""

        def works(mode: Mode) -> bool:
            verdict = history.trial(mode)
            return verdict is None or not verdict.fault

        judged = set()
        fatal: Plan | None = None
        repeats = False
        for plan in ladder.plans(call, self.step, works):
            if (plan.mode, plan.tile) in judged:
                continue
            failure = verdict = history.failure(plan)
            if fatal and not failure:
                # The small trial missed that death, so it cannot clear another plan of it.
                if repeats and plan.mode.device == fatal.mode.device:
                    verdict = history.trial(plan.mode, call.shape(plan.tile))
                if verdict is None and not ladder.is_far_from(plan, fatal, call):
                    continue
            verdict = verdict or history.trial(plan.mode)
            judged.add((plan.mode, plan.tile))
            if verdict is None or not verdict.fault:
                account.tried = verdict is not None
                yield plan
                continue
            self._pass_over(account, history.label(plan), verdict)
            if failure and is_fatal(failure) and self.step == "auto":
                fatal, repeats = plan, history.repeats_in_trial(plan, failure)

    def _pass_over(self, account: _Account, label: str, verdict: Verdict) -> None:
        account.reasons.append((label, verdict))
        self.fall_back(label, verdict)

    def _succeed(
        self,
        call: VAECall,
        history: History,
        account: _Account,
        plan: Plan,
        failed: list[tuple[Plan, Verdict]] | None,
    ) -> None:
        """`failed` is None where the input was not finite, which proves nothing of any plan."""
        if failed is None:
            evidence = f"The {'latent' if call.direction == 'decode' else 'picture'} was not finite."
            self.note(history.name, Verdict("vae-input-not-finite", evidence))
        else:
            history.record_success(plan)
            # Only now is it certain that these failures were the plans' and not the input's.
            for earlier, verdict in failed:
                history.record_failure(earlier, verdict)
        line = say(
            "vae.decode" if call.direction == "decode" else "vae.encode", how=self._words(plan, account)
        )
        self.usage.lines[line], self.usage.plans[call.direction] = None, plan
        self.log_once(line, line)

    def _words(self, plan: Plan, account: _Account) -> str:
        way = ladder.describe(plan)
        if self.step != "auto":
            return say("vae.pinned", step=plan.step, way=way)
        if plan.step == "native":
            return say("vae.usual-tried" if account.tried else "vae.usual-untried", way=way)
        why = ""
        if account.reasons:
            first = account.reasons[0][1]
            evidence = rewritten(first.evidence, lambda text: text.splitlines()[0][:240])
            why = say("vae.why", title=CATALOGUE[first.fault].title, evidence=evidence)
        return join(" ", [say("vae.took-step", step=plan.step, way=way), why])


def _run(call: VAECall, plan: Plan) -> tuple[Any, bool]:
    with library.switched(plan.mode.device, plan.mode.library):
        outcome = call.run(plan)
        synchronise(call.device)
    return outcome


def _is_the_calls_own(error: BaseException, history: History, plan: Plan) -> bool:
    """Such as a latent that was made for another VAE."""
    if _LIBRARY_WORDS.search(errors.headline(error)):
        return False
    # A call that goes through on shapes alone is sound, so what failed is the device's kernel.
    shape = history.call.shape(plan.tile)
    return not isinstance(error, RuntimeError) or history.operations(plan.mode, [shape]) is None
