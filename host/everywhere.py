""" "Accelerate every model": give the guards, with their defaults, to models and VAEs that have no node."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import comfy.model_patcher
import comfy.samplers
import comfy.sd
from comfy.patcher_extension import WrappersMP

from ..runtime.swapping import swapped
from ..store import settings
from .jobs import prompts
from .shielding import host_of_running_node

_VAE_METHODS = ("encode", "decode", "encode_tiled", "decode_tiled")

_on: dict[str, bool] = {}
_wrapped: set[tuple[type, str]] = set()
_copies: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()


def apply() -> None:
    """Follow the settings. Until a switch is first on, ComfyUI's classes are left alone."""
    _on.update(settings.read())
    if _on["attention"] or _on["compile"]:
        prepare()
    for name in _VAE_METHODS if _on["vae"] else ():
        _wrap(comfy.sd.VAE, name, _code)


def prepare() -> None:
    _wrap(comfy.samplers.CFGGuider, "sample", _sample)


def _wrap(owner: type, name: str, ours: Callable[..., Any]) -> None:
    if (owner, name) not in _wrapped:
        _wrapped.add((owner, name))
        stock = getattr(owner, name)
        setattr(owner, name, functools.wraps(stock)(lambda *args, **kwargs: ours(stock, *args, **kwargs)))


def _sample(stock: Callable[..., Any], guider: Any, /, *args: Any, **kwargs: Any) -> Any:
    model = guider.model_patcher
    options = guider.model_options.get("transformer_options", {})
    part = prompts.running().part
    on = part.everywhere if part else {name for name in _on if _on[name]}
    attend = "attention" in on and options.get("optimized_attention_override") is None
    compiles = "compile" in on and not _is_compiled(model)
    if not (attend or compiles):
        return stock(guider, *args, **kwargs)
    from ..compile.guard import CompileGuard
    from .sampling import attention, compile

    model, host = model.clone(), host_of_running_node()
    model.model_options = comfy.model_patcher.create_model_options_clone(guider.model_options)
    if attend:
        attention.attach(model, attention.guard_for(model, host, must_be_reached=False))
    if compiles:
        compile.attach(model, CompileGuard(host=host, wait=False))
    changes = {"model_patcher": model, "model_options": model.model_options}
    with swapped((vars(guider), name, value) for name, value in changes.items()):
        return stock(guider, *args, **kwargs)


def _is_compiled(model: Any) -> bool:
    """By a node of ours, of ComfyUI's, or of another pack's."""
    modules = (*model.object_patches.values(), *model.model.modules())
    by_wrapper = model.get_wrappers(WrappersMP.APPLY_MODEL, "torch.compile")
    return bool(by_wrapper) or any(type(module).__name__ == "OptimizedModule" for module in modules)


def _code(stock: Callable[..., Any], vae: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = stock.__name__
    # The guard calls the VAE's method anew, so one that a subclass or a patch has wrapped would run twice.
    own = getattr(getattr(vae, name), "__func__", None) is getattr(comfy.sd.VAE, name)
    if not (_on["vae"] and own) or "_accelguard_plain" in vars(vae):
        return stock(vae, *args, **kwargs)
    from ..vae.guard import VAEGuard
    from .vae.copies import Copies
    from .vae.wrapper import guarded

    result = guarded(vae, VAEGuard(host=host_of_running_node()), _copies.setdefault(vae, Copies()))
    return stock(vae, *args, **kwargs) if result is vae else getattr(result, name)(*args, **kwargs)
