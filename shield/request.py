"""A call to a library's attention, as it was made, on its way through the dispatcher."""

import inspect
import itertools
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..attention.backends import base, pytorch
from ..attention.call import Inputs, Reason, Terms, call_of
from ..attention.dispatch import Dispatcher
from .session import session

# Where a pack has assigned Sage to `F.scaled_dot_product_attention`, callers place them in this order.
PYTORCHS_ORDER = ("attn_mask", "dropout_p", "is_causal", "scale")
# None unless Dynamo looks at this thread's frames. It is private; without it, Dynamo's being loaded counts.
_dynamos_hook = getattr(
    torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: sys.modules.get("torch._dynamo")
)


class _Thread(threading.local):
    busy = False  # A repaired call may come back through another pack's wrapper around ours.


def by_name(names: Sequence[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All arguments after q, k and v."""
    if not args:
        return kwargs
    order = PYTORCHS_ORDER if names[0] == "tensor_layout" and not isinstance(args[0], str) else names
    if len(args) > len(order):
        raise TypeError(f"It takes at most {len(order) + 3} arguments by position.")
    return dict(**{order[place]: value for place, value in enumerate(args)}, **kwargs)


class Function:
    """One of a library's functions. `choice` names the dispatcher's kernels that may serve its calls."""

    _thread = _Thread()

    def __init__(self, choice: str, original: Callable[..., Any], convention: "type[Request]") -> None:
        self.choice, self.original, self.convention = choice, original, convention
        self.on_the_cpu = base.on_the_cpu(original)
        self.packs = choice.endswith("varlen")
        self.defaults = {name: p.default for name, p in inspect.signature(original).parameters.items()}
        self.extras = convention.extras  # what follows the result in a tuple, as last seen
        self._names = tuple(self.defaults)[3:]
        self._untraced: Callable[..., Any] | None = None
        self._bounds: dict[str, tuple[Callable[[], Any], list[int]]] = {}

    def call(self, q: Tensor, k: Tensor, v: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Below a frame that it has skipped, Dynamo would trace the guard. Importing it takes seconds.
        if not is_dynamo_compiling() and _dynamos_hook() is None:
            return self._call(q, k, v, args, kwargs)
        self._untraced = self._untraced or torch.compiler.disable(self._call)
        return self._untraced(q, k, v, args, kwargs)

    def bounds(self, name: str, tensor: Tensor, fresh: bool) -> list[int]:
        """Of packed sequences. Every block of a step gets the same tensor, which is read only once."""
        if fresh or name not in self._bounds or self._bounds[name][0]() is not tensor:
            self._bounds[name] = weakref.ref(tensor), tensor.tolist()
        return self._bounds[name][1]

    def _call(self, q: Tensor, k: Tensor, v: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (thread := self._thread).busy:
            return self.original(q, k, v, *args, **kwargs)
        thread.busy = True
        try:
            request = self.convention(self, q, k, v, by_name(self._names, args, kwargs))
            if request.is_attention():
                return request.serve(session.guard(Dispatcher))
        except Exception as error:
            return session.let_through(Dispatcher, error, lambda: self.original(q, k, v, *args, **kwargs))
        finally:
            thread.busy = False
        return self.original(q, k, v, *args, **kwargs)


@dataclass(slots=True)
class Request:
    """It is the dispatcher's `Asked`. A subclass is one library's convention."""

    function: Function
    q: Tensor
    k: Tensor
    v: Tensor
    options: dict[str, Any]
    given: tuple[Tensor, Any] | None = None  # the library's last result: for the dispatcher, and as it came

    # What the library calls them. Any other option must have its default, or be one that changes no result.
    mask: ClassVar[str] = ""
    causal: ClassVar[str] = ""
    scale: ClassVar[str] = "scale"
    harmless: ClassVar[tuple[str, ...]] = ()
    heads_first: ClassVar[bool] = False
    extras: ClassVar[tuple[bool, ...]] = ()  # True for the log sums, and False for None

    def is_attention(self) -> bool:
        """Else the guard could not judge its result, and the call goes straight on.

        So does a language model's single query, each of which would be a new kind of call.
        """
        known, option, q, k = self.function.defaults, self.options.get, self.q, self.k
        for name, value in self.options.items():
            read = name in (self.mask, self.causal, self.scale) or name in self.harmless
            if not read and (isinstance(value, Tensor) or name not in known or value != known[name]):
                return False
        if self.function.packs:
            alike = option("cu_seqlens_q") is option("cu_seqlens_k")
            usual = q.ndim == 3 and all(option(f"cu_seqlens_{name}") is not None for name in "qk")
        else:
            tokens = 2 if self.heads_first else 1
            usual = q.ndim == k.ndim == 4 and q.shape[tokens] > 1 and q.shape[3] <= 256
            alike = usual and q.shape[tokens] == k.shape[tokens]  # Libraries align other causal calls apart.
        masks = isinstance(option(self.mask), Tensor | None) and (alike or not option(self.causal))
        trains = torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or self.v.requires_grad)
        return usual and masks and not trains and k.shape == self.v.shape and q.element_size() in (2, 4)

    def serve(self, guard: Dispatcher) -> Any:
        out = guard.serve(x := self.inputs())
        if self.given and out is self.given[0]:
            return self.given[1]
        self.given = None
        if out is None and self.function.packs:
            out = self.one_by_one(guard)
        elif out is None and isinstance(call_of(x), Reason):
            return self.function.original(self.q, self.k, self.v, **self.options)
        else:
            out = self.to_callers_layout(pytorch.exact(x) if out is None else out).contiguous()
        if not self.function.extras:
            return out
        has_sums = not self.function.packs
        return out, *(pytorch.log_sums(x) if sums and has_sums else None for sums in self.function.extras)

    def key(self) -> Hashable:
        return self.function

    def terms(self) -> Terms:
        return Terms(self.function.choice, {}, understood=True, plain=True)

    def sequences(self, fresh: bool = False) -> list[tuple[int, Inputs]] | None:
        if not self.function.packs:
            return None
        names = ("cu_seqlens_q", "cu_seqlens_k")
        bounds = (itertools.pairwise(self.function.bounds(name, self.options[name], fresh)) for name in names)
        x, found = self.inputs(), []
        for (first, last), (start, end) in zip(*bounds, strict=True):
            if first < last and start < end:
                found.append(
                    (first, x.using(x.q[:, :, first:last], x.k[:, :, start:end], x.v[:, :, start:end]))
                )
        return found

    def run(self, x: Inputs, overwrites_k: bool) -> Tensor:
        """The library's own result for these arguments."""
        self.given = None
        result = out = self.function.original(self.q, self.k, self.v, **self.options)
        self.function.extras = ()
        if type(result) is tuple:
            out, self.function.extras = result[0], tuple(extra is not None for extra in result[1:])
        self.given = self.to_heads_first(out), result
        return self.given[0]

    def inputs(self) -> Inputs:
        """As the caller meant them. The libraries take grouped keys without being told."""
        option, (q, k, v) = self.options.get, map(self.to_heads_first, (self.q, self.k, self.v))
        causal = bool(option(self.causal))
        return Inputs(q, k, v, option(self.mask), causal, option(self.scale), gqa=True, asked=self)

    def to_heads_first(self, tensor: Tensor) -> Tensor:
        return tensor.transpose(0, 1)[None] if self.function.packs else self.to_callers_layout(tensor)

    def to_callers_layout(self, tensor: Tensor) -> Tensor:
        return tensor if self.heads_first else tensor.transpose(1, 2)

    def one_by_one(self, guard: Dispatcher) -> Tensor:
        self.given, out = None, self.q.new_zeros(self.q.shape)
        for first, x in self.sequences(fresh=True) or ():
            out[first : first + x.q.shape[2]] = self.alone(x, guard)[0].transpose(0, 1)
        return out

    def alone(self, x: Inputs, guard: Dispatcher) -> Tensor:
        """One of a packed call's sequences."""
        return pytorch.exact(x)
