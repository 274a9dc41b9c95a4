"""Put a model's sampling under the attention guard."""

from typing import Any

from comfy.patcher_extension import WrappersMP

from ...attention.guard import AttentionGuard
from ...runtime.host import Host
from ...runtime.swapping import swapped
from . import controlnets
from .attention_override import KEY, exact, is_torchs, keeping_own_choices, override

_KEY = "accelguard.attention"


def guard_for(model: Any, host: Host, must_be_reached: bool = True, **options: Any) -> AttentionGuard:
    guard = AttentionGuard(**options, family=family_of(model), host=host, exact=exact)
    guard.must_be_reached, guard.borrows_k = must_be_reached, True
    guard.exact_is_torchs = is_torchs()
    return guard


def attach(model: Any, guard: AttentionGuard, whole_schedule: bool = False) -> None:
    """`model` is a clone of the caller's own."""

    def before_loading(
        executor: Any, noise: Any, latent: Any, sampler: Any, sigmas: Any, *args: Any, **kwargs: Any
    ) -> Any:
        guard.steps_around = _steps_around(sigmas) if whole_schedule else (0, 0)  # before they go to the GPU
        with guard.running():
            # Now, while the model has not yet filled the device.
            guard.selector(guard.kernel).admit(executor.class_obj.model_patcher.load_device, make_room=True)
            return executor(noise, latent, sampler, sigmas, *args, **kwargs)

    def sample(executor: Any, guider: Any, *args: Any, **kwargs: Any) -> Any:
        with (
            keeping_own_choices(guider.inner_model.diffusion_model, ours) as guard.usage.own_layers,
            swapped(controlnets.swaps(guider.conds, override(guard, None))),
            guard.expecting_calls(),
        ):
            return executor(guider, *args, **kwargs)

    options = model.model_options.setdefault("transformer_options", {})
    options[KEY] = ours = override(guard, options.get(KEY))
    for place, wrapper in ((WrappersMP.OUTER_SAMPLE, before_loading), (WrappersMP.SAMPLER_SAMPLE, sample)):
        model.remove_wrappers_with_key(place, _KEY)
        model.add_wrapper_with_key(place, _KEY, wrapper)


def _steps_around(sigmas: Any) -> tuple[int, int]:
    """KSamplerAdvanced and SplitSigmas slice the whole schedule, and a slice knows its place in it."""
    whole = sigmas.untyped_storage().nbytes() // sigmas.element_size()
    return sigmas.storage_offset(), whole - sigmas.storage_offset() - len(sigmas)


def family_of(model: Any) -> str | None:
    """The model's key in the table of reported trouble."""
    config = model.model.model_config
    name, settings = type(config).__name__, config.unet_config
    if name.startswith("CogVideoX"):
        return "cogvideox-1.5" if settings.get("patch_size_t") else None
    if name.startswith("WAN"):
        weights = model.model.diffusion_model.parameters()
        # A scaled weight gives the type that it computes in as its `dtype`.
        stored = (getattr(weight, "storage_dtype", weight.dtype) for weight in weights)
        return "wan-fp8" if any("float8" in str(dtype) for dtype in stored) else "wan"
    prefixes = {"QwenImage": "qwen-image", "SDXL": "sdxl", "ZImage": "z-image", "MiniMaxH3": "minimax-h3"}
    return next((family for prefix, family in prefixes.items() if name.startswith(prefix)), None)
