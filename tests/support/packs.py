"""A ComfyUI with other people's packs in it, their nodes, and the sidebar's switches."""

import contextlib
import uuid

from .comfy import SUPPORT, Comfy, find_pack
from .graphs import node
from .needs import lacks

KJ_SAGE = {"kj": node("PathchSageAttentionKJ", sage_attention="auto")}
STOCK_COMPILE = {"stock": node("TorchCompileModel", backend="inductor")}


def kj_compile(fullgraph=False):
    inputs = {"backend": "inductor", "fullgraph": fullgraph, "mode": "default", "dynamic": "true"}
    inputs |= {"compile_transformer_blocks_only": True, "dynamo_cache_size_limit": 64}
    return {"kj compile": node("TorchCompileModelAdvanced", **inputs, debug_compile_keys=False)}


def cogvideox(mode, compile=""):
    model = node("TestCogVideoX", attention_mode=mode, compile=compile, nonce=uuid.uuid4().hex)
    return {"cog": model, "save": node("SaveLatent", samples=["cog", 0], filename_prefix="cog")}


def with_packs(base, *more, **options):
    packs = [find_pack(name) for name in ("ComfyUI-KJNodes", "ComfyUI-CogVideoXWrapper")]
    if not all(packs):
        lacks("other packs", "set COMFYUI_PACKS_DIR to a folder with KJNodes and CogVideoXWrapper")
    return Comfy(base, packs=[*packs, SUPPORT / "shield_nodes", SUPPORT / "vae_nodes", *more], **options)


def ids(guard):
    return [found["id"] for found in guard["findings"]]


@contextlib.contextmanager
def switched(comfy, **switches):
    assert not switches or comfy.post("/accelguard/settings", switches)["saved"]
    try:
        yield
    finally:
        if switches:
            comfy.post("/accelguard/settings", {name: not on for name, on in switches.items()})
