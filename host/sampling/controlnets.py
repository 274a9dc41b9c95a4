"""Give a model's ControlNets its attention override. ComfyUI passes them no `transformer_options`."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from ...runtime.swapping import Swap
from .attention_override import KEY, Attention

_OPTIONS = "transformer_options"


def swaps(conds: dict[str, Any], override: Attention) -> list[Swap]:
    """For each of their modules that takes such options."""
    modules = {module for network in _networks(conds) for module in network.modules()}
    return [
        (vars(module), "forward", functools.partial(_with_override, module.forward, place, override))
        for module in modules
        if "forward" not in vars(module) and (place := _place(type(module).forward)) is not None
    ]


def _networks(conds: dict[str, Any]) -> Iterator[Any]:
    for cond in (cond for group in conds.values() for cond in group or ()):
        control = cond.get("control")
        while control is not None:
            if hasattr(getattr(control, "control_model", None), "modules"):
                yield control.control_model
            control = getattr(control, "previous_controlnet", None)


@functools.cache
def _place(forward: Callable[..., Any]) -> int | None:
    names = list(inspect.signature(forward).parameters)[1:]
    return names.index(_OPTIONS) if _OPTIONS in names else None


def _with_override(forward: Any, place: int, override: Attention, /, *args: Any, **kwargs: Any) -> Any:
    if place < len(args):
        return forward(*args[:place], {KEY: override, **(args[place] or {})}, *args[place + 1 :], **kwargs)
    return forward(*args, **{**kwargs, _OPTIONS: {KEY: override, **(kwargs.get(_OPTIONS) or {})}})
