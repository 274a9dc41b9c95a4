"""A node pack for the page's tests: stand-ins for models too large to test with, and nodes that misbehave."""

import subprocess
import sys
import time
from pathlib import Path

import comfy.sd
import folder_paths
import torch
from comfy.taesd.taesd import TAESD

import nodes


class _TextEncoder:
    def __init__(self, width=64):
        self.width = width

    def tokenize(self, text):
        return text

    def encode_from_tokens_scheduled(self, tokens):
        generator = torch.Generator().manual_seed(len(tokens))
        text, pooled = (torch.randn(1, *shape, generator=generator) for shape in ((16, self.width), (768,)))
        return [[text, {"pooled_output": pooled}]]


class _Node:
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}


class StandInTextEncoder(_Node):
    RETURN_TYPES = ("CLIP",)

    def run(self):
        return (_TextEncoder(),)


class StandInFluxVAE(_Node):
    RETURN_TYPES = ("VAE",)

    def run(self, channels=16):
        shapes = TAESD(latent_channels=channels).state_dict()
        weights = {name: 0.02 * torch.randn(tensor.shape) for name, tensor in shapes.items()}
        return (comfy.sd.VAE(sd=weights | {"vae_scale": torch.tensor(1.0)}),)


class StandInCheckpoint(_Node):
    """A small UNet of SD 1.5's kind, in SDXL's place."""

    RETURN_TYPES = ("MODEL", "CLIP", "VAE")

    def run(self):
        model = comfy.sd.load_diffusion_model(
            folder_paths.get_full_path("diffusion_models", "sd15.safetensors")
        )
        return model, _TextEncoder(768), *StandInFluxVAE().run(4)


class BatchWithNaN(_Node):
    RETURN_TYPES = ("LATENT",)

    def run(self):
        samples = torch.full((2, 16, 1, 8, 8), 0.1)
        samples[1, 0, 0, 0, 0] = torch.nan
        return ({"samples": samples},)


class CompileVAEInPlace(_Node):
    RETURN_TYPES = ("VAE",)
    INPUT_TYPES = classmethod(lambda cls: {"required": {"vae": ("VAE",)}})

    def run(self, vae):
        return (vae,)


class SaveAndHandOn(_Node):
    """It writes where it likes, as many packs' savers do."""

    RETURN_TYPES, OUTPUT_NODE = ("IMAGE",), True
    INPUT_TYPES = classmethod(
        lambda cls: {"required": {"images": ("IMAGE",), "filename_prefix": ("STRING",)}}
    )

    def run(self, images, filename_prefix):
        Path(folder_paths.get_output_directory(), filename_prefix).touch()
        return (images,)


class WritesUnannounced(_Node):
    RETURN_TYPES = ("IMAGE",)
    INPUT_TYPES = classmethod(lambda cls: {"required": {"images": ("IMAGE",)}})

    def run(self, images):
        nodes.SaveImage().save_images(images)
        return (images,)


class OtherPackNode(_Node):
    """Fails as another pack's node would, or holds the queue until the file `release` exists."""

    RETURN_TYPES = ()
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        actions = ["import absent flash_attn", "import absent triton", "divide by zero", "nothing", "hold"]
        actions += ["compile", "compile noise", "import absent sageattention", "import absent xformers"]
        return {"required": {"action": (actions,)}}

    @classmethod
    def IS_CHANGED(cls, action):
        return time.time()

    def run(self, action):
        if action.startswith("import absent "):
            # With no site-packages, the import fails whatever this machine has installed.
            code = f"import {action.split()[-1]}"
            child = subprocess.run([sys.executable, "-I", "-S", "-c", code], capture_output=True, text=True)
            raise ImportError(child.stderr.splitlines()[-1])
        if action == "divide by zero":
            return (1 / 0,)
        if action == "compile":
            torch.compile(lambda x: x + 1)(torch.ones(3))
        if action == "compile noise":
            torch.compile(lambda x: x + torch.rand_like(x), backend="eager")(torch.ones(3))
        if action == "hold":
            release = Path(folder_paths.base_path, "release")
            while not release.exists():
                time.sleep(0.05)
            release.unlink()
        return ()


NODE_CLASS_MAPPINGS = {node.__name__: node for node in _Node.__subclasses__()}
