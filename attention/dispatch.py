"""The one way through for every attention call, from a node, the shield or Python."""

import math
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

import torch
from torch import Tensor

from ..faults import errors, say
from ..runtime import comparing
from ..runtime.guard import Guard
from ..runtime.host import Host
from ..runtime.not_finite import largest
from ..runtime.status import Status
from ..store import verdicts
from . import timing, verifier, verify
from .backends import pytorch
from .backends.base import Attend
from .call import Call, Inputs, Reason, call_of
from .layers import Group, Layer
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
    verify_every = math.inf
    borrows_k = True  # see `repairs.on_smoothed`
    tells_every = 1.0  # seconds
    paused: Reason | None
    _pass: int

    def __init__(
        self, on_failure: str = "fallback", host: Host | None = None, exact: Attend = pytorch.exact
    ) -> None:
        self.exact, self._told = exact, -math.inf
        super().__init__(on_failure, host)

    def serve(self, x: Inputs, low_precision: bool = True) -> Tensor | None:
        """None if the caller is to run exact attention, or a packed call's sequences one by one."""
        if comparing.active():
            return None if x.asked and x.asked.sequences() else verify.in_windows(self.exact, x)
        run = self.run
        run.calls += 1
        if self._pass != run.passes:
            self._pass, self._first_call = run.passes, run.calls
            self.paused, self.verifies_all = self.plan_step()
        if self.paused or not low_precision or x.needs_gradient():
            return self.count((self.paused or TRAINING) if low_precision else _MODEL_ASKS)
        key = x.key()
        group = self._groups.get(key) or self._new_group(key, x)
        waits = group.careful or run.waits_for(self)
        layer = group.next_layer(run, waits)
        if layer.attend and not waits:
            device = x.q.device
            try:
                return self._settled(layer, x)
            except Exception as error:
                verifier.failed(layer, self.failure_of(layer.path, error))
            if x.released:  # Nothing is left to run another kernel on.
                run.discard(layer, "a kernel failed after its inputs were freed", whole=False)
                return torch.zeros_like(x.q, device=device)
        out = self._verified(layer, x) if layer.route or layer.failures else None
        if out is not None or not group.packed:
            self.count(layer.outcome)
        return out

    def count(self, outcome: Served | Reason) -> Tensor | None:
        self.usage.calls[outcome] += 1
        return None

    def plan_step(self) -> tuple[Reason | None, bool]:
        """Why no fast kernel may run in the step that begins, and whether to compare all its calls."""
        return Reason("chosen", say("reason.comparison")) if self.is_held_off else None, False

    def selector(self, choice: str) -> Selector:
        if choice not in self._selectors:
            self._selectors[choice] = Selector(choice, self.family, self)
        return self._selectors[choice]

    def reset(self) -> None:
        self._selectors: dict[str, Selector] = {}
        self._groups: dict[Hashable, Group] = {}
        self._pass = self._first_call = -1
        self.paused = None
        self.verifies_all = False

    def checkpoint(self) -> Callable[[bool], object]:
        usage, calls = self.usage, self.usage.calls.copy()

        def rewind(whole: bool) -> None:
            if whole:
                self._groups.clear()
            usage.calls = calls.copy()
            usage.restarted |= whole
            usage.redone += not whole

        return rewind

    def accept(self, error: float) -> None:
        self.usage.error = max(error, self.usage.error or 0.0)

    def step_ended(self) -> None:
        if self.in_run and time.monotonic() >= self._told + self.tells_every:
            self._told = time.monotonic()
            self.progress()

    def status(self) -> Status:
        for reason, _ in self.usage.declined:
            self.log_once(reason, f"exact attention for some calls: {reason.text} [{reason.code}]")
        return super().status()

    def _settled(self, layer: Layer, x: Inputs) -> Tensor:
        """Run the kernel, and leave its score for the end of the step."""
        run, group, unrecorded = self.run, layer.group, self.host.unrecorded
        assert layer.attend and layer.route
        due = group.long or self.verifies_all or layer.route.suspicion or run.is_due(layer, self.verify_every)
        # Afterwards if it can be, when the kernel's own buffers are free again.
        wanted = self._references(x) if due and x.let_go else None
        out = layer.attend(x)
        wanted = self._references(x) if due and not x.let_go else wanted
        with unrecorded():  # Scores outlive their block, and the checks differ from step to step.
            score = verify.worst_error(out, wanted) if wanted else largest(out)
        self.usage.calls[layer.outcome] += 1
        run.watch(layer, score, layer.limit if wanted else math.inf)
        return out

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
        x.let_go, run = None, self.run
        opens_step = run.has_steps and run.calls == self._first_call
        with self.host.unrecorded():
            out = verifier.Verification(self, layer, x, self.tolerance, self.borrows_k, opens_step).result()
        if not run.has_steps:
            self.step_ended()
        return out

    def _new_group(self, key: Hashable, x: Inputs) -> Group:
        if len(self._groups) >= _GROUPS_KEPT:
            self._groups.clear()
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
        group = Group(self, routes, packed, any(min(call.queries, call.keys) >= LONG for call in calls))
        if first and x.asked:
            name = f"shield/{first.source.kernel.name}/{first.call.heads}x{first.call.head_size}"
            group.subject = replace(first.source.subject, name=name)
            group.careful = not self.run.can_repeat and bool(verdicts.recall(group.subject))
        if group.careful:
            self.remark(say("attention.careful"))
        self._groups[key] = group
        return group

    def _routes(self, calls: list[Call], x: Inputs, packed: bool) -> Iterable[Route | Reason]:
        if x.asked:
            terms = x.asked.terms()
            return self.selector(terms.choice).routes_as_asked(calls, x.q.device, terms, packed)
        found = list(self.selector(self.kernel).routes(calls[0], x.q.device))
        routes = [route for route in found if isinstance(route, Route)]
        if not (routes and self.kernel == "auto"):
            return found
        faster = timing.fastest(self, routes, x.using(x.q, x.k, x.v), self.exact, self.borrows_k)
        if all(route.source.kernel.exact for route in routes):
            return [*faster, *(reason for reason in found if isinstance(reason, Reason))]
        return [*faster, Reason("not-faster", say("reason.not-faster"))]
