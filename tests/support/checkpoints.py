"""Write small random-weight checkpoints of ComfyUI's real classes.

Run by ComfyUI's Python: `python checkpoints.py <ComfyUI folder> <models folder> [wide]`.
"""

import importlib.util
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
QUANTISED = {
    "scaled": {"format": "float8_e4m3fn"},
    "emulated": {"format": "float8_e4m3fn", "full_precision_matrix_mult": True},
    "e5m2": {"format": "float8_e5m2"},
    "mxfp8": {"format": "mxfp8"},
    "nvfp4": {"format": "nvfp4"},
    "int8": {"format": "int8_tensorwise"},
    "w4a4": {"format": "convrot_w4a4", "convrot_groupsize": 64},
    "w4a8": {"format": "asym_w4a8_int8", "convrot_groupsize": 64},
}

MODELS = {
    "wan": ("wan.model:WanModel", WAN),
    "wan_4": ("wan.model:WanModel", {**WAN, "num_layers": 4, "text_dim": 4096}),  # GGUF keeps no settings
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


def lora(tensors, rank=2, norms=False):
    import torch

    pairs = {}
    for name, weight in tensors.items():
        if in_a_block(name, weight):
            stem = f"diffusion_model.{name.removesuffix('.weight')}"
            pairs[f"{stem}.lora_up.weight"] = 0.05 * torch.randn(weight.shape[0], rank)
            pairs[f"{stem}.lora_down.weight"] = 0.05 * torch.randn(rank, weight.shape[1])
        elif norms and "blocks.1" in name and name.endswith(".weight"):  # as speed LoRAs have
            pairs[f"diffusion_model.{name.removesuffix('.weight')}.diff"] = 0.05 * torch.randn(weight.shape)
    return pairs


def in_a_block(name, weight):
    return "blocks." in name and name.endswith(".weight") and weight.ndim == 2


def quantised(tensors, settings):
    """As in published files, the first block keeps some layers in full precision."""
    import torch
    from comfy.quant_ops import QUANT_ALGOS, QuantizedTensor

    stored, layers = dict(tensors), {}
    options = {key: value for key, value in settings.items() if key.startswith("convrot")}
    options |= {"scale": "recalculate"} if settings["format"].startswith("float8") else {}
    for name, weight in tensors.items():
        if in_a_block(name, weight) and not ("blocks.0." in name and "attn" in name):
            layout = QUANT_ALGOS[settings["format"]]["comfy_tensor_layout"]
            for key, part in QuantizedTensor.from_float(weight, layout, **options).state_dict(name).items():
                stored[key] = (part.view(torch.uint8) if "e8m0" in str(part.dtype) else part).contiguous()
            layers[name.removesuffix(".weight")] = settings
    return stored, layers


def write_gguf(tensors, architecture, path):
    """Q8_0, with Q4_0 in one block, as the K mixtures vary. Left out where `gguf` is not installed."""
    if not importlib.util.find_spec("gguf"):
        return
    import gguf

    writer = gguf.GGUFWriter(path, architecture)
    for name, weight in tensors.items():
        kind = gguf.GGMLQuantizationType["Q4_0" if "blocks.2." in name else "Q8_0"]
        if in_a_block(name, weight):
            writer.add_tensor(name, gguf.quants.quantize(weight.numpy(), kind), raw_dtype=kind)
        elif weight.ndim > 4:
            writer.add_tensor(name, weight.flatten().numpy())
            writer.add_array(f"comfy.gguf.orig_shape.{name}", list(weight.shape))
        else:
            writer.add_tensor(name, weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


WIDE = {  # a few blocks of Wan 1.3B's width, for timing on a GPU
    "wan_4": (MODELS["wan_4"][0], {**MODELS["wan_4"][1], "dim": 1536, "ffn_dim": 8960, "num_heads": 12}),
    "flux": (
        MODELS["flux"][0],
        {**FLUX, "hidden_size": 1536, "num_heads": 12, "depth": 3, "depth_single_blocks": 3},
    ),
}


def main(comfy_folder, target, wide=""):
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
    models = {"wan_old": MODELS["wan_old"]} if old else WIDE if wide else MODELS
    for name, (path, settings) in models.items():
        # CogVideoX's gates are small, and its attention would hardly show in the latent.
        tensors = filled(build(path, {**settings, **common}), gain=1.7 if name == "cogvideox15" else 1.0)
        config = {"config": json.dumps({"transformer": {"text_dim": settings.get("text_dim", 4096)}})}
        save(tensors, "diffusion_models", name, config if name.startswith("wan") else None)
        if name in ("wan", "wan_4", "flux"):
            save(lora(tensors), "loras", name)
            save(lora(tensors, rank=3, norms=True), "loras", f"{name}-other")
        if name == "wan":
            damaged = lora(tensors)
            damaged["diffusion_model.blocks.3.ffn.0.lora_up.weight"][0, 0] = torch.nan
            save(damaged, "loras", "wan-nan")
        if name in ("wan_4", "flux"):
            for form, config in list(QUANTISED.items())[: 2 if wide else None]:
                stored, layers = quantised(tensors, config)
                metadata = {"_quantization_metadata": json.dumps({"layers": layers})}
                save(stored, "diffusion_models", f"{name}-{form}", metadata)
            write_gguf(tensors, name.split("_")[0], os.path.join(target, "diffusion_models", f"{name}.gguf"))
    save(filled(build("wan.vae:WanVAE", WAN_VAE)), "vae", "wan_vae")


if __name__ == "__main__":
    main(*sys.argv[1:])
