"""Copies of a VAE's model that share nothing with it: in float32, or with no data at all."""

from typing import Any

import comfy.model_management
import comfy.model_patcher
import torch
from comfy.ldm.modules.diffusionmodules.model import pytorch_attention

from ...vae.copying import HALF, copy_of

# What ComfyUI's loaders note on a module about where and how its weights are loaded.
_LOADER_STATE = {
    *("model_loaded_weight_memory", "model_lowvram", "lowvram_patch_counter", "model_offload_buffer_memory"),
    *("current_weight_patches_uuid", "current_patcher", "comfy_patched_weights", "prev_comfy_cast_weights"),
    *(
        "weight_function",
        "bias_function",
        "weight_lowvram_function",
        "bias_lowvram_function",
        "_v",
        "_prefetch",
    ),
}
_LOADER_PREFIXES = ("dynamic_vbars", "dynamic_pins", "dynamic_patchers", "_v_", "_pin")


class Copies:
    """Float32 copies, each with its own patcher, so that ComfyUI loads and unloads them like any model."""

    def __init__(self) -> None:
        self._patchers: dict[torch.device, tuple[torch.nn.Module, Any]] = {}

    def fit(self, vae: Any, device: torch.device) -> None:
        """Point a throwaway copy of the VAE at a float32 model on `device`."""
        source, patcher = self._patchers.get(device, (None, None))
        if source is not vae.first_stage_model:
            patcher = _float32_patcher(vae, device)
            self._patchers[device] = vae.first_stage_model, patcher
        patcher.patches, patcher.patches_uuid = vae.patcher.patches, vae.patcher.patches_uuid
        vae.first_stage_model, vae.patcher, vae.size = patcher.model, patcher, None
        vae.device, vae.vae_dtype = device, torch.float32


def skeleton(model: torch.nn.Module, wanted: torch.dtype) -> torch.nn.Module:
    def hollow(tensor: torch.Tensor) -> torch.Tensor:
        # Under dynamic VRAM a weight keeps its file's dtype, and is cast as it is used.
        dtype = wanted if tensor.is_floating_point() else tensor.dtype
        return torch.empty(tensor.shape, dtype=dtype, device="meta")

    result = copy_of(model, hollow, _unloaded)
    for module in result.modules():
        # xformers' kernels cannot be traced. Their output has q's shape.
        if _attention_of(module) == "xformers_attention":
            module.optimized_attention = lambda q, k, v: q
    return result


def _float32_patcher(vae: Any, device: torch.device) -> Any:
    offload = device if device.type == "cpu" else vae.patcher.offload_device
    weights = dict(vae.first_stage_model.named_parameters())
    # The copy applies the patches itself, so it starts from the weights as they were before.
    unpatched = {id(weights[key]): kept.weight for key, kept in vae.patcher.backup.items() if key in weights}

    def widened(tensor: torch.Tensor) -> torch.Tensor:
        tensor = unpatched.get(id(tensor), tensor).detach()
        return tensor.to(offload, torch.float32 if tensor.dtype in HALF else tensor.dtype, copy=True)

    model = copy_of(vae.first_stage_model, widened, _unloaded)
    for module in model.modules():
        if device.type == "cpu" and _attention_of(module) == "xformers_attention":
            module.optimized_attention = pytorch_attention
    if "device" in vars(model):
        model.device = offload
    if hasattr(comfy.model_management, "archive_model_dtypes"):
        comfy.model_management.archive_model_dtypes(model)
    return comfy.model_patcher.ModelPatcher(model, load_device=device, offload_device=offload)


def _unloaded(module: torch.nn.Module) -> dict[str, Any]:
    kept = {
        name: value
        for name, value in vars(module).items()
        if name not in _LOADER_STATE and not name.startswith(_LOADER_PREFIXES)
    }
    if "comfy_cast_weights" in kept and "prev_comfy_cast_weights" in vars(module):
        kept["comfy_cast_weights"] = module.prev_comfy_cast_weights
    return kept


def _attention_of(module: torch.nn.Module) -> str:
    return getattr(vars(module).get("optimized_attention"), "__name__", "")
