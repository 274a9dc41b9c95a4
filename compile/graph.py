"""One compiled graph beside its eager twin.

Verifying and falling back happen here and not around a block. A graph has no effects but on its tensors and
on the random generator, so it can be run twice; a block also runs patches and step caches, which keep state.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..isolation.rehearsal import rehearse
from ..isolation.timing import timed
from ..isolation.verdicts import Verdict
from . import compare
from .watch import Watch, current

_SIZES_KEPT = 64


class Graph:
    def __init__(
        self, compiled: Callable[..., Any], eager: Callable[..., Any], dtypes: set[torch.dtype]
    ) -> None:
        self._compiled: Callable[..., Any] | None = compiled
        self._eager, self._dtypes = eager, dtypes
        self._size_places: list[int] = []  # Dynamo passes each variable size as an argument
        self._changed: set[int] = set()  # the arguments that the graph writes to
        self._verified: dict[tuple[int, ...], tuple[float, float]] = {}  # sizes -> compiled and eager seconds

    def __call__(self, *args: Any) -> Any:
        watch = current()
        if self._compiled is None or watch is None or watch.failure:
            return self._eager(*args)
        speed = self._verified.get(tuple([args[place] for place in self._size_places]))
        if speed is None:
            return self._first_run(self._compiled, args, watch)
        saved = {place: args[place].detach().clone() for place in self._changed}
        try:
            result = self._compiled(*args)
        except Exception as error:
            return self._recover(args, saved, watch, watch.diagnose(error))
        watch.ran(speed)
        return result

    def _first_run(self, compiled: Callable[..., Any], args: tuple[Any, ...], watch: Watch) -> Any:
        """Each new size is verified too: torch's caches have served a graph that was wrong for it."""
        watch.life.host.check_cancel()
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        device = next((arg.device for arg in tensors if arg.device.type != "cpu"), torch.device("cpu"))
        # Weights are left out, so that the extra memory is that of the activations.
        saved = {place: arg.detach().clone() for place, arg in enumerate(args) if type(arg) is Tensor}
        training = torch.is_grad_enabled() and any(arg.requires_grad for arg in tensors)
        # The first runs in a process pay for one-off work, so they are not the ones to time.
        warm_up = not (self._verified or training)
        rewind = _random_state(device)

        def reset() -> None:
            rewind()
            _restore(args, saved)

        with rehearse() as rehearsal, torch.no_grad():
            for _ in range(1 + warm_up):
                reset()
                expected, eager_seconds = timed(lambda: self._eager(*args), device)
            changed = [place for place, before in saved.items() if not compare.same(args[place], before)]
            # Only results that the reset could overwrite need a copy, but they are hard to tell apart.
            expected = [
                _kept(value) if changed else value for value in (*expected, *(args[p] for p in changed))
            ]
        try:
            with watch.life.risky(watch.subject):
                with rehearse():
                    for _ in range(1 + warm_up):
                        reset()
                        result, seconds = timed(lambda: compiled(*args), device)
                error = compare.difference([*result, *(args[place] for place in changed)], expected)
        except Exception as failure:
            rewind()
            return self._recover(args, saved, watch, watch.diagnose(failure))
        limit = compare.tolerance(self._dtypes, device)
        if not error <= limit:
            rewind()
            evidence = f"an error of {error:.3g} against uncompiled code; the tolerance is {limit:g}"
            return self._recover(args, saved, watch, Verdict("compile-wrong-result", evidence))
        self._settle(args, changed, (seconds, eager_seconds))
        watch.accept(error)
        if not rehearsal.noticed:
            watch.ran((seconds, eager_seconds))
            return result
        del result, expected
        reset()
        return self(*args)

    def _settle(self, args: tuple[Any, ...], changed: list[int], speed: tuple[float, float]) -> None:
        self._changed.update(changed)
        self._size_places = [place for place, arg in enumerate(args) if isinstance(arg, int)]
        if len(self._verified) >= _SIZES_KEPT:
            del self._verified[next(iter(self._verified))]
        self._verified[tuple(args[place] for place in self._size_places)] = speed

    def _recover(
        self, args: tuple[Any, ...], saved: dict[int, Tensor], watch: Watch, verdict: Verdict | None
    ) -> Any:
        """Eager's result. An error that eager raises too is the model's own, and goes on as itself."""
        _restore(args, saved)
        result = self._eager(*args)
        if verdict:
            self._compiled = None
            watch.fail(verdict)
        return result


def _kept(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def _restore(args: Sequence[Any], saved: dict[int, Tensor]) -> None:
    with torch.no_grad():
        for place, before in saved.items():
            if not compare.same(args[place], before):
                args[place].copy_(before)


def _random_state(device: torch.device) -> Callable[[], None]:
    """A function that puts the random generators back to where they are now."""
    module = getattr(torch, device.type) if device.type != "cpu" else None
    host, accelerator = torch.get_rng_state(), module and module.get_rng_state(device)

    def rewind() -> None:
        torch.set_rng_state(host)
        if module:
            module.set_rng_state(accelerator, device)

    return rewind
