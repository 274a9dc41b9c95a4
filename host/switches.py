"""The sidebar's switches: give the guards, with their defaults, to models and VAEs that have no node."""

from collections.abc import Callable
from typing import Any

import comfy.model_patcher
import comfy.samplers
import comfy.sd
from comfy.patcher_extension import WrappersMP

from ..runtime.swapping import swapped
from ..store import settings
from .jobs import prompts
from .jobs.node_status import host_of_running_node


def sample(stock: Callable[..., Any], guider: Any, /, *args: Any, **kwargs: Any) -> Any:
    model = guider.model_patcher
    part = prompts.running().part
    wanted = part.everywhere if part else {name for name, on in settings.read().items() if on}
    attend = "attention" in wanted and not model.get_wrappers(WrappersMP.OUTER_SAMPLE, "accelguard.attention")
    compiles = "compile" in wanted and not _is_compiled(model)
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


def code(stock: Callable[..., Any], vae: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = stock.__name__
    # The guard calls the VAE's method anew, so one that a subclass or a patch has wrapped would run twice.
    own = getattr(getattr(vae, name), "__func__", None) is getattr(comfy.sd.VAE, name)
    if not own or "_accelguard_plain" in vars(vae):
        return stock(vae, *args, **kwargs)
    from ..vae.guard import VAEGuard
    from .vae.copies import Copies
    from .vae.wrapper import guarded

    copies = vars(vae).setdefault("_accelguard_copies", Copies())
    result = guarded(vae, VAEGuard(host=host_of_running_node()), copies)
    return stock(vae, *args, **kwargs) if result is vae else getattr(result, name)(*args, **kwargs)
