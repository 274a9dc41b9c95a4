"""A run: work that can be done again, with the checks of its results that are still on the device.

A settled call does not wait for its check. The checks of a step are read together, and one that fails sends
the run back over all that it did since that place's last good one: the step, or the whole run.
"""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..faults import Verdict
from .extremes import GREATEST, Extremes, Slot, is_spoilt, release
from .path import FastPath

if TYPE_CHECKING:
    from .guard import Guard

T = TypeVar("T")

FOUND_LATE = "shield-found-late"
BUDGET = 0.02  # of a step, for comparing short calls
# Where no step is marked, none is known to be the last, so at least this share is compared.
SHARE_WITHOUT_STEPS = 1 / 16

_NOT_FINITE = "a result held NaN or infinity"
_ATTEMPTS = 3
_GOLDEN = (5**0.5 - 1) / 2  # A fixed stride could meet the same few layers in every step.
_UNREAD, _UNREAD_IN_A_STEP = 512, 8192


# Guards that a Python program has made each by itself have a run each, and meet only in a step.
stepping: "ContextVar[Run | None]" = ContextVar("stepping", default=None)


class StartOver(BaseException):
    """Not an Exception, since callers of Sage swallow those."""


@dataclass(eq=False)
class Place:
    """Where in a step a fast path gives a result: a layer's call, or a graph."""

    guard: "Guard"
    path: FastPath = field(init=False)
    unverified: int = field(default=0, init=False)  # results that were kept since its last comparison
    cost: float = field(default=math.inf, init=False)  # seconds for one comparison
    shared: bool = field(default=False, init=False)  # by several layers, which cannot be told apart

    def found_late(self) -> None:
        """Called when a result of this place ends a run that cannot be done again."""


_Check = tuple[Place, Sequence[Slot], float, Sequence[Slot]]  # the arguments of `Run.watch`


class _Doubt(NamedTuple):
    place: Place
    evidence: str
    whole: bool  # else only the present step is spoiled


