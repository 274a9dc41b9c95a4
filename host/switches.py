"""The sidebar's switches: give the guards, with their defaults, to models and VAEs that have no node."""

from collections.abc import Callable
from typing import Any

import comfy.model_patcher
import comfy.samplers
import comfy.sd
import torch
from comfy.patcher_extension import WrappersMP

from ..faults import errors, say
from ..runtime import causes
from ..runtime.not_finite import bad_items
from ..runtime.swapping import swapped
from ..store.verdicts import CONTEXT_LOST
from .jobs import prompts
from .jobs.node_status import host_of_running_node
from .jobs.remarks import Recovery
from .recovery.cures import LADDERS

OPT_OUT = "accelguard.opt_out"  # a model's attachment: the switches that are to leave it alone


def sample(stock: Callable[..., Any], guider: Any, /, *args: Any, **kwargs: Any) -> Any:
    model = guider.model_patcher
    job, refused = prompts.running(), model.get_attachment(OPT_OUT) or frozenset()
    wanted = (job.part.everywhere if job.part else {name for name, on in job.on.items() if on}) - refused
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
    """With the switch the guard comes first. Under the shield it takes over once the usual way has failed."""
    name, on = stock.__name__, prompts.running().on
    # The guard calls the VAE's method anew, so one that a subclass or a patch has wrapped would run twice.
    own = getattr(getattr(vae, name), "__func__", None) is getattr(comfy.sd.VAE, name)
    if not (own and on) or "_accelguard_plain" in vars(vae):
        return stock(vae, *args, **kwargs)
    from ..vae.guard import LIBRARY_WORDS, VAEGuard
    from .vae.copies import Copies
    from .vae.wrapper import guarded

    failed: set[str] = vars(vae).get("_accelguard_failed", set())
    if is_first := not (on["vae"] or name in failed):
        try:
            result, sources = stock(vae, *args, **kwargs), (*args, *kwargs.values())
            if not _holds_nan(result) or any(map(_holds_nan, sources)):
                return result
            del result
        except Exception as error:
            # Memory is cured for the whole node, and any other error is the call's own.
            said = errors.headline(error)
            is_the_devices = LIBRARY_WORDS.search(said) and not errors.is_out_of_memory(error)
            if not is_the_devices or causes.of_error(error, "").fault in (*CONTEXT_LOST, *LADDERS):
                raise
    copies = vars(vae).setdefault("_accelguard_copies", Copies())
    safer = guarded(vae, VAEGuard(host=host_of_running_node()), copies)
    result = stock(vae, *args, **kwargs) if safer is vae else getattr(safer, name)(*args, **kwargs)
    if is_first:
        vars(vae)["_accelguard_failed"] = {*failed, name}
        Recovery().tell(say("recovery.vae"), rescues=1)
    return result


def _holds_nan(value: Any) -> bool:
    return type(value) is torch.Tensor and bool(bad_items(value))
