"""The life of every fast path: rule out, trial in a child, verify, run, fall back, remember, report."""

import contextlib
import functools
import logging
import time
import traceback
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from ..faults import CATALOGUE, Finding, errors, finding, join, say
from ..store import journal, verdicts
from ..store.verdicts import Subject, Verdict
from . import background, causes, child, trials
from .host import CHILD_BYTES, Host
from .job import Entry, Usage
from .path import Failure, FastPath, TrialPlan, WrongResultError
from .run import StartOver
from .status import Ending, Status

T = TypeVar("T")

log = logging.getLogger("accelguard")
details = log.getChild("details")  # what a host's own line for each job would repeat

ON_FAILURE = ("fallback", "stop")


class GuardError(RuntimeError):
    """The job cannot go on, or the user asked for it to stop rather than fall back."""

    def __init__(self, found: Finding) -> None:
        super().__init__(
            f"AccelGuard stopped the job. {found.title} [{found.id}].\n{found.evidence}\nFix: {found.fix}"
        )
        self.finding = found


def ends_the_job(error: BaseException) -> bool:
    """A cancel or a stop, which no guard may absorb."""
    return errors.is_cancel(error) or isinstance(error, GuardError)


class Guard:
    """A subclass names itself, makes its paths, and passes them to `admit`, `run_path` and `give_up`.

    It keeps nothing that it reports: that is the job's, so a guard may be cached and used by any job.
    """

    name = "guard"
    new_usage: Callable[[], Any] = Usage
    holds_trials = True  # else only what is remembered of them is used
    needs_trials = True  # else a path is admitted when its trial cannot be held, as on a full card

    def __init__(self, on_failure: str = "fallback", host: Host | None = None) -> None:
        if on_failure not in ON_FAILURE:
            raise ValueError(f"on_failure must be one of {', '.join(ON_FAILURE)}, not {on_failure!r}.")
        self.on_failure, self.host = on_failure, host or Host()
        self.in_run = False
        self._logged: set[object] = set()
        self.join_job()

    @property
    def usage(self) -> Any:
        return self.entry.usage

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.entry.findings

    @property
    def is_held_off(self) -> bool:
        return self.name in self._job.without

    def status(self) -> Status:
        """What has happened in this job, over all its runs."""
        return self.entry.status()

    # A run: a sampler's pass, or a call of a VAE.

    def join_job(self) -> None:
        self._job, self._key = self.host.job(), (self.host.node, self.name)
        self.entry = self._job.entries.setdefault(self._key, Entry(self.name, type(self).new_usage()))
        self._end("")
        self.reset()
        self.run = self.host.run()
        self.run.join(self)

    def reset(self) -> None:
        """Drop what was decided in the last run, and whatever holds its model."""

    def checkpoint(self) -> Callable[[bool], object]:
        """A function that takes back what is counted from now on. It is told if the whole run starts over."""
        return lambda whole: None

    def step_ended(self) -> None:
        """A step of the run has passed its checks."""

    def accept(self, error: float) -> None:
        """A result has passed its comparison with this error."""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """One run, however it ends. Inside another it is part of that one."""
        if self.in_run:
            yield
            return
        self.join_job()
        self.in_run = True
        try:
            yield
        except StartOver:
            raise
        except BaseException as error:
            self._cut_short(error)
            raise
        finally:
            self.in_run = False
            self.reset()
            self.report()

    # A path's life.

    def recall(self, subject: Subject) -> Verdict | None:
        """What is already known of the subject, an earlier crash included."""
        verdict = journal.recall(subject) or verdicts.recall(subject)
        return None if verdict and verdict.fault and verdict.fault not in CATALOGUE else verdict

    def admit(
        self, path: FastPath, trial: TrialPlan | None = None, obstacle: Verdict | None = None
    ) -> Verdict:
        """Rule the path out by `obstacle` or from memory, or hold its trial, whose result becomes `facts`.

        Nothing is reported yet, as a repair or another path may take its place. While `path.task` is set,
        a trial that is not awaited goes on, and the path is to be admitted again later.
        """
        verdict = obstacle or self._read_task(path) or self.recall(path.subject)
        if verdict is None and trial and self.holds_trials:
            verdict = self._hold(path, trial)
        path.verdict = verdict or Verdict()
        path.state = "given up" if path.verdict.fault else "pending"
        return path.verdict

    def start_trial(self, path: FastPath, trial: TrialPlan) -> background.Task:
        """Its verdict is remembered when it ends, whether or not a job is running."""
        task = background.Task(path.subject.key, trial, functools.partial(self._judge, path))
        path.task = background.start(task)
        return path.task

    @contextlib.contextmanager
    def holding_up(self, figure: str) -> Iterator[None]:
        """Count time in which the job stands still."""
        started = time.perf_counter()
        try:
            yield
        finally:
            self.entry.held[figure] += time.perf_counter() - started  # type: ignore[assignment]

    def run_path(
        self, path: FastPath, work: Callable[[], T], size: Hashable = None, facts: Any = None
    ) -> "T | Failure":
        """The result of `work`, which runs the path and raises `WrongResultError` if a comparison fails.

        The first run at each `size` is in the crash journal, so that the next start knows what killed it.
        """
        try:
            with contextlib.nullcontext() if size is None else journal.first_run(path.subject, size, facts):
                result = work()
        except Exception as error:
            return self.failure_of(path, error)
        path.state = "in use"
        return result

    def failure_of(self, path: FastPath, error: BaseException, fault: str = "") -> Failure:
        """Name the error's cause. Raises what no guard may absorb: a cancel, a stop, a lost GPU context."""
        if ends_the_job(error):
            raise error
        wrong = isinstance(error, WrongResultError)
        verdict = error.args[0] if wrong else self._cause(error, fault or path.fault)
        self.stop_if_lost(path, error, verdict)
        for link in errors.chain(error):  # Their frames hold tensors, and the plain path needs that memory.
            traceback.clear_frames(link.__traceback__)
        return Failure(verdict, error, errors.is_out_of_memory(error))

    def stop_if_lost(self, path: FastPath, error: BaseException, verdict: Verdict | None = None) -> None:
        """No guard can go on once the GPU's context is lost."""
        if ends_the_job(error):
            return
        verdict = verdict or self._cause(error, path.fault)
        if verdict.fault in verdicts.CONTEXT_LOST:
            verdicts.remember(path.subject, verdict)
            advice = "Restart ComfyUI: the GPU cannot be used again until then. It is left out next time."
            lost = replace(verdict, evidence=f"{verdict.evidence}\n{advice}")
            raise self.stop(path.subject.label, lost) from error

    def give_up(self, path: FastPath, verdict: Verdict, remember: bool = False) -> None:
        path.state, path.verdict = "given up", verdict
        if remember:
            verdicts.remember(path.subject, verdict)
        self.fall_back(path.subject.label, verdict)

    # Reporting.

    def note(self, label: str, verdict: Verdict) -> Finding:
        """Record a finding about `label`: once a job, and in the log once."""
        if (key := (label, verdict.fault)) not in self.entry.noted:
            found = self.entry.noted[key] = self._finding(label, verdict)
            level = logging.INFO if found.severity == "info" else logging.WARNING
            self.log_once(key, f"{found.memory} {found.line(found.evidence[:300])}", level)
        return self.entry.noted[key]

    def withdraw(self, fault: str) -> None:
        """Take back a finding that has turned out to have another cause."""
        self.entry.noted = {key: found for key, found in self.entry.noted.items() if found.id != fault}

    def fall_back(self, label: str, verdict: Verdict) -> None:
        """Record why the plain path is taken, or stop the job if the user chose that."""
        if self.on_failure != "stop":
            self.note(label, verdict)
            return
        # The catalogue's words are for a job that went on.
        found = self._finding(label, verdict)
        advice = say("stop.use-fallback")
        fix = advice if found.fix.startswith(say("fix.nothing")) else join("\n", [found.fix, advice])
        raise self._stopped(replace(found, impact=say("stop.as-asked"), fix=fix))

    def stop(self, label: str, verdict: Verdict) -> GuardError:
        """The error that ends the job."""
        return self._stopped(self._finding(label, verdict))

    def stop_late(self, label: str, verdict: Verdict) -> GuardError:
        """The error that ends a job whose wrong result has been used, in work that cannot be done again."""
        impact = say("stop.too-late")
        fix = say("stop.run-again")
        return self._stopped(replace(self._finding(label, verdict), impact=impact, fix=fix))

    def remark(self, sentence: str) -> None:
        self.entry.remarks[sentence] = None
        self.report()

    def progress(self, doing: str = "") -> None:
        """Tell what is being done, or else how the job stands so far."""
        status = self.status()
        self.report(replace(status, state="busy", summary=doing or status.summary))

    def report(self, status: Status | None = None) -> None:
        self._job.statuses[self._key] = status = status or self.status()
        self.host.report(status)

    def log_once(self, key: object, message: str, level: int = logging.INFO) -> None:
        if key not in self._logged:
            self._logged.add(key)
            (log if level > logging.INFO else details).log(
                level, "AccelGuard %s: %s", self.name, " ".join(message.split())
            )

    def _hold(self, path: FastPath, trial: TrialPlan) -> Verdict:
        def waiting() -> None:
            self.host.check_cancel()
            trial.meanwhile()

        if not trial.awaited:
            self.start_trial(path, trial)
            return Verdict()
        self.progress(say("job.trying", what=path.subject.label))
        with self.holding_up("trial_seconds"):
            if trial.room_on is not None and trial.room_on.type != "cpu":
                self.host.make_room(trial.room_on, CHILD_BYTES)
            self.start_trial(path, trial).wait(waiting)
            verdict = self._read_task(path) or Verdict()
        self.progress(say("job.tried", what=path.subject.label))
        return verdict

    def _read_task(self, path: FastPath) -> Verdict | None:
        """Of a trial in the background, once it has ended."""
        task = path.task
        if not (task and task.done.is_set()):
            return None
        path.task = None
        # Work that shares a child can be done in this process too, and the trial is only a precaution.
        return task.verdict if task.was_held or task.plan.shares else self._judge(path, task.outcome)

    def _judge(self, path: FastPath, outcome: child.Outcome) -> Verdict:
        verdict = trials.verdict_of(outcome, path.fault)
        if not (trials.remember(path.subject, outcome, verdict) or self.needs_trials):
            verdicts.remember(path.subject, verdict := Verdict(evidence=verdicts.UNDECIDED))
        return verdict

    def _cause(self, error: BaseException, fault: str) -> Verdict:
        """It may be remembered, and then shown in a job that knows nothing of this one's texts."""
        verdict = causes.of_error(error, fault)
        return replace(verdict, evidence=self.host.without_user_text(verdict.evidence))

    def _finding(self, label: str, verdict: Verdict) -> Finding:
        remembered = verdict.remembered * (verdict.remembered < self._job.began)
        severity: Any = verdict.severity or None
        found = finding(verdict.fault, f"{label}: {verdict.evidence}", severity=severity)
        return replace(found, remembered=remembered)

    def _stopped(self, found: Finding) -> GuardError:
        error = GuardError(replace(found, severity="error"))
        self._cut_short(error)
        self.report()
        return error

    def _cut_short(self, error: BaseException) -> None:
        if errors.is_cancel(error):
            self._end("cancelled", say("job.cancelled"))
        elif isinstance(error, GuardError):
            self._end("stopped", say("job.stopped", title=error.finding.title), error.finding)
        else:
            verdict = causes.of_error(error, "model-failed")
            cause = finding(verdict.fault, verdict.evidence, severity="error")
            self._end("failed", say("job.failed", error=errors.headline(error)[:160]), cause)

    def _end(self, ending: Ending, words: str = "", cause: Finding | None = None) -> None:
        self.entry.ending, self.entry.last_words, self.entry.cause = ending, words, cause
