"""The conventions of Sage's functions, which drop or misread arguments with no error."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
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
_FORMS_KEPT = 512


@dataclass(frozen=True, slots=True)
class _Form:
    """What follows from a call's options. A model gives the same ones thousands of times."""

    key: Hashable
    as_they_are: bool  # Q, K and V are laid out as the dispatcher takes them.
    scale: str  # the option that holds it
    dropout: float
    gives_sums: bool
    smooths: bool
    can_leave_smoothing: bool
    tokens: int  # their dimension


_forms: dict[Hashable, _Form] = {}


def _form_of(function: Function, options: dict[str, Any]) -> _Form:
    key = function, *((name, Tensor if isinstance(x, Tensor) else x) for name, x in options.items())
    if form := _forms.get(key):
        return form
    option, known = options.get, function.defaults
    if (layout := option("tensor_layout", "HND")) not in ("HND", "NHD"):
        raise ValueError(f"tensor_layout must be HND or NHD, not {layout!r}.")
    if len(_forms) >= _FORMS_KEPT:
        _forms.clear()
    form = _forms[key] = _Form(
        key,
        as_they_are=layout == "HND" and not function.packs,
        scale="scale" if option("sm_scale") is None else "sm_scale",
        dropout=option("dropout_p") or 0.0,
        gives_sums=bool(option("return_lse")),
        smooths=option("smooth_k", True) or "smooth_k" not in known,
        can_leave_smoothing="sm_scale" in known and "smooth_k" in known,
        tokens=0 if function.packs else 1 if layout == "NHD" else 2,
    )
    return form


class Sage(Request):
    __slots__ = ("form",)

    def is_attention(self) -> bool:
        return True

    def serve(self, guard: Dispatcher) -> Any:
        function, options = self.function, self.options
        form = self.form = _forms.get((function, *options.items())) or _form_of(function, options)
        x = self.inputs()
        out = guard.count(TRAINING) if form.dropout else guard.serve(x)
        if (given := self.given) and out is given[0]:
            out = given[1]
        elif out is None and function.packs:
            return self.one_by_one(guard)
        else:
            self.given = None
            out = exact(x, form.dropout) if out is None else out
            out = self.to_callers_layout(out).contiguous()  # as Sage's is, and callers take a `view` of it
        return (out, log_sums(x)) if form.gives_sums and type(out) is not tuple else out

    def key(self) -> Hashable:
        return self.form.key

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
        q, k, v = self.q, self.k, self.v
        call, form = self.function.on_the_cpu if q.is_cpu else self.function.original, self.form
        self.given = None
        if not (overwrites_k and form.smooths):
            result = call(q, k, v, **self.options)
        elif form.can_leave_smoothing:
            # The same sum as the library's own, which that over a copy with other strides need not be.
            options = {**self.options, "smooth_k": False}
            if repairs.can_borrow(k, q, v):
                result = repairs.on_smoothed(k, form.tokens, lambda k: call(q, k, v, **options))
            else:
                result = call(q, k.sub(k.mean(form.tokens, True)), v, **options)
        else:
            result = call(q, k if repairs.can_borrow(k, q, v) else k.clone(), v, **self.options)
        out = result[0] if type(result) is tuple else result
        if out.dtype != q.dtype:
            out = out.to(q.dtype)
            result = (out, result[1]) if type(result) is tuple else out
        if not form.as_they_are:
            out = self.to_heads_first(out)
        self.given = out, result
        return out

    def inputs(self) -> Inputs:
        q, k, v = self.q, self.k, self.v
        form, options = self.form, self.options
        if not form.as_they_are:
            q, k, v = map(self.to_heads_first, (q, k, v))
        causal = bool(options.get("is_causal"))
        return Inputs(q, k, v, options.get("attn_mask"), causal, options.get(form.scale), True, None, self)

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
