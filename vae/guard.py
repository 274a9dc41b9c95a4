"""Run an encode or decode on the first step of the ladder that works, and say which."""

import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..faults import CATALOGUE, errors
from ..isolation.lifecycle import Host, Lifecycle
from ..isolation.timing import synchronise
from ..isolation.verdicts import Verdict
from . import STEPS, ladder, library
from .history import History, is_fatal
from .job import Job, Mode, Plan, is_finite

_LIBRARY_WORDS = re.compile(
    r"cudnn|miopen|cublas|hipblas|rocblas|onednn|mkldnn|(cuda|hip) error|not implemented for"
    r"|unable to find an engine|could not (create|execute) a primitive",
    re.IGNORECASE,
)


@dataclass
class _Account:
    """How one call went."""

    reasons: list[tuple[str, Verdict]] = field(default_factory=list)  # why each plan was passed over
    plan: Plan | None = None
    rehearsed: bool = False


class VAEGuard:
    def __init__(self, step: str = "auto", on_failure: str = "fallback", host: Host | None = None) -> None:
        if step not in STEPS:
            raise ValueError(f"step must be one of {', '.join(STEPS)}, not {step!r}.")
        self.step = step
        self.life = Lifecycle("VAE", on_failure, host)
        self._latest: dict[str, _Account] = {}

    def run(self, job: Job) -> Any:
        self.life.begin()
        history, account = History(self.life, job), _Account()
        failed: list[tuple[Plan, Verdict]] = []
        raised: list[Exception] = []
        shortage: Exception | None = None
        for plan in self._plans(job, history, account):
            if shortage and not plan.tile:
                continue
            try:
                result, finite = self._attempt(job, history, plan)
            except Exception as error:
                if errors.is_out_of_memory(error) and not errors.is_cancel(error):
                    # A safer step needs more memory than the usual one, so it is owed the tiles.
                    if plan.step == "native" or plan.tile:
                        raise
                    shortage = _released(error)
                    continue
                verdict = self._diagnose(error, history, plan)
                raised.append(_released(error))
            else:
                if finite or not is_finite(job.source):
                    self._succeed(job, history, account, plan, failed if finite else None)
                    return result
                del result
                verdict = Verdict("vae-not-finite", "The input was finite and the result was not.")
            failed.append((plan, verdict))
            self._pass_over(account, history.label(plan), verdict)
        if shortage:
            raise shortage
        # What fails in the same words everywhere, and names no library, is no fault of this machine.
        alike = len(raised) == len(account.reasons) > 1 and len(set(map(str, raised))) == 1
        if alike and not _LIBRARY_WORDS.search(str(raised[0])):
            raise raised[0]
        tried = "\n".join(f"{label}: {verdict.evidence}" for label, verdict in account.reasons)
        raise self.life.stop(history.name, Verdict("vae-no-step-works", f"no step works.\n{tried}"))

    def _plans(self, job: Job, history: History, account: _Account) -> Iterator[Plan]:
        """The plans that nothing known speaks against."""

        def works(mode: Mode) -> bool:
            verdict = history.rehearsal(mode)
            return verdict is None or not verdict.fault

        judged = set()
        fatal: Plan | None = None
        repeats = False
        for plan in ladder.plans(job, self.step, works):
            if (plan.mode, plan.tile) in judged:
                continue
            failure = verdict = history.failure(plan)
            if fatal and not failure:
                # The small rehearsal missed that death, so it cannot clear another plan of it.
                if repeats and plan.mode.device == fatal.mode.device:
                    verdict = history.rehearsal(plan.mode, job.shape(plan.tile))
                if verdict is None and not ladder.is_far_from(plan, fatal, job):
                    continue
            verdict = verdict or history.rehearsal(plan.mode)
            judged.add((plan.mode, plan.tile))
            if verdict is None or not verdict.fault:
                account.rehearsed = verdict is not None
                yield plan
                continue
            self._pass_over(account, history.label(plan), verdict)
            if failure and is_fatal(failure) and self.step == "auto":
                fatal, repeats = plan, history.repeats_in_rehearsal(plan, failure)

    def _attempt(self, job: Job, history: History, plan: Plan) -> tuple[Any, bool]:
        with history.running(plan), library.switched(plan.mode.device, plan.mode.library):
            outcome = job.run(plan)
            synchronise(job.device)
        return outcome

    def _diagnose(self, error: Exception, history: History, plan: Plan) -> Verdict:
        """Raises an error of the call itself, such as a latent that was made for another VAE."""
        verdict = self.life.diagnose(error, history.subject(plan), "vae-failed")
        if _LIBRARY_WORDS.search(errors.headline(error)):
            return verdict
        # A call that goes through on shapes alone is sound, so what failed is the device's kernel.
        shape = history.job.shape(plan.tile)
        if isinstance(error, RuntimeError) and history.operations(plan.mode, [shape]) is not None:
            return verdict
        self.life.publish("off", f"{history.job.direction.capitalize()} failed with an error of its own.")
        raise error

    def _pass_over(self, account: _Account, label: str, verdict: Verdict) -> None:
        account.reasons.append((label, verdict))
        self.life.fall_back(label, verdict)

    def _succeed(
        self,
        job: Job,
        history: History,
        account: _Account,
        plan: Plan,
        failed: list[tuple[Plan, Verdict]] | None,
    ) -> None:
        """`failed` is None where the input was not finite, which proves nothing of any plan."""
        if failed is None:
            evidence = f"The {'latent' if job.direction == 'decode' else 'picture'} was not finite."
            account.reasons.append((history.name, Verdict("vae-input-not-finite", evidence)))
        else:
            history.record_success(plan)
            # Only now is it certain that these failures were the plans' and not the input's.
            for earlier, verdict in failed:
                history.record_failure(earlier, verdict)
        account.plan = plan
        self._latest[job.direction] = account
        self._report()

    def _report(self) -> None:
        self.life.begin()
        lines, figures = [], {}
        for direction, account in sorted(self._latest.items(), reverse=True):
            plan = account.plan
            assert plan is not None
            for label, verdict in account.reasons:
                self.life.note(label, verdict)
            lines.append(f"{direction.capitalize()}: {self._words(plan, account)}")
            figures[direction] = {"step": plan.step, **vars(plan.mode), "tile": plan.tile}
            self.life.log_once(lines[-1], lines[-1])
        degraded = any(account.reasons for account in self._latest.values())
        self.life.publish("degraded" if degraded else "working", "\n".join(lines), figures)

    def _words(self, plan: Plan, account: _Account) -> str:
        way = ladder.describe(plan)
        if self.step != "auto":
            return f'pinned to the step "{plan.step}" ({way}).'
        if plan.step == "native":
            return f"as usual ({way}), {'rehearsed' if account.rehearsed else 'not rehearsed'}."
        why = ""
        if account.reasons:
            first = account.reasons[0][1]
            why = f" Why: {CATALOGUE[first.fault].title}. {first.evidence.splitlines()[0][:240]}"
        return f'took the step "{plan.step}" ({way}).{why}'


def _released(error: Exception) -> Exception:
    """Its frames hold the failed run's tensors, and the next step needs that memory."""
    for link in errors.chain(error):
        traceback.clear_frames(link.__traceback__)
    return error
