"""The conventions of Sage's functions, which drop or misread arguments with no error."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from ..attention import repairs
from ..attention.backends.pytorch import exact, log_sums
from ..attention.call import Inputs, Terms
from ..attention.dispatch import TRAINING, Dispatcher
from .request import Function, Request
from .session import session

_ACCURACY_OPTIONS = ("pv_accum_dtype", "qk_quant_gran", "smooth_v", "per_block_mean")


class Sage(Request):
    __slots__ = ()

    def is_attention(self) -> bool:
        return True

    def serve(self, guard: Dispatcher) -> Any:
        x, dropout = self.inputs(), self.options.get("dropout_p") or 0.0
        out = guard.count(TRAINING) if dropout else guard.serve(x)
        if self.given and out is self.given[0]:
            out = self.given[1]
        elif out is None and self.function.packs:
            return self.one_by_one(guard)
        else:
            self.given = None
            out = exact(x, dropout) if out is None else out
            out = self.to_callers_layout(out).contiguous()  # as Sage's is, and callers take a `view` of it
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

    def run(self, x: Inputs, overwrites_k: bool) -> Tensor:
        q, k, v, options, known = self.q, self.k, self.v, self.options, self.function.defaults
        call = self.function.on_the_cpu if q.is_cpu else self.function.original
        self.given = None
        if not overwrites_k or not (options.get("smooth_k", True) or "smooth_k" not in known):
            result = call(q, k, v, **options)
        elif "sm_scale" in known and "smooth_k" in known:
            # The same sum as the library's own, which that over a copy with other strides need not be.
            tokens = 0 if k.ndim == 3 else 1 if options.get("tensor_layout") == "NHD" else 2
            options = {**options, "smooth_k": False}
            if repairs.can_borrow(k, q, v):
                result = repairs.on_smoothed(k, tokens, lambda k: call(q, k, v, **options))
            else:
                result = call(q, k - k.mean(tokens, True), v, **options)
        else:
            result = call(q, k if repairs.can_borrow(k, q, v) else k.clone(), v, **options)
        out = result[0] if type(result) is tuple else result
        if out.dtype != q.dtype:
            out = out.to(q.dtype)
            result = (out, result[1]) if type(result) is tuple else out
        self.given = self.to_heads_first(out), result
        return self.given[0]

    def inputs(self) -> Inputs:
        option, q, k, v = self.options.get, self.q, self.k, self.v
        if (layout := option("tensor_layout", "HND")) != "HND" or self.function.packs:
            if layout not in ("HND", "NHD"):
                raise ValueError(f"tensor_layout must be HND or NHD, not {layout!r}.")
            q, k, v = map(self.to_heads_first, (q, k, v))
        scale = option("scale") if option("sm_scale") is None else option("sm_scale")
        grouped = q.ndim > 2 and q.shape[-3] != k.shape[-3]
        return Inputs(q, k, v, option("attn_mask"), bool(option("is_causal")), scale, grouped, asked=self)

    def to_callers_layout(self, tensor: Tensor) -> Tensor:
        return tensor.transpose(1, 2) if self.options.get("tensor_layout") == "NHD" else tensor

    def alone(self, x: Inputs, guard: Dispatcher) -> Tensor:
        """On the Triton kernel, whose packed form was asked for."""
        choice = "sage2_fp16_triton" if "sage2_fp16_triton" in session.originals else "sageattention"
        function = _function(choice, session.originals[choice])
        return Sage(function, x.q, x.k, x.v, {"is_causal": x.causal, "sm_scale": x.scale}).serve(guard)


@functools.cache
def _function(choice: str, original: Callable[..., Any]) -> Function:
    return Function(choice, original, Sage)
