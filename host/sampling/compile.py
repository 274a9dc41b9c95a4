"""Put a model's sampling under the compile guard."""

from typing import Any

from comfy.patcher_extension import WrappersMP

from ...compile.guard import CompileGuard
from ...faults import say
from ...runtime.swapping import Swap, swapped
from . import compile_layers

# ComfyUI's own key, so that compile nodes replace one another.
_KEY = "torch.compile"


def guarded_clone(model: Any, guard: CompileGuard) -> Any:
    """It keeps dynamic VRAM, since the layers that fetch their weights stay out of the graphs."""
    if guard.begin(model.load_device):  # now, so that `stop` need not wait for the text encoder
        guard.progress(say("compile.waiting-for-sampler"))
    guard.reset()
    attach(clone := model.clone(), guard)
    return clone


def attach(model: Any, guard: CompileGuard) -> None:
    """`model` is a clone of the caller's own."""
    steadied: dict[Any, list[Swap]] = {}  # by network, for one sampling run

    def each_step(executor: Any, *args: Any, **kwargs: Any) -> Any:
        network = executor.class_obj.diffusion_model
        # `forward` runs wrappers such as step caches, which keep state and are best left outside a graph.
        entry = "_forward" if hasattr(network, "_forward") else "forward"
        if network not in steadied:
            steadied[network] = compile_layers.steadied(network)
        layers = compile_layers.rule_for(executor.class_obj)
        with swapped(steadied[network]), guard.compiled(network, entry, layers=layers):
            result = executor(*args, **kwargs)
        if guard.usage.steps:
            guard.progress()
        return result

    def sample(executor: Any, *args: Any, **kwargs: Any) -> Any:
        patcher = executor.class_obj.model_patcher
        with guard.running():
            if each_step in patcher.get_wrappers(WrappersMP.APPLY_MODEL, _KEY):
                guard.begin(patcher.load_device, _context(patcher))
            else:
                guard.remark(say("compile.replaced"))
            try:
                result = executor(*args, **kwargs)
            finally:
                steadied.clear()
            guard.make_room_for_builds()
            return result

    for place, wrapper in ((WrappersMP.APPLY_MODEL, each_step), (WrappersMP.OUTER_SAMPLE, sample)):
        model.remove_wrappers_with_key(place, _KEY)
        model.add_wrapper_with_key(place, _KEY, wrapper)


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
