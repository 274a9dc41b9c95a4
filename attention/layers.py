"""What the dispatcher knows of a kind of call, and of each place in a step where one is made."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..runtime.extremes import Noter
from ..runtime.guard import Guard
from ..runtime.run import Place, Run
from ..store import verdicts
from ..store.verdicts import Subject, Verdict
from .backends.base import Attend
from .call import Reason
from .routes import Route, Routes
from .usage import Served

# Calls of one kind that are told apart: where no step is marked, enough for one pass through any model.
FIRST_CALLS, _CALLS_IN_A_STEP = 64, 256
NONE_YET: "Iterator[Layer]" = iter([])


@dataclass(eq=False)
class Layer(Place):
    group: "Group"
    outcome: Served | Reason
    number: int = 0  # of its call among those of its kind in this pass, from 1
    due: bool = False  # Its next settled call is to be compared.
    place: int = 0  # of its route
    route: Route | None = None  # None once there is none left
    attend: Attend | None = None  # set while the layer is settled
    note: Noter | None = None  # for the results of `attend`
    limit: float = math.inf  # of its error
    rescale_v: bool = False
    conditioned: bool = False
    may_condition: bool = True  # until that was tried
    trusts_left: int = 2  # first calls that may free their inputs before they are verified
    next: "Group | None" = None  # of the call that followed its last one
    failures: dict[str, Verdict] = field(default_factory=dict)  # by label, not yet reported

    def go_to(self, place: int | None, reason: Reason) -> None:
        """Leave the present route for this one, or for exact attention."""
        self.route = None if place is None else self.group.routes.at(place)
        self.place, self.attend, self.outcome = place or 0, None, reason
        self.rescale_v = self.conditioned = False

    def found_late(self) -> None:
        if self.group.subject:
            verdicts.remember(self.group.subject, Verdict(evidence="found wrong too late to be done again"))


@dataclass(eq=False)
class Group:
    """Calls with the same sizes, strides, dtypes and options."""

    guard: Guard
    routes: Routes
    device: torch.device
    has_layouts: Callable[[Tensor, Tensor, Tensor], bool]
    options: Hashable
    packed: bool = False
    long: bool = False  # then comparing costs so little beside the call that each is compared
    subject: Subject | None = None  # remembered once such a call was found wrong too late
    careful: bool = False  # then every call is verified before it returns
    has_gradients: bool = False  # if they are enabled. The fast kernels would cut the graph with no error.
    missed: bool = False  # so that calls which cannot be told apart are not alike
    fruitless: int = 0  # tries in a row at conditioning a layer that was within its limit
    cost: float = math.inf
    to_come: Iterator[Layer] = NONE_YET  # the layers that this pass has still to call
    layers: list[Layer] = field(default_factory=list)  # A step's calls come in the same order each time.
    _calls: int = 0
    _rest: Layer | None = None

    def next_layer(self, run: Run, waits: bool, draw: Callable[[list[Layer]], None]) -> Layer:
        """For a call that `to_come` has no layer for: a pass's first, or one beyond the known ones.

        The first draws the lots of all. Spread between a model's kernels, that takes several times as long.
        """
        if self.to_come is NONE_YET:
            self.to_come, self._calls = iter(self.layers.copy()), len(self.layers)
            if self.layers:
                draw(self.layers)
                return next(self.to_come)
        run.read_if_full()
        layer = self._further_layer(run, waits)
        layer.number = self._calls = self._calls + 1
        draw([layer])
        return layer

    def _further_layer(self, run: Run, waits: bool) -> Layer:
        if len(self.layers) < (_CALLS_IN_A_STEP if run.has_steps else FIRST_CALLS):
            self.layers.append(layer := self._new_layer())
            return layer
        if waits or self.missed:
            return self._new_layer()
        if not self._rest:
            self._rest = self._new_layer()
            self._rest.shared = True
        return self._rest

    def _new_layer(self) -> Layer:
        return Layer(self.guard, self, self.routes.reason, route=self.routes.at(0))
