"""The attention guard for another pack's calls, whose steps it can neither see nor redo."""

import math
import time
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..attention import TOLERANCE, op, verify
from ..attention.backends import pytorch
from ..attention.call import Inputs, Reason
from ..attention.layers import CallGroup, Layer, Verifier
from ..attention.selection import Selector
from ..attention.usage import Usage
from ..runtime import comparing
from ..runtime.guard import Guard
from ..runtime.host import Host
from ..runtime.path import Failure
from ..store import verdicts
from ..store.verdicts import Subject, Verdict
from . import sage_routes, varlen
from .sage_calls import Request
from .sage_routes import AsAsked

# The first calls of a kind are verified: enough for one pass through any model's layers. Later ones are
# picked by the golden ratio, since a fixed stride could meet the same few layers in every step.
FIRST_CALLS, SHARE = 64, 1 / 16
_GOLDEN = (5**0.5 - 1) / 2
_GROUPS_KEPT = 512


@dataclass(slots=True)
class Group:
    """Calls with the same function, sizes and options, in one run."""

    calls: CallGroup
    subject: Subject | None  # remembered once such calls were found wrong too late
    in_doubt: bool = False  # then every call is verified
    count: int = 0
    unverified: int = 0
    layer: Layer | None = None  # how the last verified call was served
    watched: list[Tensor] = field(default_factory=list)  # the largest value of each result since then

    def is_due(self) -> bool:
        self.count += 1
        return self.in_doubt or self.count <= FIRST_CALLS or self.count * _GOLDEN % 1 < SHARE


