"""Compare a compiled graph with the uncompiled one on real inputs, until that has shown enough."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..faults import Verdict, errors, say
from ..runtime import compare
from ..runtime.comparing import comparison
from ..runtime.extremes import Ends
from ..runtime.guard import ends_the_job
from ..runtime.path import WrongResultError
from ..runtime.timing import timed

SLOWER, WRONG = "compile-slower", "compile-wrong-result"

# A graph is shared, and a block that hardly changes its input would pass with almost any fault. So blocks
# are compared, in order, until one's own work makes up this much of its result.
_TELLING_SHARE = 0.25
# Where no block does so much, a later size stops at one that does nearly as much as any has done.
_NEARLY = 0.75
# A new graph is also compared on this many blocks, and on all that fit in this time.
_FIRST_BLOCKS, _FIRST_SECONDS = 3, 2.0
# Compiled code is slower if, in this many timings after the first, its best loses to eager's worst by both.
_SLOWER_TIMINGS, _SLOWER_RATIO, _SLOWER_SECONDS = 5, 1.1, 0.001
# An error may be this many times what one rounding of the inputs does. Beyond the most, that proves nothing.
_ROUNDING_SLACK, _MOST_ERROR = 3.0, 0.25

_CPU = torch.device("cpu")

Compiled = Callable[..., Any]


class UnverifiableError(Exception):
    """Its message says why. That is no fault of the compiled code's."""


class Comparison(NamedTuple):
    result: Any
    is_real: bool  # else something in the graph acted differently for it, and the real run is still to come
    changed: list[int]  # the arguments that the graph wrote to
    error: float
    share: float  # of the result that is the graph's own work
    timing: tuple[float, float]  # compiled and eager seconds
    seconds: float


@dataclass(eq=False)
class Evidence:
    """What is known of a graph at one size."""

    earlier_share: float | None  # the largest at the sizes before it
    compiled: Any = None
    # The ends that must be finite, by a tensor's number among the results and then the arguments.
    watched: dict[int, Ends] | None = None
    seconds: float = 0.0
    share: float = 0.0
    enough: bool = False
    timings: list[tuple[float, float]] = field(default_factory=list)  # compiled and eager seconds
    looks_slower: bool = False  # While it does, comparing goes on.
    slower: Verdict | None = None

    def add(self, made: Comparison, blocks: int, judge_speed: bool) -> None:
        self.seconds += made.seconds
        self.share = max(self.share, made.share)
        self.timings.append(made.timing)
        count, is_new = len(self.timings), self.earlier_share is None
        wants_more = is_new and (count < _FIRST_BLOCKS or self.seconds < _FIRST_SECONDS)
        wanted = min(_TELLING_SHARE, _NEARLY * (self.earlier_share or 1.0))
        self.enough = count >= blocks or (self.share >= wanted and not wants_more)
        compiled, eager = zip(*self.timings[1:] or self.timings, strict=True)
        best, worst = min(compiled), max(eager)
        self.looks_slower = judge_speed and best > max(worst * _SLOWER_RATIO, worst + _SLOWER_SECONDS)
        if self.looks_slower:
            self.enough = len(compiled) >= _SLOWER_TIMINGS
            said = f"at best {1000 * best:.3g} ms a block, against at worst {1000 * worst:.3g} ms"
            self.slower = Verdict(SLOWER, f"{said}, in {len(compiled)} timings") if self.enough else None


class Snapshot:
    """Copies of some arguments, and the state of the random generators."""

    def __init__(self, args: Sequence[Any], places: Iterable[int], in_ram: bool) -> None:
        self.args, self.device = args, device_of(args)
        self.copies = {n: args[n].detach().to("cpu" if in_ram else args[n].device, copy=True) for n in places}
        self._card = getattr(torch, self.device.type) if self.device.type != "cpu" else None
        self._generators = self._read_generators()

    @classmethod
    def take(cls, args: Sequence[Any], places: Iterable[int], in_ram: bool = True) -> "Snapshot | None":
        """None if there is no memory for it."""
        try:
            return cls(args, places, in_ram)
        except Exception as error:
            if errors.is_out_of_memory(error):
                return None
            raise

    def drew_random_numbers(self) -> bool:
        return not all(map(torch.equal, self._generators, self._read_generators()))

    def changed(self) -> list[int]:
        return [n for n, before in self.copies.items() if not compare.same(self.args[n], before)]

    def restore(self) -> None:
        torch.set_rng_state(self._generators[0])
        if self._card:
            self._card.set_rng_state(self._generators[1], self.device)
        with torch.no_grad():
            for n in self.changed():
                self.args[n].copy_(self.copies[n])

    def _read_generators(self) -> list[Tensor]:
        return [torch.get_rng_state(), *([self._card.get_rng_state(self.device)] if self._card else [])]


