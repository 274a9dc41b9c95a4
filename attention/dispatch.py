"""The one way through for every attention call, from a node, the shield or Python."""

import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from math import inf

import torch
from torch import Tensor

from ..faults import errors, say
from ..runtime import comparing
from ..runtime.comparing import is_comparing
from ..runtime.guard import Guard
from ..runtime.host import Host
from ..runtime.status import Status
from ..runtime.timing import timed
from ..store import journal, verdicts
from . import timing, verifier, verify
from .backends import pytorch
from .backends.base import Attend
from .call import Call, Inputs, Reason, call_of
from .layers import NONE_YET, Group, Layer
from .routes import Route, Routes
from .selection import Selector
from .usage import Served, Usage

TRAINING = Reason("training", say("reason.training"))
LONG = 8192  # queries and keys

_MODEL_ASKS = Reason("model-asks-exact", say("reason.model-asks"))
_GROUPS_KEPT = 512


class Dispatcher(Guard):
    """A layer's first call is verified before it returns. Later ones leave their checks to the run.

    As it is, it serves calls that name their own kernel, in `Inputs.asked`. All that is decided from the
    data lasts for one run, so that the same run always takes the same path.
    """

    name, new_usage, needs_trials = "attention", Usage, False
    kernel = "auto"
    family: str | None = None
    tolerance: float | None = None
    verify_every = inf
    borrows_k = True  # see `repairs.on_smoothed`
    tells_every = 1.0  # seconds
    paused: Reason | None
    _pass: int
    _last: Layer | None
    _expected: Group | None  # Its call needs nothing checked but its inputs, while the run stays as it is.

    def __init__(
        self, on_failure: str = "fallback", host: Host | None = None, exact: Attend = pytorch.exact
    ) -> None:
        self.exact, self._told, self._findings_told = exact, -inf, 0
        self.exact_is_torchs = exact is pytorch.exact  # which the trials have timed
        super().__init__(on_failure, host)

    def serve(self, x: Inputs, low_precision: bool = True) -> Tensor | None:
        """None if the caller is to run exact attention, or a packed call's sequences one by one."""
        run, waits = self.run, False
        # A model makes the same calls in each step, so the last call usually tells which this one is.
        if not (
            (group := self._expected)
            and self._stage == run.stage
            and low_precision
            and not is_comparing()
            and group.has_layouts(x.q, x.k, x.v)
            and group.options == x.options()
        ):
            if comparing.active():
                return None if x.asked and x.asked.sequences() else verify.in_windows(self.exact, x)
            if isinstance(found := self._unexpected(x, low_precision), Reason):
                run.calls += 1
                return self.count(found)
            group, waits = found, found.careful or run.waits_for(self)
        run.calls += 1
        self._last = layer = next(group.to_come, None) or group.next_layer(run, waits, self._draw)
        if waits:
            return self._verified(layer, x)
        self._expected = layer.next
        try:
            if x.let_go:
                if layer.attend:
                    return self._letting_go(layer, x)
                if self._is_trusted(layer):
                    return self._on_trust(layer, x)
            elif attend := layer.attend:
                out = attend(x)
                if layer.due or not (note := layer.note):
                    # Only now, when the kernel's own buffers are free again.
                    return self._watched(layer, out, self._references(x) if layer.due else None)
                run.checks.append((layer, (note(out),), inf, ()))
                self._counts[layer.outcome] += 1
                return out
        except Exception as error:
            if (spoilt := self._failed(layer, x, error)) is not None:
                return spoilt
        return self._verified(layer, x)

    def count(self, outcome: Served | Reason) -> Tensor | None:
        self._counts[outcome] += 1
        return None

    def plan_step(self) -> tuple[Reason | None, bool]:
        """Why no fast kernel may run in the step that begins, and whether to compare all its calls."""
        return Reason("chosen", say("reason.held-off")) if self.is_held_off else None, False

    def selector(self, choice: str) -> Selector:
        if choice not in self._selectors:
            self._selectors[choice] = Selector(choice, self.family, self)
        return self._selectors[choice]

    def reset(self) -> None:
        self._selectors: dict[str, Selector] = {}
        self._groups: dict[Hashable, Group] = {}
        self._last = self._expected = None
        self._stage = self._pass = self._first_call = -1
        self._counts = self.usage.calls
        self.paused = None
        self.verifies_all = False

    def _forget_calls(self) -> None:
        self._groups, self._last, self._expected = {}, None, None

    def checkpoint(self) -> Callable[[bool], object]:
        usage, calls, conditioned = self.usage, self.usage.calls.copy(), len(self.usage.conditioned)

        def rewind(whole: bool) -> None:
            if whole:
                self._forget_calls()
                del usage.conditioned[conditioned:]
            usage.calls.clear()
            usage.calls.update(calls)
            usage.restarted |= whole
            usage.redone += not whole

        return rewind

    def accept(self, error: float) -> None:
        self.usage.error = max(error, self.usage.error or 0.0)

    def step_ended(self) -> None:
        has_news = len(self.entry.noted) > self._findings_told
        if self.in_run and (has_news or time.monotonic() >= self._told + self.tells_every):
            self._told, self._findings_told = time.monotonic(), len(self.entry.noted)
            self.progress()

    def status(self) -> Status:
        for reason, _ in self.usage.declined:
            self.log_once(reason, f"exact attention for some calls: {reason.text} [{reason.code}]")
        return super().status()

    def _begin_pass(self) -> None:
        self._pass, self._first_call = self.run.passes, self.run.calls + 1
        self.paused, self.verifies_all = self.plan_step()
        for group in self._groups.values():
            group.to_come = NONE_YET

    def _draw(self, layers: list[Layer]) -> None:
        """Decide which of these layers of one group are compared at their next settled call."""
        always, is_due, every = layers[0].group.long or self.verifies_all, self.run.is_due, self.verify_every
        for layer in layers:
            if layer.attend and (route := layer.route):
                layer.due = bool(always or route.suspicion or is_due(layer, every)) and layer.limit < inf

    def _letting_go(self, layer: Layer, x: Inputs, wanted: list[verify.Reference] | None = None) -> Tensor:
        """A settled call whose kernel may free the inputs, and leave a second stage for later."""
        attend = layer.attend
        assert attend
        wanted = wanted or (self._references(x) if layer.due else None)
        if not (out := attend(x)).is_meta:
            return self._watched(layer, out, wanted)

        def finish(second_stage: Callable[[], Tensor]) -> Tensor:
            try:
                return self._watched(layer, second_stage(), wanted)
            except Exception as error:
                return self._failed(layer, x, error)

        x.finish = finish
        return out

    def _watched(self, layer: Layer, out: Tensor, wanted: list[verify.Reference] | None) -> Tensor:
        run, unrecorded = self.run, self.host.unrecorded
        self._counts[layer.outcome] += 1
        note = layer.note = layer.note or run.extremes.noter(out, unrecorded)
        run.watch(layer, [note(out)])
        if wanted:
            with unrecorded():  # The comparison is not made in every step.
                error = run.extremes.note(verify.worst_error(out, wanted), unrecorded)
            run.watch(layer, [error], layer.limit)
        return out

    def _is_trusted(self, layer: Layer) -> bool:
        """Whether a caller that frees its inputs may do so in a first call too. The card may hold no more."""
        route = layer.route
        return (
            bool(route and route.as_asked and not route.broken and layer.trusts_left) and self.run.can_go_back
        )

    def _on_trust(self, layer: Layer, x: Inputs) -> Tensor:
        """It is compared as a settled call is, so a wrong result costs the step."""
        route = layer.route
        assert route
        layer.trusts_left -= 1
        verifier.settle(layer, route, self.tolerance, self.borrows_k)
        wanted, seconds = timed(lambda: self._references(x), layer.group.device)
        layer.cost = layer.group.cost = min(layer.group.cost, seconds)
        with journal.first_run(route.source.subject, route.call):
            out = self._letting_go(layer, x, wanted)
        route.proven = True
        return out

    def _failed(self, layer: Layer, x: Inputs, error: Exception) -> Tensor | None:
        """None if the call can still be served."""
        verifier.failed(layer, self.failure_of(layer.path, error))
        if not x.released:
            return None
        self.run.discard(layer, "a kernel failed after its inputs were freed", whole=False)
        return torch.zeros_like(x.q, device=layer.group.device)  # in another thread than the run's

    def _references(self, x: Inputs) -> list[verify.Reference] | None:
        try:
            with self.host.unrecorded():
                return verify.references(x, self.run.calls)
        except Exception as error:
            if not errors.is_out_of_memory(error):
                raise
        self.usage.unverified += 1
        return None

    def _verified(self, layer: Layer, x: Inputs) -> Tensor | None:
        run, out = self.run, None
        if layer.route or layer.failures:
            opens_step = run.has_steps and run.calls == self._first_call
            verification = verifier.Verification(self, layer, x, self.tolerance, self.borrows_k, opens_step)
            with self.host.unrecorded():
                out = verification.result()
            if not run.has_steps:
                self.step_ended()
        if out is not None or not layer.group.packed:
            self.count(layer.outcome)
        return out

    def _unexpected(self, x: Inputs, low_precision: bool) -> Group | Reason:
        """The call's group, or why no fast kernel may serve it now."""
        if self._pass != self.run.passes:
            self._begin_pass()
        if self._stage != self.run.stage:
            self._stage, self._expected = self.run.stage, None
        if self.paused or not low_precision:
            return self.paused if low_precision and self.paused else _MODEL_ASKS
        if len(self._groups) >= _GROUPS_KEPT:
            self._forget_calls()
        if not (group := self._groups.get(key := x.key())):
            group = self._groups[key] = self._new_group(x)
        if group.has_gradients and torch.is_grad_enabled():
            return TRAINING
        if self._last:
            self._last.next = None if group.careful or group.has_gradients else group
        return group

    def _new_group(self, x: Inputs) -> Group:
        parts = x.parts()
        packed = not parts or parts[0][1] is not x
        kinds = list(dict.fromkeys(call_of(part) for _, part in parts))
        calls = [kind for kind in kinds if isinstance(kind, Call)]
        with self.host.unrecorded():
            usable = calls and calls == kinds
            routes = Routes(
                self._routes(calls, x, packed) if usable else [k for k in kinds if type(k) is Reason]
            )
            first = routes.at(0)
        group = Group(self, routes, x.q.device, x.same_layouts(), x.options(), packed)
        group.has_gradients = x.has_gradients()
        group.long = any(min(call.queries, call.keys) >= LONG for call in calls)
        if first and x.asked:
            name = f"shield/{first.source.kernel.name}/{first.call.heads}x{first.call.head_size}"
            group.subject = replace(first.source.subject, name=name)
            group.careful = not self.run.can_repeat and bool(verdicts.recall(group.subject))
        if group.careful:
            self.remark(say("attention.careful"))
        return group

    def _routes(self, calls: list[Call], x: Inputs, packed: bool) -> Iterable[Route | Reason]:
        call, device = calls[0], x.q.device
        if x.asked:
            selector = self.selector((terms := x.asked.terms()).choice)
            chosen = selector.routes_as_asked(calls, device, terms, packed)
            return chosen if packed else selector.and_stand_ins(chosen, call, device)
        selector = self.selector(self.kernel)
        found = list(selector.routes(call, device))
        if self.kernel != "auto":
            return selector.and_stand_ins(found, call, device)
        routes = [route for route in found if isinstance(route, Route)]
        if not routes:
            return found
        faster = timing.fastest(
            self, routes, x.using(x.q, x.k, x.v), self.exact, self.borrows_k, self.exact_is_torchs
        )
        if all(route.source.kernel.exact for route in routes):
            return [*faster, *(reason for reason in found if isinstance(reason, Reason))]
        return [*faster, Reason("not-faster", say("reason.not-faster"))]
