"""A node pack for the VAE tests: seeded inputs, small VAEs in any dtype, and a look at a VAE's state."""

import copy
import hashlib

import comfy.ldm.models.autoencoder
import comfy.ldm.wan.vae
import comfy.sd
import comfy.utils
import folder_paths
import torch

IMAGE_VAE = {
    "embed_dim": 4,
    "ddconfig": {
        **{"double_z": True, "z_channels": 4, "resolution": 64, "in_channels": 3, "out_ch": 3, "ch": 32},
        **{"ch_mult": [1, 1, 1, 1], "num_res_blocks": 1, "attn_resolutions": [], "dropout": 0.0},
    },
}
NONCE = {"nonce": ("STRING", {"default": ""})}


def node(returns, **inputs):
    def make(function):
        members = {"RETURN_TYPES": returns, "FUNCTION": "run", "run": staticmethod(function)}
        members["INPUT_TYPES"] = staticmethod(lambda: {"required": inputs})
        members["OUTPUT_NODE"] = not returns
        return type(function.__name__, (), members)

    return make


def seeded(model):
    generator = torch.Generator().manual_seed(0)
    return {
        name: torch.randn(held.shape, generator=generator) * (3 * held[0].numel()) ** -0.5
        if held.ndim > 1 and not name.endswith("gamma")
        else torch.full(held.shape, float(not name.endswith("bias")))
        for name, held in model.state_dict().items()
    }


@node(("VAE",), kind=(["wan", "wide_wan", "image"],), dtype=(["float16", "float32"],))
def small_vae(kind, dtype):
    config = None
    if kind == "wan":
        weights = comfy.utils.load_torch_file(folder_paths.get_full_path("vae", "wan_vae.safetensors"))
    elif kind == "wide_wan":  # 0.3.64 loads a Wan VAE of the stock width only
        weights = seeded(comfy.ldm.wan.vae.WanVAE(96, 16, temperal_downsample=[False, True, True]))
    else:
        weights, config = (
            seeded(comfy.ldm.models.autoencoder.AutoencoderKL(**IMAGE_VAE)),
            {"params": IMAGE_VAE},
        )
    return (comfy.sd.VAE(weights, config=config, dtype=getattr(torch, dtype)),)


@node(("LATENT", "IMAGE"), shape=("STRING",), scale=("STRING",), **NONCE)
def noise(shape, scale, nonce):
    values = torch.rand([int(size) for size in shape.split("x")], generator=torch.Generator().manual_seed(0))
    return {"samples": (values * 2 - 1) * float(scale)}, values * float(scale)


@node(("LATENT",), image=("IMAGE",))
def image_as_latent(image):
    return ({"samples": image.contiguous()},)


@node(("VAE",), vae=("VAE",))
def patched_vae(vae):
    """As ComfyUI's SUPIR node does: weight patches on a clone of the patcher."""
    vae = copy.copy(vae)
    vae.patcher = vae.patcher.clone()
    vae.patcher.add_patches({"conv2.weight": (torch.full((16, 16, 1, 1, 1), 0.1),)})
    return (vae,)


@node((), vae=("VAE",), after=("LATENT",))
def vae_state(vae, after):
    digest = hashlib.sha256()
    for name, held in vae.first_stage_model.state_dict().items():
        digest.update(f"{name} {held.dtype} {held.device} {held.data_ptr()}".encode())
        digest.update(held.flatten().view(torch.uint8).numpy().tobytes())
    classes = sorted({id(type(module)) for module in vae.first_stage_model.modules()})
    switches = torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled
    state = digest.hexdigest(), classes, id(type(vae)), sorted(vars(vae)), vae.vae_dtype, vae.device, switches
    return {"ui": {"state": [repr(state)]}}


NODE_CLASS_MAPPINGS = {
    "TestVAE": small_vae,
    "TestNoise": noise,
    "TestImageAsLatent": image_as_latent,
    "TestPatchedVAE": patched_vae,
    "TestVAEState": vae_state,
}
