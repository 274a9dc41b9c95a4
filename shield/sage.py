"""Read a call to one of Sage's functions, in any of its conventions, and hand it to the dispatcher."""

import functools
import inspect
import itertools
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..attention import repairs
from ..attention.backends.base import said_to_be_cuda
from ..attention.backends.pytorch import exact, log_sums
from ..attention.call import Inputs, Terms
from ..attention.dispatch import TRAINING, Dispatcher
from .session import session

# Where a pack has assigned Sage to `F.scaled_dot_product_attention`, callers place them in this order.
_PYTORCHS_ORDER = ("attn_mask", "dropout_p", "is_causal", "scale")
_ACCURACY_OPTIONS = ("pv_accum_dtype", "qk_quant_gran", "smooth_v", "per_block_mean")


class _Thread(threading.local):
    busy = False  # A repaired call may come back through another pack's wrapper around ours.


def by_name(names: Sequence[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All arguments after q, k and v."""
    if not args:
        return kwargs
    order = _PYTORCHS_ORDER if names[0] == "tensor_layout" and not isinstance(args[0], str) else names
    if len(args) > len(order):
        raise TypeError(f"It takes at most {len(order) + 3} arguments by position.")
    return dict(**{order[place]: value for place, value in enumerate(args)}, **kwargs)


class Function:
    """One of the library's functions."""

    _thread = _Thread()

    def __init__(self, choice: str, original: Callable[..., Any]) -> None:
        self.choice, self.original = choice, original
        self.defaults = {name: p.default for name, p in inspect.signature(original).parameters.items()}
        self._names = tuple(self.defaults)[3:]
        self._untraced: Callable[..., Any] | None = None
        self._bounds: dict[str, tuple[Callable[[], Any], list[int]]] = {}

    def call(self, q: Tensor, k: Tensor, v: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Below a frame that it has skipped, Dynamo would trace the guard. Importing it takes seconds.
        if self._untraced is None and "torch._dynamo" in sys.modules:
            self._untraced = torch.compiler.disable(self._call)
        return (self._untraced or self._call)(q, k, v, args, kwargs)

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
            return Request(self, q, k, v, by_name(self._names, args, kwargs)).serve(session.guard(Dispatcher))
        except Exception as error:
            return session.let_through(Dispatcher, error, lambda: self.original(q, k, v, *args, **kwargs))
        finally:
            thread.busy = False


function_for = functools.cache(Function)


@dataclass(slots=True)
class Request:
    """One call, as it was made. It is the dispatcher's `Asked`."""

    function: Function
    q: Tensor
    k: Tensor
    v: Tensor
    options: dict[str, Any]
    given: tuple[Tensor, Any] | None = None  # the library's last result: for the dispatcher, and as it came

    def serve(self, guard: Dispatcher) -> Any:
        x, dropout = self._inputs(), self.options.get("dropout_p") or 0.0
        out = guard.count(TRAINING) if dropout else guard.serve(x)
        if self.given and out is self.given[0]:
            out = self.given[1]
        elif out is None and self.function.choice == "varlen":
            return self._one_by_one(guard)
        else:
            self.given = None
            out = exact(x, dropout) if out is None else out
            out = self._to_callers_layout(out).contiguous()  # as Sage's is, and callers take a `view` of it
        return (out, log_sums(x)) if self.options.get("return_lse") and type(out) is not tuple else out

    def key(self) -> Hashable:
        options = self.options
        return self.function, *options, *[None if isinstance(x, Tensor) else x for x in options.values()]

    def terms(self) -> Terms:
        known, options = self.function.defaults, self.options
        given = [name for name in ("attn_mask", "scale", "sm_scale") if options.get(name) is not None]
        given += ["tensor_layout"] * (options.get("tensor_layout") == "NHD")
        mask = options.get("attn_mask")
        understood = (
            ("kwargs" in known or options.keys() <= known.keys())
            and (mask is None or mask.dtype == torch.bool)  # Sage 2's Triton kernel reads a bias in base 2.
            and all(name in known for name in given)
        )
        plain = options.get("smooth_k", True) and not any(name in known for name in _ACCURACY_OPTIONS)
        settings = {name: x for name, x in (known | options).items() if not isinstance(x, Tensor)}
        return Terms(self.function.choice, settings, understood, plain)

    def sequences(self, fresh: bool = False) -> list[tuple[int, Inputs]] | None:
        if self.function.choice != "varlen":
            return None
        names = ("cu_seqlens_q", "cu_seqlens_k")
        bounds = (itertools.pairwise(self.function.bounds(name, self.options[name], fresh)) for name in names)
        x, found = self._inputs(), []
        for (first, last), (start, end) in zip(*bounds, strict=True):
            if first < last and start < end:
                found.append(
                    (first, x.using(x.q[:, :, first:last], x.k[:, :, start:end], x.v[:, :, start:end]))
                )
        return found

    def run(self, overwrites_k: bool) -> Tensor:
        """The library's own result for these arguments."""
        q, k, v, options, known = self.q, self.k, self.v, self.options, self.function.defaults
        call = self.function.original
        self.given = None
        if not overwrites_k or not (options.get("smooth_k", True) or "smooth_k" not in known):
            result = call(said_to_be_cuda(q), k, v, **options)
        elif "sm_scale" in known and "smooth_k" in known:
            # The same sum as the library's own, which that over a copy with other strides need not be.
            tokens = 0 if k.ndim == 3 else 1 if options.get("tensor_layout") == "NHD" else 2
            options, borrow = {**options, "smooth_k": False}, repairs.can_borrow(k, q, v)
            result = repairs.on_smoothed(
                k, tokens, borrow, lambda k: call(said_to_be_cuda(q), k, v, **options)
            )
        else:
            result = call(said_to_be_cuda(q), k if repairs.can_borrow(k, q, v) else k.clone(), v, **options)
        out = result[0] if type(result) is tuple else result
        if type(out) is not type(v) or out.dtype != q.dtype:
            out = out.as_subclass(Tensor).to(q.dtype)
            result = (out, result[1].as_subclass(Tensor)) if type(result) is tuple else out
        self.given = self._to_heads_first(out), result
        return self.given[0]

    def _inputs(self) -> Inputs:
        """As the caller meant them. Sage takes grouped keys without being told."""
        option, q, k, v = self.options.get, self.q, self.k, self.v
        if (layout := option("tensor_layout", "HND")) != "HND" or self.function.choice == "varlen":
            if layout not in ("HND", "NHD"):
                raise ValueError(f"tensor_layout must be HND or NHD, not {layout!r}.")
            q, k, v = map(self._to_heads_first, (q, k, v))
        scale = option("scale") if option("sm_scale") is None else option("sm_scale")
        grouped = q.ndim > 2 and q.shape[-3] != k.shape[-3]
        return Inputs(q, k, v, option("attn_mask"), bool(option("is_causal")), scale, grouped, asked=self)

    def _to_heads_first(self, tensor: Tensor) -> Tensor:
        if self.function.choice == "varlen":
            return tensor.transpose(0, 1)[None]
        return self._to_callers_layout(tensor)

    def _to_callers_layout(self, tensor: Tensor) -> Tensor:
        return tensor.transpose(1, 2) if self.options.get("tensor_layout") == "NHD" else tensor

    def _one_by_one(self, guard: Dispatcher) -> Tensor:
        """On the Triton kernel, whose packed form was asked for."""
        self.given = None
        choice = "sage2_fp16_triton" if "sage2_fp16_triton" in session.originals else "sageattention"
        function, out = function_for(choice, session.originals[choice]), self.q.new_zeros(self.q.shape)
        for first, x in self.sequences(fresh=True) or ():
            part = Request(function, x.q, x.k, x.v, {"is_causal": x.causal, "sm_scale": x.scale}).serve(guard)
            out[first : first + x.q.shape[2]] = part[0].transpose(0, 1)
        return out
