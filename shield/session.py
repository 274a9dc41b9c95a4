"""The shield's state: its switch, and the guards of the present run, which are made on first use."""

import atexit
import contextlib
import logging
import threading
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

from ..faults import Verdict, errors
from ..runtime.host import Host
from ..runtime.run import Run
from ..runtime.status import Status

if TYPE_CHECKING:
    from ..runtime.guard import Guard

G = TypeVar("G", bound="Guard")
T = TypeVar("T")

_log = logging.getLogger("accelguard")


class Session:
    """Left as it is made, all is one run until `finish`. A program such as ComfyUI sets the two functions."""

    def __init__(self) -> None:
        self.on = False
        self.originals: dict[str, Callable[..., Any]] = {}  # the libraries' functions, by `libraries`' names
        self.offered_sparse = self.withholds_sparse = False  # in this run
        self.compiled: dict[str, Any] = {}  # weak sets of the modules given to torch.compile, by signature
        self.host: Callable[[], Host] = lambda: Host(run=self._own_run)
        # What else is at work: a failure with it says nothing of a run without.
        self.context: Callable[[], str] = lambda: ""
        self._lock = threading.RLock()
        self._guards: dict[type, Any] = {}
        self._running = contextlib.ExitStack()
        self._run: Run | None = None
        self._trials: list[Any] = []

    def guard(self, kind: type[G]) -> G:
        if guard := self._guards.get(kind):
            return guard
        with self._lock:
            if kind not in self._guards:
                guard = kind(host=self.host())
                self._running.enter_context(guard.running())
                self._guards[kind] = guard
            return self._guards[kind]

    def finish(self, error: BaseException | None = None) -> list[Status]:
        """`error` is what has ended the run, if anything."""
        with self._lock:
            guards, run = list(self._guards.values()), self._run
            self._guards, self._run, self.offered_sparse = {}, None, False
            if error:
                self._running.__exit__(type(error), error, error.__traceback__)
            else:
                with self._running:
                    if run:
                        run.read()
            return [guard.status() for guard in guards]

    def try_kernels(self, device: Any, modules: Collection[str]) -> None:
        """Hold the trials of these libraries while the card is idle, since no call will wait for them."""
        if self.on and modules:
            from ..attention.selection import Selector
            from ..runtime.guard import Guard

            self._trials = Selector("auto", None, Guard()).start_trials(device, False, modules)

    def make_way(self) -> None:
        """A job needs the card."""
        while self._trials:
            self._trials.pop().drop()

    def let_through(self, kind: type[G], error: Exception, original: Callable[[], T]) -> T:
        """After an error in the shield. If the original call raises too, the error was the call's own."""
        from ..runtime.guard import ends_the_job

        if ends_the_job(error) or errors.is_out_of_memory(error):
            raise error
        result = original()
        try:
            self.guard(kind).note("The shield", Verdict("shield-failed", errors.describe(error)[-1500:]))
        except Exception:
            _log.debug("AccelGuard: the shield failed.", exc_info=error)
        return result

    def _own_run(self) -> Run:
        self._run = self._run or Run(defers=True)
        return self._run


session = Session()


@atexit.register
def _finish_a_script() -> None:
    """One that never calls `finish` still has its last results checked."""
    try:
        session.finish()
    except Exception as error:
        _log.error("%s", error)
