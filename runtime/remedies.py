"""Do work that has failed again in another way, until it passes or no way is left."""

import contextlib
import traceback
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from ..faults import errors
from ..store.verdicts import CONTEXT_LOST
from . import causes
from .guard import ends_the_job

T = TypeVar("T")

NOT_FINITE = "the model gave NaN or infinity"


class Remedy(NamedTuple):
    label: str  # what it sets aside
    fault: str  # that is told if it helps
    applied: Callable[[], contextlib.AbstractContextManager[object]]


class _Try(NamedTuple):
    remedy: Remedy
    trouble: str
    undo: contextlib.ExitStack


class Remedies(contextlib.ExitStack):
    """Each is tried once. One that has helped stays in force until this is closed."""

    def __init__(
        self, offer: Callable[[Exception | None], Iterable[Remedy]], helped: Callable[[Remedy, str], object]
    ) -> None:
        """`offer` is given the error, or None for a result that is not finite."""
        super().__init__()
        self._offer, self._helped, self._tried = offer, helped, set[str]()

    def right(self, work: Callable[[], tuple[T, bool]]) -> tuple[T, bool]:
        """`work` also says if its result is spoilt. Where nothing helps, its first outcome stands."""
        first = outcome = _outcome(work)
        tries: list[_Try] = []
        try:
            while trouble := _trouble(outcome):
                error = outcome if isinstance(outcome, Exception) else None
                if tries and tries[-1].trouble == trouble:  # else it has got further, and may be needed too
                    tries.pop().undo.close()
                remedy = next((one for one in self._offer(error) if one.label not in self._tried), None)
                if not remedy:
                    return _as_it_came(first)
                for link in errors.chain(error) if error else ():  # Their frames hold tensors.
                    traceback.clear_frames(link.__traceback__)
                self._tried.add(remedy.label)
                tries.append(_Try(remedy, trouble, contextlib.ExitStack()))
                tries[-1].undo.enter_context(remedy.applied())
                outcome = _outcome(work)
            for one in tries:
                self.push(one.undo.pop_all())
                self._helped(one.remedy, one.trouble)
            return _as_it_came(outcome)
        finally:
            for one in reversed(tries):
                one.undo.close()


def _outcome(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Exception as error:
        if ends_the_job(error) or causes.of_error(error, "").fault in CONTEXT_LOST:
            raise
        return error


def _trouble(outcome: Any) -> str:
    return errors.headline(outcome) if isinstance(outcome, Exception) else NOT_FINITE * outcome[1]


def _as_it_came(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
