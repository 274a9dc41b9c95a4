"""ComfyUI's own Wan and Flux VAEs at their real widths on the simulated card."""

import dataclasses
import runpy
from pathlib import Path
from unittest import mock

import comfy.model_management
import comfy.sd
import torch
from comfy.ldm.models.autoencoder import AutoencoderKL
from comfy.ldm.wan.vae import WanVAE

sampling = runpy.run_path(str(Path(__file__).resolve().parent.parent / "card_sampling.py"))
stand_in = sampling["stand_in"]
card = stand_in["Card"]()

FLUX = {
    "embed_dim": 16,
    "ddconfig": {
        **{"double_z": True, "z_channels": 16, "resolution": 256, "in_channels": 3, "out_ch": 3, "ch": 128},
        **{"ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": [], "dropout": 0.0},
    },
}
# Wan's VAE takes a few frames at a time, and the pictures are really in RAM. So 9 stand for its 81.
SHAPES = {
    "wan": {"decode": (1, 16, 3, 90, 160), "encode": (9, 720, 1280, 3)},
    "flux": {"decode": (1, 16, 128, 128), "encode": (1, 1024, 1024, 3)},
}


class TestVAEOnCard:
    RETURN_TYPES, FUNCTION = ("VAE",), "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"kind": (list(SHAPES),)}}

    def run(self, kind):
        is_wan = kind == "wan"
        model = WanVAE(96, 16, temperal_downsample=[False, True, True]) if is_wan else AutoencoderKL(**FLUX)
        vae = comfy.sd.VAE(
            model.state_dict(), config=None if is_wan else {"params": FLUX}, dtype=torch.bfloat16
        )
        with card:
            for module in vae.first_stage_model.modules():
                for name, weight in module.named_parameters(recurse=False):
                    module._parameters[name] = card.tensor(*weight.shape, dtype=weight.dtype)
        vae.device = stand_in["DEVICE"]
        return (vae,)


class TestCodingOnCard:
    """Shows a reading of each of two calls."""

    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"vae": ("VAE",), **dict.fromkeys(("kind", "method", "nonce"), ("STRING",))}}

    def run(self, vae, kind, method, nonce):
        source, readings = torch.zeros(SHAPES[kind][method]), []
        with card, sampling["trials_pass"](), mock.patch.object(comfy.model_management, "load_models_gpu"):
            for _ in range(2):
                with card.meter() as reading:
                    getattr(vae, method)(source)
                readings.append(dataclasses.asdict(reading))
        return {"ui": {"readings": readings}}


NODE_CLASS_MAPPINGS = {name: node for name, node in globals().items() if name.startswith("Test")}