class SageShield(Guard):
    name, new_usage, needs_trials = "attention", Usage, False

    def __init__(self, host: Host) -> None:
        self._groups: dict[object, Group] = {}
        self._selectors: dict[str, Selector] = {}
        self._verifier = Verifier(self, TOLERANCE)
        self._told = 0.0
        super().__init__(host=host)

    def reset(self) -> None:
        for group in self._groups.values():
            self._read_watched(group)

    def serve(self, request: Request) -> Tensor | tuple[Tensor, Tensor]:
        if request.function.choice == "varlen":
            return self._serve_packed(request)
        if comparing.active():
            return request.answer(request.turned(op.in_windows(_exact, request.inputs())))
        key = request.key()
        group = self._groups.get(key) or self._new_group(key, request, request.inputs())
        layer = group.layer
        if not group.calls.routes:
            out = None
            self.usage.calls[group.calls.reason] += 1
        elif group.is_due() or not (layer and layer.run):
            out = self._verified(group, request)
        else:
            out = self._settled(group, layer, request)
        if out is None:
            request.lse = None
            out = request.turned(_exact(request.inputs(), request.options.get("dropout_p") or 0.0))
            out = out.contiguous()  # as Sage's is, and callers take a `view` of it
        return request.answer(out)

    def _new_group(self, key: object, request: Request, x: Inputs | None) -> Group:
        if len(self._groups) >= _GROUPS_KEPT:
            self._read_watched(self._groups.pop(next(iter(self._groups))))
        routes, reason = self._routes(request, x) if x else ([], Reason("shape", "packed sequences"))
        group = self._groups[key] = Group(CallGroup(routes, reason, request.q.device), None)
        self._recall_doubt(group)
        return group

    def _routes(self, request: Request, x: Inputs) -> tuple[list[sage_routes.Route], Reason]:
        if self.is_held_off:
            return [], Reason("chosen", "left out for a comparison")
        choice = request.function.choice
        if choice not in self._selectors:
            self._selectors[choice] = Selector(choice, None, self)
        with self.host.unrecorded():
            return sage_routes.find(self._selectors[choice], request, x)

    def _recall_doubt(self, group: Group) -> None:
        for route in group.calls.routes[:1]:
            name = f"shield/{route.source.kernel.name}/{route.call.heads}x{route.call.head_size}"
            group.subject = replace(route.source.subject, name=name)
            if verdicts.recall(group.subject):
                group.in_doubt = True
                self.remark("Every call is verified, since an earlier job found a wrong result too late.")

    def _settled(self, group: Group, layer: Layer, request: Request) -> Tensor | None:
        route = layer.routes[0]
        assert layer.run
        try:
            if type(route) is AsAsked:
                out = request.as_asked(not route.source.kernel.smooths_k)
            else:
                out = request.turned(layer.run(request.inputs())).contiguous()
        except Exception as error:
            self.failure_of(route.source, error)
            return self._verified(group, request)
        self._watch(group, layer, out)
        return out

    def _watch(self, group: Group, layer: Layer, out: Tensor) -> None:
        with self.host.unrecorded():
            group.watched.append(verify.largest(out))
        group.unverified += 1
        self.usage.calls[layer.outcome] += 1

    def _verified(self, group: Group, request: Request) -> Tensor | None:
        self._read_watched(group)
        layer = group.calls.new_layer()
        layer.rescale_v = bool(group.layer and group.layer.rescale_v)
        first = next((route for route in layer.routes if not route.broken), None)
        x = request.inputs()
        x.as_asked = lambda overwrites_k: request.turned(request.as_asked(overwrites_k))
        self._verifier.tolerance = sage_routes.tolerance(layer.routes[0])
        with self.host.unrecorded():
            out = self._verifier.serve(layer, x, _exact, alone=True)
        x.as_asked = None
        group.layer = layer
        if not layer.routes or layer.routes[0] is not first:
            group.in_doubt = True
            if getattr(layer.outcome, "code", "") not in ("input-not-finite", "out-of-memory"):
                self._found_late(group, "a verified call failed")
        self.usage.calls[layer.outcome] += 1
        self._tell()
        if out is None or type(layer.routes[0]) is AsAsked:
            return out if out is None else request.turned(out)
        request.lse = None
        return request.turned(out).contiguous()

    def _serve_packed(self, request: Request) -> Tensor:
        """Whole, if each sequence may go to the kernel as it is. Otherwise one by one, as ordinary calls."""
        if not comparing.active():
            key = request.key()
            group = self._groups.get(key) or self._new_group(key, request, None)
            if not group.in_doubt and (out := self._packed_as_asked(group, request)) is not None:
                return out
            group.in_doubt = True
        return varlen.one_by_one(request, self.serve)

    def _packed_as_asked(self, group: Group, request: Request) -> Tensor | None:
        if not group.is_due() and group.layer:
            source = group.layer.routes[0].source
            out = self.run_path(source, lambda: request.as_asked(not source.kernel.smooths_k))
            if not isinstance(out, Failure):
                self._watch(group, group.layer, out)
                return out
        self._read_watched(group)
        parts = varlen.sequences(request)
        lengths = {(x.q.shape, x.k.shape): x for _, x in parts}
        firsts = [self._routes(request, x)[0][:1] for x in lengths.values()]
        failure = "a verified call held a sequence that the kernel mishandles"
        if firsts and all(first and type(first[0]) is AsAsked for first in firsts):
            (route,) = group.calls.routes = firsts[0]
            if group.subject is None:
                self._recall_doubt(group)
            with self.host.unrecorded():
                outcome = self.run_path(
                    route.source, lambda: varlen.verified(request, route, parts, group.count), route.call
                )
            if not isinstance(outcome, Failure) and outcome[1] <= TOLERANCE:
                run, served = route.build()
                group.layer = Layer([route], served, run)
                self.usage.accept(outcome[1])
                self.usage.calls[served] += 1
                self._tell()
                return outcome[0]
            failure = "a verified call failed"
        self._found_late(group, failure)
        return None

    def _read_watched(self, group: Group) -> None:
        watched, group.watched = group.watched, []
        if watched and not math.isfinite(torch.stack(watched).max()):
            group.in_doubt = True
            self._found_late(group, "a call gave NaN or infinity")

    def _found_late(self, group: Group, what: str) -> None:
        if group.unverified and group.subject:
            node = f" in node {self.host.node}" if self.host.node else ""
            said = f"{what}{node}, and {group.unverified} such calls had been returned unverified"
            self.note(group.subject.label, Verdict("shield-found-late", said))
            verdicts.remember(group.subject, Verdict(evidence=said))
            group.unverified = 0

    def _tell(self) -> None:
        if time.monotonic() > self._told + 1:
            self._told = time.monotonic()
            self.progress()


def _exact(x: Inputs, dropout: float = 0.0) -> Tensor:
    return pytorch.exact(x.q, x.k, x.v, x.mask, x.causal, x.scale, x.gqa, dropout)
