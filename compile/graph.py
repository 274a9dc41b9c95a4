"""One compiled graph beside the uncompiled one.

Verifying and falling back happen here and not around a block. A graph has no effects but on its tensors and
on the random generator, so it can be run twice; a block also runs patches and step caches, which keep state.
"""

import operator
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from ..faults import errors, say
from ..runtime import compare, memory
from ..runtime.extremes import BOTH, GREATEST, Slot
from ..runtime.guard import Guard
from ..runtime.path import Failure
from ..runtime.run import stepping
from . import internals, verification
from .footprint import Footprint
from .masks import masks_of
from .path import BlockPath, GraphPlace, NotFinite, active
from .verification import WRONG, Compiled, Evidence, Snapshot, UnverifiableError

# Gives the code for these arguments, or None if there is none yet.
Source = Callable[[Sequence[Any], BlockPath], Compiled | None]
_Args = tuple[Any, ...]


class Graph:
    """It is made before Inductor rewrites `graph` in place. Until it has a `source`, it runs uncompiled."""

    def __init__(self, graph: torch.fx.GraphModule, same_random: bool) -> None:
        self.source: Source | None = None
        self._eager, self._dtypes = internals.eager_copy(graph)
        self._footprint, self._same_random = Footprint(graph), same_random
        self._masks = masks_of(graph)
        inputs = list(enumerate(internals.inputs_of(graph)))
        places = [n for n, x in inputs if isinstance(x, torch.SymInt)]
        self._sizes_in: Callable[[_Args], Hashable] = operator.itemgetter(*places) if places else len
        self._changed = {n for n, x in inputs if internals.was_changed(x)}  # the arguments that it writes to
        self._evidence: dict[Hashable, Evidence] = {}  # by sizes

    def __call__(self, *args: Any) -> Any:
        path = active.get()
        if self.source is None or path is None or path.failure:
            return self._eager(*args)
        # Each new size is verified too: torch's caches have served a graph that was wrong for it.
        sizes = self._sizes_in(args)
        size = self._evidence.get(sizes) or self._new_size(sizes)
        place = path.places.get(size) or path.places.setdefault(size, GraphPlace(path, self, size))
        if not place.settled and (result := self._settle(place, args)) is not None:
            return result
        guard, run = path.guard, path.guard.run
        if size.watched is None or run.waits_for(guard) or (path.verdict.facts and not run.can_repeat):
            return self._checked(place, args)
        # A doubt would end a run that cannot be repeated, so there NaN that came in must raise none.
        inputs = () if run.can_repeat else _note_inputs(args, guard)
        try:
            result = size.compiled(*args)
        except Exception as error:
            failure = guard.failure_of(path, error)
        else:
            place.runs += 1
            run.watch(place, place.note(result, args), inputs=inputs)
            return result
        return self._fall_back(place, args, failure, None)

    def _new_size(self, sizes: Hashable) -> Evidence:
        shares = [other.share for other in self._evidence.values() if other.enough]
        return self._evidence.setdefault(sizes, Evidence(max(shares, default=None)))

    def _settle(self, place: GraphPlace, args: _Args) -> Any:
        """Get the code and verify it. The call's result, or None if the code is still to be run."""
        path, size = place.path, place.size
        if size.slower and not path.toolchain.waits:
            path.fail(size.slower, remember=False)
        if path.failure or not (size.compiled or self._fetch(place, args)):
            return self._eager(*args)
        if place.asked or not path.from_step:
            path.from_step, place.asked = path.step, None
        # A graph may serve only some of the blocks, such as a first one whose input is laid out otherwise.
        place.first_call = place.first_call or path.calls
        size.enough |= path.calls - place.first_call >= path.blocks and not size.looks_slower
        if size.enough:
            place.settle()
            return None
        path.guard.host.check_cancel()
        return self._verify(place, args)

    def _fetch(self, place: GraphPlace, args: _Args) -> bool:
        """Asked once a step, so that all blocks of a step run the same code."""
        path, size = place.path, place.size
        if self.source and place.asked != path.step:
            started = time.perf_counter()
            try:
                size.compiled = self.source(args, path)
            except Exception as error:
                failure = path.guard.failure_of(path, error)
                path.ran_short() if failure.out_of_memory else path.fail(failure.verdict)
            path.compile_seconds += time.perf_counter() - started
            place.asked = place.asked if size.compiled else path.step
        return bool(size.compiled)

    def _verify(self, place: GraphPlace, args: _Args) -> Any:
        """The call's result, or None if the code is still to be run."""
        path, size, inputs = place.path, place.size, verification.activations(args)
        before = Snapshot.take(args, inputs) if self._has_room(path, args, inputs) else None
        if not before:
            return place.settle(say("compile.no-room-to-verify"))

        def work() -> verification.Comparison:
            return verification.compared(size.compiled, self._eager, before, self._dtypes, self._same_random)

        with path.toolchain.repaired(), path.guard.host.unrecorded():
            made = path.guard.run_path(path, work, size)
        if isinstance(made, Failure):
            if not (made.out_of_memory or isinstance(made.error, UnverifiableError)):
                return self._fall_back(place, args, made, before)
            before.restore()
            return place.settle(
                say("compile.no-room-to-verify") if made.out_of_memory else made.error.args[0]
            )
        self._changed.update(made.changed)
        place.timings.append(made.timing)
        path.error = max(made.error, path.error or 0.0)
        path.verify_seconds += made.seconds - made.timing[0] * made.is_real
        if made.result is not None:
            place.excuse(self._not_finite(place, made.result, args))
        if place.excused:  # NaN on both sides proves nothing, so the next run compares again.
            place.settle()
        elif not place.settled:
            size.add(made, path.blocks, judge_speed=not path.toolchain.waits)
        if not made.is_real:
            return before.restore()
        place.runs += 1
        return made.result

    def _has_room(self, path: BlockPath, args: _Args, copied: Sequence[int] = ()) -> bool:
        """To run uncompiled, and to compare. A copy of the activations in and out then waits in RAM."""
        held = sum(args[n].numel() * args[n].element_size() for n in copied)
        # A job that does not wait for the compiler has to fit uncompiled in any case.
        needed = self._footprint.peak(args) + held + compare.SLICE_BYTES if path.toolchain.waits else 0
        return memory.fits(verification.device_of(args), needed, 2 * held)

    def _checked(self, place: GraphPlace, args: _Args, again: bool = False) -> Any:
        """A launch whose result is checked before it is handed on."""
        path, size, guard = place.path, place.size, place.guard
        first = size.watched is None
        # The card may be full, so copies stay on it only where each call needs them.
        before = Snapshot.take(args, self._changed, in_ram=first or guard.name in guard.run.careful)
        with path.toolchain.repaired(first), guard.host.unrecorded():
            result = guard.run_path(path, lambda: size.compiled(*args), size if first else None)
        if isinstance(result, Failure):
            return self._fall_back(place, args, result, before)
        if (spoilt := self._not_finite(place, result, args)) and before and not again:
            (stepping.get() or guard.run).read()  # An earlier result may be the cause.
            del result
            before.restore()
            del before
            result = self._verify(place, args)
            return self._checked(place, args, again=True) if result is None else result
        place.excuse(spoilt)
        place.runs += 1
        return result

    def _not_finite(self, place: GraphPlace, result: Any, args: _Args) -> NotFinite:
        """Waits for the device. The first call at a size decides what is watched."""
        if place.size.watched is None:
            values = (*result, *args)
            written = {*range(len(result)), *(len(result) + n for n in self._changed)}
            numbers = (n for n in verification.activations(values) if verification.holds_numbers(values[n]))
            distinct = {id(values[n]): n for n in numbers if n in written}.values()
            place.size.watched = {n: (GREATEST,) if n in self._masks else BOTH for n in distinct}
        return place.not_finite(result, args)

    def _fall_back(self, place: GraphPlace, args: _Args, failure: Failure, before: Snapshot | None) -> Any:
        path, run = place.path, place.guard.run
        if failure.out_of_memory and not self._has_room(path, args):
            raise failure.error
        if before:
            before.restore()
        elif self._changed and failure.out_of_memory:
            run.discard(place, errors.headline(failure.error), whole=False)
        elif self._changed:
            path.discard(place, failure.verdict, whole=False)
        # An error that this raises too is the model's own, and goes on as itself.
        result = self._eager(*args)
        if failure.out_of_memory:
            path.ran_short()
            return result
        self.source = None
        path.fail(failure.verdict)
        # Earlier results were not all compared. Where some were, that is no reason to end a job. A settled
        # place is compared only after NaN, for which the block's other graphs were watched.
        others = [one for one in path.places.values() if one is not place and one.settled and one.runs]
        doubted = any(one.not_verified or run.can_repeat for one in others if one.graph is self)
        doubted |= bool(others) and run.can_repeat and not place.settled
        if doubted and failure.verdict.fault == WRONG:
            path.discard(place, failure.verdict, whole=True)
        return result


def _note_inputs(args: _Args, guard: Guard) -> list[Slot]:
    inputs, device = (args[n] for n in verification.activations(args)), verification.device_of(args)
    numbers = (x for x in inputs if verification.holds_numbers(x) and x.device == device)
    return [guard.run.extremes.note(x, guard.host.unrecorded, BOTH) for x in numbers]
