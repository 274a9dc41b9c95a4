"""Put a model's sampling under the compile guard."""

import inspect
from typing import Any

from comfy.patcher_extension import WrappersMP

from ..compile.guard import CompileGuard
from ..faults import errors
from ..isolation.verdicts import Verdict

# ComfyUI's own key, so that compile nodes replace one another.
_KEY = "torch.compile"


def guarded_clone(model: Any, guard: CompileGuard) -> tuple[Any, bool]:
    """The patched clone, and False if the node must run again before anything can be compiled."""
    # The toolchain comes first, because a model that has left dynamic VRAM does not get it back.
    compiles = guard.begin(model.load_device)
    if not compiles:
        guard.life.host.report(guard.status())
    guard.end()
    clone, obstacle = _clone(model, leave_dynamic_vram=compiles)

    def each_step(executor: Any, *args: Any, **kwargs: Any) -> Any:
        network = executor.class_obj.diffusion_model
        # `forward` runs wrappers such as step caches, which keep state and are best left outside a graph.
        entry = "_forward" if hasattr(network, "_forward") else "forward"
        with guard.compiled(network, entry, _patched_on_the_fly):
            return executor(*args, **kwargs)

    def sample(executor: Any, *args: Any, **kwargs: Any) -> Any:
        patcher = executor.class_obj.model_patcher
        if each_step not in patcher.get_wrappers(WrappersMP.APPLY_MODEL, _KEY):
            guard.life.begin()
            guard.life.publish("off", "A later compile node has replaced this one.")
            return executor(*args, **kwargs)
        guard.begin(patcher.load_device, _context(patcher), obstacle)
        try:
            result = executor(*args, **kwargs)
        except BaseException as error:
            if errors.is_cancel(error):
                guard.life.publish("off", "Cancelled.")
            else:
                guard.life.host.report(guard.status())
            raise
        else:
            guard.life.host.report(guard.status())
            return result
        finally:
            guard.end()

    for place, wrapper in ((WrappersMP.APPLY_MODEL, each_step), (WrappersMP.OUTER_SAMPLE, sample)):
        clone.remove_wrappers_with_key(place, _KEY)
        clone.add_wrapper_with_key(place, _KEY, wrapper)
    return clone, compiles or obstacle is None


def _clone(model: Any, leave_dynamic_vram: bool) -> tuple[Any, Verdict | None]:
    """Dynamic VRAM calls ctypes in every layer, which Dynamo cannot trace."""
    if "disable_dynamic" not in inspect.signature(model.clone).parameters or not model.is_dynamic():
        return model.clone(), None
    reason = "the model still uses dynamic VRAM; queue the job again"
    if leave_dynamic_vram:
        try:
            return model.clone(disable_dynamic=True), None
        except Exception as error:
            if errors.is_cancel(error) or errors.is_out_of_memory(error):
                raise
            reason = f"the model's loader cannot turn dynamic VRAM off ({errors.headline(error)})"
    return model.clone(), Verdict("dynamo-unsupported", reason)


def _patched_on_the_fly(block: Any) -> bool:
    """With too little VRAM a LoRA is applied at each call: a graph per block and per strength."""
    layers = block.modules()
    return any(
        getattr(layer, "weight_function", None) or getattr(layer, "bias_function", None) for layer in layers
    )


def _context(patcher: Any) -> str:
    """Names of the patches that run inside blocks."""
    options = patcher.model_options.get("transformer_options", {})
    override = options.get("optimized_attention_override")
    patches = [override, getattr(override, "before_the_guard", None)]
    patches += [patch for group in options.get("patches", {}).values() for patch in group]
    patches += [patch for key, patch in patcher.object_patches.items() if key.startswith("diffusion_model.")]
    names = {
        getattr(patch, "__qualname__", type(patch).__qualname__) for patch in patches if patch is not None
    }
    return " ".join(sorted(names))
