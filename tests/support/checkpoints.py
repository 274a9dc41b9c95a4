"""Write small random-weight checkpoints of ComfyUI's real classes.

Run by ComfyUI's Python: `python checkpoints.py <ComfyUI folder> <models folder>`.
"""

import importlib
import json
import os
import sys

WAN = {"dim": 256, "ffn_dim": 512, "num_heads": 2, "num_layers": 8, "text_dim": 64}
FLUX = {
    **{"in_channels": 16, "out_channels": 16, "vec_in_dim": 768, "context_in_dim": 64, "patch_size": 2},
    **{"hidden_size": 128, "mlp_ratio": 4.0, "num_heads": 1, "depth": 4, "depth_single_blocks": 4},
    **{"axes_dim": [16, 56, 56], "theta": 10000, "qkv_bias": True, "guidance_embed": True},
    "txt_ids_dims": [],
}
SD15 = {
    **{"image_size": 32, "in_channels": 4, "out_channels": 4, "model_channels": 320, "num_heads": 8},
    **{"num_res_blocks": [1], "channel_mult": [1], "transformer_depth": [1], "context_dim": 768},
    **{"transformer_depth_output": [1, 0], "transformer_depth_middle": -1},
    **{"use_spatial_transformer": True, "legacy": False},
}
COGVIDEOX = {
    **{"num_attention_heads": 2, "num_layers": 4, "patch_size_t": 2, "text_embed_dim": 64},
    **{"time_embed_dim": 64, "use_rotary_positional_embeddings": True},
}
MINIMAX = {
    **{"hidden_size": 128, "num_layers": 4, "token_refiner_num_layers": 1, "num_attention_heads": 1},
    **{"ffn_hidden_size": 256, "text_dim": 64, "time_embed_hidden_size": 64, "time_embed_dim": 64},
}
WAN_VAE = {"dim": 8, "z_dim": 16, "attn_scales": [], "temperal_downsample": [False, True, True]}

MODELS = {
    "wan": ("wan.model:WanModel", WAN),
    "wan_deep": ("wan.model:WanModel", {**WAN, "num_layers": 80}),
    "wan_i2v": ("wan.model:WanModel", {**WAN, "num_layers": 2, "model_type": "i2v", "in_dim": 36}),
    # 0.3.64 reads no settings from a Wan file, so this one keeps the stock text width.
    "wan_old": ("wan.model:WanModel", {"dim": 128, "ffn_dim": 256, "num_heads": 1, "num_layers": 2}),
    "flux": ("flux.model:Flux", FLUX),
    "sd15": ("modules.diffusionmodules.openaimodel:UNetModel", SD15),
    "cogvideox15": ("cogvideo.model:CogVideoXTransformer3DModel", COGVIDEOX),
    "minimax": ("minimax.model:MiniMaxH3Model", MINIMAX),
}


def build(path, settings):
    module, name = path.split(":")
    return getattr(importlib.import_module(f"comfy.ldm.{module}"), name)(**settings)


def filled(module, gain=1.0):
    """ComfyUI's layers skip initialisation, so every tensor needs values."""
    import torch

    torch.manual_seed(0)
    tensors = {}
    for name, tensor in module.state_dict().items():
        noise = torch.randn(tensor.shape)
        if name.endswith("gamma") or (tensor.ndim == 1 and name.endswith(("weight", "scale"))):
            tensors[name] = 1 + 0.05 * noise
        elif tensor.ndim == 1:
            tensors[name] = 0.02 * noise
        else:
            tensors[name] = gain * noise * (3 * tensor[0].numel()) ** -0.5
    return tensors


def lora(tensors):
    import torch

    pairs = {}
    for name, weight in tensors.items():
        if "blocks." in name and name.endswith(".weight") and weight.ndim == 2:
            stem = f"diffusion_model.{name.removesuffix('.weight')}"
            pairs[f"{stem}.lora_up.weight"] = 0.05 * torch.randn(weight.shape[0], 2)
            pairs[f"{stem}.lora_down.weight"] = 0.05 * torch.randn(2, weight.shape[1])
    return pairs


def main(comfy_folder, target):
    sys.path[0] = comfy_folder
    import comfy.cli_args

    comfy.cli_args.args.cpu = True
    import comfy.ops
    import torch
    from safetensors.torch import save_file

    def save(tensors, folder, name, metadata=None):
        os.makedirs(os.path.join(target, folder), exist_ok=True)
        save_file(tensors, os.path.join(target, folder, f"{name}.safetensors"), metadata)

    common = {"operations": comfy.ops.disable_weight_init, "dtype": torch.float32}
    old = not os.path.isdir(os.path.join(comfy_folder, "comfy/ldm/minimax"))
    for name in ["wan_old"] if old else MODELS:
        path, settings = MODELS[name]
        # CogVideoX's gates are small, and its attention would hardly show in the latent.
        tensors = filled(build(path, {**settings, **common}), gain=1.7 if name == "cogvideox15" else 1.0)
        config = {"config": json.dumps({"transformer": {"text_dim": settings.get("text_dim", 4096)}})}
        save(tensors, "diffusion_models", name, config if name.startswith("wan") else None)
        if name in ("wan", "flux"):
            save(lora(tensors), "loras", name)
    save(filled(build("wan.vae:WanVAE", WAN_VAE)), "vae", "wan_vae")


if __name__ == "__main__":
    main(*sys.argv[1:])
