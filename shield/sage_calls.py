"""Read a call to one of Sage's functions, in any of its conventions, and hand it to the guard."""

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..attention.backends.base import said_to_be_cuda
from ..attention.call import Inputs
from .session import session

# Where a pack has assigned Sage to `F.scaled_dot_product_attention`, callers place them in this order.
_PYTORCHS_ORDER = ("attn_mask", "dropout_p", "is_causal", "scale")
_SCORES_AT_ONCE = 2**24


class _Thread(threading.local):
    busy = False  # A repaired call may come back through another pack's wrapper around ours.


_thread = _Thread()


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

    def __init__(self, choice: str, original: Callable[..., Any]) -> None:
        from .sage import SageShield

        self.choice, self.original, self._kind = choice, original, SageShield
        self.defaults = {name: p.default for name, p in inspect.signature(original).parameters.items()}
        self._names = tuple(self.defaults)[3:]
        self._untraced: Callable[..., Any] | None = None

    def call(self, q: Tensor, k: Tensor, v: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Below a frame that it has skipped, Dynamo would trace the guard. Importing it takes seconds.
        if self._untraced is None and "torch._dynamo" in sys.modules:
            self._untraced = torch.compiler.disable(self._call)
        return (self._untraced or self._call)(q, k, v, args, kwargs)

    def _call(self, q: Tensor, k: Tensor, v: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _thread.busy:
            return self.original(q, k, v, *args, **kwargs)
        _thread.busy = True
        try:
            request = Request(self, q, k, v, by_name(self._names, args, kwargs))
            return session.guard(self._kind).serve(request)
        except Exception as error:
            return session.let_through(self._kind, error, lambda: self.original(q, k, v, *args, **kwargs))
        finally:
            _thread.busy = False


function_for = functools.cache(Function)


@dataclass(slots=True)
class Request:
    """One call, as it was made."""

    function: Function
    q: Tensor
    k: Tensor
    v: Tensor
    options: dict[str, Any]
    lse: Tensor | None = None  # if it was asked for, and the library gave it

    def key(self) -> object:
        """Equal for calls that are served alike."""
        q, k, v = self.q, self.k, self.v
        options = [(x.shape, x.dtype) if isinstance(x, Tensor) else x for x in self.options.values()]
        return (
            self.function, q.shape, k.shape, v.shape, q.stride(), k.stride(), v.stride(), q.dtype, k.dtype,
            v.dtype, (q.storage_offset() | k.storage_offset() | v.storage_offset()) & 7, q.device,
            torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad),
            *self.options, *options,
        )  # fmt: skip

    def inputs(self) -> Inputs:
        """As the caller meant them. Sage takes grouped keys without being told."""
        option = self.options.get
        if option("tensor_layout", "HND") not in ("HND", "NHD"):
            raise ValueError(f"tensor_layout must be HND or NHD, not {option('tensor_layout')!r}.")
        scale = option("scale") if option("sm_scale") is None else option("sm_scale")
        q, k, v = map(self.turned, (self.q, self.k, self.v))
        grouped = q.ndim > 2 and q.shape[-3] != k.shape[-3]
        return Inputs(q, k, v, option("attn_mask"), bool(option("is_causal")), scale, grouped)

    def turned(self, tensor: Tensor) -> Tensor:
        """From the caller's layout to the guard's, or back."""
        return tensor.transpose(1, 2) if self.options.get("tensor_layout") == "NHD" else tensor

    def is_understood(self) -> bool:
        """Whether the function reads every argument that decides the result."""
        known, options = self.function.defaults, self.options
        if "kwargs" not in known and not options.keys() <= known.keys():
            return False
        # Sage 2's Triton kernel reads a bias in base 2.
        if (mask := options.get("attn_mask")) is not None and mask.dtype != torch.bool:
            return False
        given = [name for name in ("attn_mask", "scale", "sm_scale") if options.get(name) is not None]
        given += ["tensor_layout"] * (options.get("tensor_layout") == "NHD")
        return all(name in known for name in given)

    def as_asked(self, overwrites_k: bool) -> Tensor:
        """The library's own result for these arguments. The caller's k stays as it is."""
        q, k, options, known = self.q, self.k, self.options, self.function.defaults
        if overwrites_k and options.get("smooth_k", True) and "sm_scale" in known:
            # The same sum as the library's own, which that over a copy with other strides need not be.
            tokens = 0 if k.ndim == 3 else 1 if options.get("tensor_layout") == "NHD" else 2
            k, options = k - k.mean(tokens, True), {**options, "smooth_k": False}
        elif overwrites_k and (options.get("smooth_k", True) or "smooth_k" not in known):
            k = k.clone()
        out = self.function.original(said_to_be_cuda(q) if q.is_cpu else q, k, self.v, **options)
        if type(out) is tuple:
            out, self.lse = out
        out = out if type(out) is Tensor else out.as_subclass(Tensor)
        return out if out.dtype == q.dtype else out.to(q.dtype)

    def answer(self, out: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        if not self.options.get("return_lse"):
            return out
        return out, _log_sums(self.inputs()) if self.lse is None else self.lse.as_subclass(Tensor)


def _log_sums(x: Inputs) -> Tensor:
    """The logarithm of each query's softmax denominator, a few queries at a time."""
    (batch, heads, queries, size), keys = x.q.shape, x.k.shape[2]
    k = x.k.float().repeat_interleave(heads // x.k.shape[1], 1).mT
    mask = None if x.mask is None else x.mask.expand(batch, heads, queries, keys)
    parts = []
    for rows in torch.arange(queries, device=k.device).split(_SCORES_AT_ONCE // (batch * heads * keys) + 1):
        scores = x.q[:, :, rows].float() @ k * (size**-0.5 if x.scale is None else x.scale)
        if x.causal:
            scores.masked_fill_(rows[:, None] < torch.arange(keys, device=k.device), -torch.inf)
        if mask is not None:
            scores += mask[:, :, rows].float().log() if mask.dtype == torch.bool else mask[:, :, rows]
        parts.append(scores.logsumexp(3))
    return torch.cat(parts, 2)
