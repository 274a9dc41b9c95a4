"""The attention guard: route each call, watch each model step, and redo what went wrong."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..runtime import operators
from ..runtime.guard import Guard
from ..runtime.host import Host
from ..runtime.status import Status
from ..store.verdicts import Verdict
from . import CHOICES, TOLERANCE, VERIFY_EVERY, op, verify
from .backends import Run, pytorch
from .call import Inputs, Reason, call_of
from .families import TROUBLE
from .layers import CallGroup, Layer, Verifier
from .selection import Selector
from .steps import Current, StartOver, Step, copy_of_arguments
from .usage import Usage

T = TypeVar("T")

_GROUPS_KEPT = 512

_MODEL_ASKS = Reason("model-asks-exact", "the model asks for full precision")
_OUTSIDE_RANGE = Reason("step-range", "outside the range of steps")
_TRAINING = Reason("training", "gradients or dropout")


class AttentionGuard(Guard):
    """Call it like `scaled_dot_product_attention`.

    A call on its own is verified before it returns, which waits for the device. Inside `step`, settled
    calls do not wait: they are checked together at the end, and the step is redone if one failed.

    All that is decided from the data lasts for one run, so that the same run always takes the same path.
    """

    name, new_usage = "attention", Usage
    must_be_reached = True  # else a model with attention code of its own is no fault
    _total: int | None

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
        exact: Callable[..., Tensor] = pytorch.exact,
    ) -> None:
        if kernel not in CHOICES:
            raise ValueError(f"kernel must be one of {', '.join(CHOICES)}, not {kernel!r}.")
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
        self.kernel, self.family, self.exact = kernel, family, exact
        self.first_step, self.last_step, self.verify_every = first_step, last_step, verify_every
        self.handle = operators.handle_for(self)
        self._verifier = Verifier(self, tolerance)
        self._current = Current()
        self._may_restart = False
        super().__init__(on_failure, host)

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
            if (out := self.serve(inputs)) is not None:
                return out
        elif not torch.compiler.is_compiling():
            self._count(_TRAINING)
        return pytorch.exact(query, key, value, attn_mask, is_causal, scale, enable_gqa, dropout_p)

    def attempt(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        causal: bool,
        scale: float | None,
        gqa: bool,
        low_precision: bool = True,
    ) -> Tensor | None:
        """`serve`, with the inputs one by one."""
        return self.serve(Inputs(q, k, v, mask, causal, scale, gqa), low_precision)

    def serve(self, x: Inputs, low_precision: bool = True) -> Tensor | None:
        """The result, or None if the caller is to run exact attention."""
        if torch.compiler.is_compiling():
            if x.q.ndim != 4 or x.needs_gradient():
                return None
            return op.attention(self.handle, x.q, x.k, x.v, x.mask, x.causal, x.scale, x.gqa, low_precision)
        step = self._current.step
        if not low_precision:
            return self._count(_MODEL_ASKS)
        if step and step.paused:
            return self._count(step.paused)
        if x.needs_gradient():
            return self._count(_TRAINING)
        key = _key(x)
        group = self._groups.get(key) or self._new_group(key, x)
        if not group.routes:
            return self._count(group.reason)
        layer = group.layers.get(len(step.outcomes)) if step else None
        if step and layer and layer.run and not step.at_once:
            try:
                return self._settled(layer.run, layer, x, step)
            except Exception as failure:
                self._verifier.failed(layer, self.failure_of(layer.routes[0].source, failure))
            if x.released:  # Nothing is left to run another kernel on, so the step is marked to be redone.
                step.watched.append((layer, torch.tensor(math.nan), False))
                return torch.zeros_like(x.q, device=group.device)
        if layer is None:
            layer = group.new_layer()
            if step:
                group.layers[len(step.outcomes)] = layer
        x.let_go = None
        with self.host.unrecorded():
            result = self._verifier.serve(layer, x, self.run_exact, alone=step is None)
        self._count(layer.outcome)
        return result

    def run_exact(self, x: Inputs) -> Tensor:
        return self.exact(x.q, x.k, x.v, x.mask, x.causal, x.scale, x.gqa)

    def step(self, model: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """`model(*args, **kwargs)` with one check at its end. It is run again if a kernel failed in it."""
        outer = self._current.step
        if outer is None and self._total is None:
            self._number += 1
        same_args, same_kwargs = copy_of_arguments((args, kwargs))
        first = self._new_step(at_once=self._restarted)
        result, failure = self._run_step(first, model, args, kwargs)
        kept = first
        if failure:
            layer, score = failure
            if self._may_restart and layer.unverified and math.isfinite(score):
                raise StartOver
            del result
            kept = self._new_step(at_once=True)
            result, _ = self._run_step(kept, model, same_args, same_kwargs)
            self.usage.redone += 1
            if len(kept.outcomes) < len(first.outcomes):
                self._cached_by_the_model()
        self.usage.calls.update(kept.outcomes)
        if outer is None and self._may_restart:
            self.progress()
        return result

    def at_step(self, number: int, total: int, end: int | None = None) -> None:
        """Say where the sampler is, from 1. Without this each `step` counts as one, and none as the last.

        `end` is this run's last step, if another sampler takes the rest of `total`.
        """
        self._number, self._total, self._end_step = number, total, end or total

    def job(self, sample: Callable[[], T]) -> T:
        """A whole sampling run. It is started again, once, if its earlier steps turn out to be in doubt."""
        with self.running():
            before, self._may_restart = self.usage.calls.copy(), True
            try:
                result = sample()
            except StartOver:
                self.reset()
                self._restarted = self._may_restart = self.usage.restarted = True
                self.usage.calls = before.copy()
                result = sample()
            if self.usage.calls == before and self.must_be_reached and not self.usage.own_layers:
                evidence = "it made no call through ComfyUI's attention override, or another patch took them"
                self.fall_back("This model", Verdict("attention-not-reached", evidence))
            elif self._total and self.first_step > min(self._total, self._last_allowed()):
                evidence = f"steps {self.first_step} to {self.last_step} leave none of its {self._total}"
                self.note("This sampler", Verdict("attention-range-empty", evidence))
            return result

    def start_trials(self, device: torch.device) -> None:
        self._selector.start_trials(device)

    def prepare(self, device: torch.device) -> None:
        """Run the kernels' trials now, while the model has not yet filled the device."""
        self._selector.admit(device, make_room=True)

    def status(self) -> Status:
        for reason, _ in self.usage.declined:
            self.log_once(reason, f"exact attention for some calls: {reason.text} [{reason.code}]")
        return super().status()

    def reset(self) -> None:
        self._selector = Selector(self.kernel, self.family, self)
        self._groups: dict[object, CallGroup] = {}
        self._may_restart = self._restarted = False
        self._number = self._end_step = 0
        self._total = None

    def _last_allowed(self) -> int:
        if self.last_step >= 0:
            return self.last_step
        return self._number if self._total is None else self._total + 1 + self.last_step

    def _count(self, outcome: Any) -> Tensor | None:
        if step := self._current.step:
            step.outcomes.append(outcome)
        else:
            self.usage.calls[outcome] += 1
        return None

    def _settled(self, run: Run, layer: Layer, x: Inputs, step: Step) -> Tensor:
        """Run the kernel, and leave its score for the end of the step."""
        # Scores outlive their block, and the checks differ from step to step.
        unrecorded, wanted = self.host.unrecorded, None
        if step.verify or layer.routes[0].suspicion:
            with unrecorded():
                wanted = verify.reference(x)
        out = run(x)
        with unrecorded():
            score = verify.error_against(out, wanted) if wanted else verify.largest(out)
        step.watched.append((layer, score, wanted is not None))
        step.outcomes.append(layer.outcome)
        return out

    def _new_group(self, key: object, x: Inputs) -> CallGroup:
        call, device = call_of(x), x.q.device
        routes, reason = ([], call) if isinstance(call, Reason) else self._selector.routes(call, device)
        group = CallGroup(routes, reason, device)
        if group.routes and self.kernel == "auto":
            only_exact = all(route.source.kernel.exact for route in group.routes)
            with self.host.unrecorded():
                group.routes = self._selector.fastest(group.routes, x.using(x.q, x.k, x.v), self.run_exact)
            if not only_exact:
                group.reason = Reason("not-faster", "no kernel was faster when timed")
        if len(self._groups) >= _GROUPS_KEPT:
            self._groups.clear()
        self._groups[key] = group
        return group

    def _new_step(self, at_once: bool) -> Step:
        number, last = self._number, self._last_allowed()
        paused = None if self.first_step <= number <= last else _OUTSIDE_RANGE
        # The last step is verified, so that trouble which began after an earlier check cannot stay unseen.
        final = (self._total is not None or self.last_step > 0) and number >= min(
            last, self._end_step or last
        )
        return Step(paused, final or (number - self.first_step) % self.verify_every == 0, at_once)

    def _run_step(
        self, step: Step, model: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[T, tuple[Any, float] | None]:
        outer, self._current.step = self._current.step, step
        try:
            return model(*args, **kwargs), step.first_failure(self._verifier.tolerance, self.usage)
        except Exception as error:
            # A GPU reports an illegal access late, so it may surface anywhere in the step.
            for route in [layer.routes[0] for layer, _, _ in step.watched if layer.routes][-1:]:
                self.failure_of(route.source, error)
            raise
        finally:
            self._current.step = outer

    def _cached_by_the_model(self) -> None:
        """A step cache inside the model has kept the bad result, so running the step again is no use."""
        if self._may_restart:
            raise StartOver
        evidence = "the model cached the bad step, so it cannot be redone; run the sampling through `job`"
        raise self.stop("Attention", Verdict("attention-wrong-result", evidence))


def _key(x: Inputs) -> object:
    """Equal for calls that `call_of` would describe alike, and quicker to make."""
    q, k, v = x.q, x.k, x.v
    return (
        q.shape, k.shape, v.shape, q.stride(), k.stride(), v.stride(), q.dtype, k.dtype, v.dtype,
        (q.storage_offset() | k.storage_offset() | v.storage_offset()) & 7,
        q.device, x.causal, x.scale, x.gqa, None if x.mask is None else (x.mask.shape, x.mask.dtype),
    )  # fmt: skip
