"""A ComfyUI VAE whose encodes and decodes go through the guard."""

import copy
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import comfy.sd
import torch

from ...faults import say
from ...vae import METHODS
from ...vae.guard import VAEGuard
from .call import ComfyCall
from .copies import Copies


@dataclass(frozen=True)
class _Wrapping:
    guard: VAEGuard
    copies: Copies
    kind: type  # the VAE's own class
    replaced: dict[str, Any]  # methods that another pack had put on the object


def guarded(vae: Any, guard: VAEGuard, copies: Copies | None = None) -> Any:
    """A shallow copy that shares the weights. Of two guards in a row, the later one counts."""
    if not (
        isinstance(vae, comfy.sd.VAE) and isinstance(getattr(vae, "first_stage_model", None), torch.nn.Module)
    ):
        guard.remark(say("vae.foreign"))
        return vae
    result = _plain(vae)
    replaced = {name: vars(result).pop(name) for name in METHODS if name in vars(result)}
    kind: type = type(result)
    result._accelguard = _Wrapping(guard, copies or Copies(), kind, replaced)
    result.__class__ = _guarded_class(kind)
    return result


def _plain(vae: Any) -> Any:
    """An unguarded copy. Made for each call, since later nodes may swap the patcher or the device."""
    plain = copy.copy(vae)
    plain._accelguard_plain = True  # so that the switch for every VAE leaves it alone
    if wrapping := vars(plain).pop("_accelguard", None):
        plain.__class__ = wrapping.kind
        for name in METHODS:  # A later pack's method has already run, and has called ours.
            vars(plain).pop(name, None)
        vars(plain).update(wrapping.replaced)
    return plain


@functools.cache
def _guarded_class(kind: type) -> type:
    return type(kind.__name__, (kind,), {name: _guarded_method(name) for name in METHODS})


def _guarded_method(name: str) -> Callable[..., Any]:
    stock = inspect.signature(getattr(comfy.sd.VAE, name))

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        wrapping, vae = self._accelguard, _plain(self)
        try:
            _, source, *options = stock.bind(vae, *args, **kwargs).arguments.items()
            call = ComfyCall(vae, name, source[1], dict(options), wrapping.copies)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            call = None  # The call is not one that the stock VAE takes; it has the better message.
        if call is None:
            with wrapping.guard.running():
                wrapping.guard.remark(say("vae.unusual-call", name=name))
                return getattr(vae, name)(*args, **kwargs)
        return wrapping.guard.serve(call)

    return method