class Run:
    def __init__(self, defers: bool = False) -> None:
        """With `defers`, checks wait even outside `step` and `attempts`, and a late failure is an error."""
        self.defers = defers
        self.can_repeat = False
        self.careful: set[str] = set()  # the guards that are to check each result before they hand it on
        self.has_steps = self.in_step = False
        self.passes = 0  # through the model
        self.stage = 0  # It changes with `passes`, and with what `waits_for` says.
        self.calls = 0  # that a guard has served
        self.number, self.last, self.total = 0, 0, 0  # the sampler's step, its last, and the schedule's
        self.not_finite: list[str] = []  # where a guard was handed NaN
        self.replayed = False  # Some of its steps were taken from a record, and not made again.
        self.inherits = False  # Those were checked only as far as their own run had got.
        self.corrected = False  # A guard has met a wrong result.
        self.guards: dict[Guard, Callable[[bool], object]] = {}  # each with its first checkpoint
        self.extremes = Extremes()
        self.checks: list[_Check] = []  # Attention adds to it directly, to save the time of `watch`.
        self._thread, self._taking = threading.get_ident(), threading.Lock()
        self._scopes = 0
        self._doubt: _Doubt | None = None
        self._share = self._turn = self._costs = self._began = 0.0

    def join(self, guard: "Guard") -> None:
        self.guards.setdefault(guard, guard.checkpoint())

    def reporter(self) -> "Guard":
        """The guard that speaks for the run: one that is at work, and first one that is set to stop."""
        return max(self.guards, key=lambda guard: (guard.in_run, guard.on_failure == "stop"))

    # The schedule.

    def at_step(self, number: int, total: int, last: int | None = None) -> None:
        """From 1. `last` is this run's last step, if another sampler takes the rest of `total`."""
        self.number, self.last, self.total = number, last or total, total

    def waits_for(self, guard: "Guard") -> bool:
        """Whether the guard has to check a result before it hands it on."""
        return not (self.defers or self._scopes) or guard.name in self.careful

    @property
    def can_go_back(self) -> bool:
        return (self.in_step or self.can_repeat) and threading.get_ident() == self._thread

    def is_due(self, place: Place, every: float = math.inf) -> bool:
        """Whether to compare a short call. The last step is, so that no lasting fault stays unseen."""
        self._costs += place.cost
        self._turn = (self._turn + _GOLDEN) % 1.0
        return (
            self._turn < self._share
            or (place.shared and self._turn < SHARE_WITHOUT_STEPS)
            or place.unverified + 1 >= every
            or 0 < self.last <= self.number
        )

    def compared(self, place: Place) -> None:
        """The place has just passed a comparison that the run waited for."""
        place.unverified = 0
        if self._began:
            self._costs += place.cost
            self._spend_budget()
        else:  # The clock starts after the first, which holds the loading and compiling of a kernel.
            self._began = time.perf_counter()

    # Checks.

    def watch(
        self, place: Place, results: Sequence[Slot], limit: float = math.inf, inputs: Sequence[Slot] = ()
    ) -> None:
        """The results have to be finite, if the inputs were. With a `limit`, the result is one error."""
        self.checks.append((place, results, limit, inputs))
        self.read_if_full()

    def read_if_full(self) -> None:
        if len(self.checks) >= (_UNREAD_IN_A_STEP if self.has_steps else _UNREAD):
            self.read()

    def discard(self, place: Place, evidence: str, whole: bool = True) -> None:
        """Results that were handed on are wrong: those of this step, or with `whole` earlier ones too.

        It raises, except in another thread than the run's, where the run learns of it at its next read.
        """
        if not self._doubt or whole > self._doubt.whole:
            self._doubt = _Doubt(place, evidence, whole)
        self._interrupt()

    def read(self, *results: Any) -> bool:
        """The one wait for the device. It also tells whether these tensors are finite."""
        self._interrupt()
        checks = self._take_checks()
        if not checks:
            # Every device can sum, and with no fast path at work this may be any device.
            is_finite = math.isfinite(sum(result.detach().sum() for result in results))
            if results:
                self._restart_clock()
            return is_finite
        try:
            own = [self.extremes.note(result, contextlib.nullcontext) for result in results]
            values = self.extremes.read()
        except Exception as error:
            _blame([check[0] for check in checks], error)
            raise
        self._restart_clock()
        try:
            all_finite = math.isfinite(sum(values))
            self._judge(checks, values, all_finite)
            return all_finite or not is_spoilt(values, own, ())
        finally:
            release([*own, *_slots_of(checks)])

    def _judge(self, checks: list[_Check], values: list[float], all_finite: bool) -> None:
        # Later failures may only follow from the first.
        for place, results, limit, inputs in checks:
            if not all_finite and is_spoilt(values, results, inputs):
                return self.discard(place, _NOT_FINITE, whole=False)
            if limit < math.inf and (error := values[results[0].start + GREATEST]) > limit:
                evidence = f"a result had an error of {error:.3g}; the tolerance is {limit:g}"
                return self.discard(place, evidence, whole=place.unverified > 0)
        for place, results, limit, _ in checks:
            place.unverified = 0 if limit < math.inf else place.unverified + 1
            if limit < math.inf:
                place.guard.accept(values[results[0].start + GREATEST])

    def _take_checks(self) -> list[_Check]:
        with self._taking:  # Another thread may be adding some, or reading too.
            checks = self.checks.copy()
            del self.checks[: len(checks)]
        return checks

    def _drop_checks(self) -> list[Place]:
        """Those of work that is thrown away. It gives their places."""
        checks = self._take_checks()
        release(_slots_of(checks))
        return [check[0] for check in checks]

    # Going back.

    def step(self, work: Callable[[], T], repeatable: bool = True) -> T:
        """One pass through the model. `work` ends with `read`, and is done again if that fails."""
        if self.in_step:
            return work()
        result = self._right_pass(work, repeatable)
        self._step_ended()
        return result

    def _right_pass(self, work: Callable[[], T], repeatable: bool) -> T:
        rewind, careful, calls = self._checkpoint(), set(self.careful), self.calls
        try:
            with self._scope():
                return self._one_pass(work)
        except StartOver:
            assert self._doubt
            if self._doubt.whole or not repeatable:
                self._interrupt(whole=True)
        self._drop_checks()
        doubt, self._doubt = self._doubt, None
        assert doubt
        rewind(False)
        made, calls = self.calls - calls, self.calls
        self.careful.update(guard.name for guard in self.guards)
        try:
            with self._scope():
                result = self._one_pass(work)
        except StartOver:
            self._interrupt(whole=True)
            raise
        finally:
            self.careful = careful
        if self.calls - calls < made:
            self.discard(doubt.place, f"{doubt.evidence}, and a cache in the model has kept it")
        return result

    def mark_step(self, done: int, total: int) -> None:
        """A step of another program's loop has ended. That cannot be done again by itself."""
        if self.in_step or threading.get_ident() != self._thread:
            return
        self.read()
        self.has_steps = True
        self._next_pass()
        self.at_step(done + 1, total)
        self._step_ended()

    def attempts(self, repeatable: bool = True) -> Iterator[contextlib.AbstractContextManager[None]]:
        """`for attempt in run.attempts(): with attempt: ...` goes round until the work is right."""
        rewind, reseed, left = self._checkpoint(), random_state(), _ATTEMPTS if repeatable else 1

        @contextlib.contextmanager
        def attempt() -> Iterator[None]:
            outer, self.can_repeat = self.can_repeat, left > 1
            try:
                with self._scope():
                    yield
                    self.read()
            except StartOver:
                pass
            except Exception as error:
                if not self._doubt:  # else it may follow from the wrong result
                    _blame(self._drop_checks(), error)
                    raise
            finally:
                self.can_repeat = outer
                self._drop_checks()

        while True:
            yield attempt()
            doubt, self._doubt = self._doubt, None
            if not doubt:
                return
            if not (left := left - 1):
                raise self._stop(doubt)
            rewind(True)
            reseed()
            self.number = self.last = self.total = 0
            self._next_pass()
            self.replayed = self.inherits = False
            self.careful.add(doubt.place.guard.name)
            doubt.place.guard.note(doubt.place.path.subject.label, Verdict(FOUND_LATE, doubt.evidence))

    def repeat(self, work: Callable[[], T]) -> T:
        for attempt in self.attempts():
            result: Any = None  # The wrong one is let go first.
            with attempt:
                result = work()
        return result

    def _one_pass(self, work: Callable[[], T]) -> T:
        self.has_steps = self.in_step = True
        self._next_pass()
        token = stepping.set(self)
        try:
            return work()
        except Exception as error:
            places = self._drop_checks()
            self._interrupt()  # It may follow from a wrong result.
            _blame(places, error)
            raise
        finally:
            self.in_step = False
            stepping.reset(token)

    def _next_pass(self) -> None:
        self.passes += 1
        self.stage += 1

    def _step_ended(self) -> None:
        for guard in list(self.guards):
            guard.step_ended()

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        outer, self._thread = self._thread, threading.get_ident()
        self._scopes += 1
        try:
            yield
        finally:
            self._scopes -= 1
            self.stage += 1
            self._thread = outer

    def _interrupt(self, whole: bool = False) -> None:
        """The doubt stands until it is answered, since a bare `except` may swallow this."""
        if not self._doubt:
            return
        self._doubt = doubt = self._doubt._replace(whole=whole or self._doubt.whole)
        self.careful.update([doubt.place.guard.name] * (not self._scopes))
        self.stage += 1
        if threading.get_ident() == self._thread:
            raise StartOver if self._scopes else self._stop(doubt)

    def _stop(self, doubt: _Doubt) -> Exception:
        doubt.place.found_late()
        return doubt.place.guard.stop_late(
            doubt.place.path.subject.label, Verdict(FOUND_LATE, doubt.evidence)
        )

    def _checkpoint(self) -> Callable[[bool], None]:
        points = {guard: guard.checkpoint() for guard in self.guards}

        def rewind(whole: bool) -> None:
            for guard, first in self.guards.items():
                points.get(guard, first)(whole)

        return rewind

    def _restart_clock(self) -> None:
        self._spend_budget()
        self._costs, self._began = 0.0, time.perf_counter()

    def _spend_budget(self) -> None:
        if self._costs and self._began:
            self._share = BUDGET * (time.perf_counter() - self._began) / self._costs


def _slots_of(checks: list[_Check]) -> list[Slot]:
    return [slot for _, results, _, inputs in checks for slot in (*results, *inputs)]


def _blame(places: list[Place], error: Exception) -> None:
    """A GPU reports an illegal access late, so it may surface anywhere. Raises if that is what this is."""
    for place in places[-1:]:
        place.guard.stop_if_lost(place.path, error)


def random_state() -> Callable[[], None]:
    """A node with no seed of its own gives the same result the second time."""
    torch = sys.modules["torch"]
    host, cards = torch.get_rng_state(), torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []

    def restore() -> None:
        torch.set_rng_state(host)
        torch.cuda.set_rng_state_all(cards)

    return restore
