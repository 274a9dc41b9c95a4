"""Graphs around the VAE guard, and a ComfyUI whose convolutions can be broken while it runs."""

import json
import uuid

from .comfy import SUPPORT, Comfy
from .graphs import node

TILES = {"tile_size": 64, "overlap": 0, "temporal_size": 64, "temporal_overlap": 8}


class BreakableComfy(Comfy):
    def __init__(self, base, *, path=(), **options):
        self.rule = base / "rule.json"
        super().__init__(
            base,
            env={"BROKEN_CONVOLUTION": str(self.rule)},
            path=[SUPPORT / "broken_convolution", *path],
            packs=[SUPPORT / "vae_nodes"],
            args=["--fp16-vae"],
            **options,
        )

    def breaks(self, action=None, **calls):
        self.rule.write_text(json.dumps({"action": action, **calls}))

    def reference(self, direction, shape, kind="wan", **options):
        """The same job, unguarded and in float32."""
        rule = self.rule.read_text() if self.rule.exists() else "null"
        self.breaks()
        graph = coding(direction, shape, guard=None, **options)
        graph["loader"] = node("TestVAE", kind=kind, dtype="float32")
        result = self.finish(graph).latent
        self.rule.write_text(rule)
        return result


def coding(direction, shape, *, kind="wan", guard=(), tiled=False, scale=1, patched=False):
    """`guard` holds the guard's inputs; None leaves the node out. The stock node is never cached."""
    graph = {
        "loader": node("VAELoader", vae_name="wan_vae.safetensors")
        if kind == "wan"
        else node("TestVAE", kind=kind, dtype="float16"),
        "noise": node("TestNoise", shape=shape, scale=str(scale), nonce=uuid.uuid4().hex),
    }
    vae = ["loader", 0]
    if guard is not None:
        graph["guard"], vae = node("AccelGuardVAE", vae=vae, **dict(guard)), ["guard", 0]
    if patched:
        graph["patch"], vae = node("TestPatchedVAE", vae=vae), ["patch", 0]
    source = {"samples": ["noise", 0]} if direction == "decode" else {"pixels": ["noise", 1]}
    stock = f"VAE{direction.capitalize()}{'Tiled' if tiled else ''}"
    graph["work"], result = node(stock, vae=vae, **source, **(TILES if tiled else {})), ["work", 0]
    if direction == "decode":
        graph["image"], result = node("TestImageAsLatent", image=result), ["image", 0]
    graph["save"] = node("SaveLatent", samples=result, filename_prefix="vae")
    if kind == "wan":
        graph["state"] = node("TestVAEState", vae=["loader", 0], after=result)
    return graph
