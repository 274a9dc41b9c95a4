"""The dispatcher with the node's settings, and its face for Python programs."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ..faults import Verdict, say
from ..runtime import not_finite, operators
from ..runtime.host import Host
from . import op
from .backends import choices, pytorch
from .backends.base import Attend
from .call import Inputs, Reason
from .defaults import TOLERANCE, VERIFY_EVERY
from .dispatch import TRAINING, Dispatcher
from .families import TROUBLE

T = TypeVar("T")

_OUTSIDE_RANGE = Reason("step-range", say("reason.step-range"))


class AttentionGuard(Dispatcher):
    """Call it like `scaled_dot_product_attention`.

    A call on its own is verified before it returns, which waits for the device. Inside `step`, settled
    calls do not wait: they are checked together at the end, and the step is redone if one failed.
    """

    needs_trials, borrows_k, tells_every = True, False, 0.0
    must_be_reached = True  # else a model with attention code of its own is no fault
    steps_around = (0, 0)  # those that other samplers take, before this one's and after

    def __init__(
        self,
        kernel: str = "auto",
        *,
        on_failure: str = "fallback",
        tolerance: float = TOLERANCE,
        first_step: int = 1,
        last_step: int = -1,
        verify_every: int = VERIFY_EVERY,
        family: str | None = None,
        host: Host | None = None,
        exact: Attend = pytorch.exact,
    ) -> None:
        if kernel not in choices():
            raise ValueError(f"kernel must be one of {', '.join(choices())}, not {kernel!r}.")
        if family is not None and family not in TROUBLE:
            raise ValueError(f"family must be None or one of {', '.join(TROUBLE)}, not {family!r}.")
        if not 0 < tolerance < math.inf:
            raise ValueError(f"tolerance must be above 0, not {tolerance!r}.")
        if first_step < 1 or 0 <= last_step < first_step:
            raise ValueError(
                f"Steps {first_step} to {last_step} are no range. The first step is 1, and -1 is the last."
            )
        if verify_every < 1:
            raise ValueError(f"verify_every must be 1 or more, not {verify_every!r}.")
        self.kernel, self.family, self.tolerance = kernel, family, tolerance
        self.first_step, self.last_step, self.verify_every = first_step, last_step, verify_every
        self.handle = operators.handle_for(self)
        super().__init__(on_failure, host, exact)

    def __deepcopy__(self, memo: object) -> "AttentionGuard":
        return self  # a copied model shares the guard and its counts

    def __call__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        inputs = Inputs(query, key, value, attn_mask, is_causal, scale, enable_gqa)
        if not dropout_p:
            if (out := self.take(inputs) if is_compiling() else self.serve(inputs)) is not None:
                return out
        elif not is_compiling():
            self.count(TRAINING)
        return pytorch.exact(inputs, dropout_p)

    def take(self, x: Inputs, low_precision: bool = True) -> Tensor | None:
        """`serve`, which in compiled code is one opaque operator."""
        if not is_compiling():
            return self.serve(x, low_precision)
        if x.q.ndim != 4 or (torch.is_grad_enabled() and x.has_gradients()):
            return None
        return op.attention(self.handle, x.q, x.k, x.v, x.mask, x.causal, x.scale, x.gqa, low_precision)

    def step(self, model: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """`model(*args, **kwargs)` with one check at its end. It is run again if a kernel failed in it."""
        run, arguments = self.run, [_copied((args, kwargs)), (args, kwargs)]
        run.number += not (run.total or run.in_step)

        def work() -> T:
            args, kwargs = arguments.pop()
            result = model(*args, **kwargs)
            run.read()
            return result

        try:
            result = run.step(work)
        finally:
            self.paused = self.paused if run.in_step else None
        if run.not_finite and isinstance(result, Tensor) and (bad := not_finite.bad_items(result)):
            items = len(result) if result.ndim else 1
            not_finite.report(self, "The sampler", bad, items, lambda: run.not_finite[0])
        return result

    def at_step(self, number: int, total: int, end: int | None = None) -> None:
        """Say where the sampler is, from 1. Without this each `step` counts as one, and none as the last.

        `end` is this run's last step, if another sampler takes the rest of `total`.
        """
        self.run.at_step(number, total, end)

    def job(self, sample: Callable[[], T]) -> T:
        """A whole sampling run. It is started again if its earlier steps turn out to be in doubt."""
        with self.running(), self.expecting_calls():
            return self.run.repeat(sample)

    @contextlib.contextmanager
    def expecting_calls(self) -> Iterator[None]:
        """Around a sampling run, to tell the user if the guard had no part in it."""
        before = self.usage.total
        yield
        total = self.run.total + sum(self.steps_around)
        if self.run.replayed:
            return
        if self.usage.total == before and self.must_be_reached and not self.usage.own_layers:
            evidence = "it made no call through ComfyUI's attention override, or another patch took them"
            self.fall_back("This model", Verdict("attention-not-reached", evidence))
        elif self.run.total and self.first_step > min(total, self._last_allowed()):
            evidence = f"steps {self.first_step} to {self.last_step} leave none of its {total}"
            self.note("This sampler", Verdict("attention-range-empty", evidence))

    def plan_step(self) -> tuple[Reason | None, bool]:
        number, last = self.run.number + self.steps_around[0], self._last_allowed()
        outside = self.run.in_step and not self.first_step <= number <= last
        # The last step of the range is verified, as the sampler's own last one is.
        return _OUTSIDE_RANGE if outside else super().plan_step()[0], number == last

    def _last_allowed(self) -> float:
        if self.last_step >= 0:
            return self.last_step
        return self.run.total + sum(self.steps_around) + 1 + self.last_step if self.run.total else math.inf


def _copied(value: Any, depth: int = 0) -> Any:
    """Arguments that survive a first run, in which a model may pop from a list or change a tensor.

    Only the direct tensors are cloned. Deeper ones can be weights, which no step changes.
    """
    if isinstance(value, Tensor):
        return value.clone() if depth <= 2 else value
    if type(value) in (list, tuple):
        return type(value)(_copied(item, depth + 1) for item in value)
    if type(value) is dict:
        return {key: _copied(item, depth + 1) for key, item in value.items()}
    return value