def compared(
    compiled: Compiled, eager: Compiled, before: Snapshot, dtypes: set[torch.dtype], same_random: bool
) -> Comparison:
    """The copies wait in RAM, so that a GPU holds no more than for either run alone, and one slice."""
    started, args, device = time.perf_counter(), before.args, before.device
    try:
        with comparison() as inner, torch.no_grad():
            expected, eager_seconds = timed(lambda: eager(*args), device)
    except Exception as error:
        if ends_the_job(error):
            raise
        raise UnverifiableError(say("compile.runs-only-compiled")) from error
    if not same_random and before.drew_random_numbers():
        raise UnverifiableError(say("compile.other-random-numbers"))
    changed = before.changed()
    expected = _in_ram([*expected, *(args[n] for n in changed)], copy=bool(changed))
    before.restore()
    with comparison():
        result, seconds = timed(lambda: compiled(*args), device)
    off = compare.difference([*result, *(args[n] for n in changed)], expected)
    if off > (limit := compare.tolerance(dtypes, device)):
        result = None
        before.restore()
        limit = max(limit, _ROUNDING_SLACK * _effect_of_rounding(eager, before, changed, dtypes, expected))
        if off > limit:
            said = f"an error of {off:.3g} against uncompiled code; the tolerance is {limit:.3g}"
            # The facts tell it from the verdicts of earlier releases, which refused healthy fp8 models.
            raise WrongResultError(Verdict(WRONG, said, "rounding allowed for"))
        if off > _MOST_ERROR:
            raise UnverifiableError(say("compile.rounding-decides"))
    share, is_real = compare.movement(expected, before.copies.values()), not (inner.noticed or result is None)
    return Comparison(
        result, is_real, changed, off, share, (seconds, eager_seconds), time.perf_counter() - started
    )


def activations(args: Sequence[Any]) -> list[int]:
    """The places of tensors that are not weights."""
    tensors = ((n, x) for n, x in enumerate(args) if isinstance(x, Tensor))
    return [
        n for n, x in tensors if not (isinstance(x, torch.nn.Parameter) or hasattr(x, "__tensor_flatten__"))
    ]


def holds_numbers(x: Tensor) -> bool:
    """That torch can reckon with, as it cannot in fp8."""
    return x.is_floating_point() and x.element_size() > 1 and x.numel() > 0


def device_of(args: Sequence[Any]) -> torch.device:
    for arg in args:
        if isinstance(arg, Tensor) and not arg.is_cpu:
            return arg.device
    return _CPU


def _effect_of_rounding(
    eager: Compiled, before: Snapshot, changed: list[int], dtypes: set[torch.dtype], expected: list[Any]
) -> float:
    """How far uncompiled code is from itself when half of its inputs round the other way.

    A layer that quantises its input, as fp8 layers do, turns one such rounding into a step of up to 12%.
    """
    args = list(before.args)
    # In float32 so few roundings reach such a step that this run might meet none.
    quantises = any(dtype.itemsize == 1 and dtype is not torch.bool for dtype in dtypes)
    least = torch.float16 if quantises or torch.float16 in dtypes else torch.float32
    step = torch.finfo(torch.bfloat16 if torch.bfloat16 in dtypes else least).eps
    with comparison(), torch.no_grad():
        for n in before.copies:
            # Not timesteps or positions, which are exact.
            if holds_numbers(x := args[n]) and x.ndim > 1 and x.size(-1) >= 8:
                args[n] = x.clone()
                args[n][..., ::2].mul_(1 + step)
        return compare.difference([*eager(*args), *(args[n] for n in changed)], expected)


def _in_ram(values: list[Any], copy: bool) -> list[Any]:
    """A block that works in place returns its input, which is then listed twice."""
    distinct = {id(value): value for value in values if isinstance(value, Tensor)}
    moved = {key: value.detach().to("cpu", copy=copy) for key, value in distinct.items()}
    return [moved.get(id(value), value) for value in values]
