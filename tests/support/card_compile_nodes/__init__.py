"""ComfyUI's own Wan and Flux blocks at their real sizes on the simulated card, and a card that is full."""

import contextlib
import runpy
import sys
from pathlib import Path
from unittest import mock

import comfy.model_management
import comfy.ops
import torch
from comfy.ldm.flux.layers import SingleStreamBlock
from comfy.ldm.wan.model import WanAttentionBlock

sampling = runpy.run_path(str(Path(__file__).resolve().parent.parent / "card_sampling.py"))
stand_in = sampling["stand_in"]
LAYERS = {"operations": comfy.ops.disable_weight_init, "dtype": torch.float16, "device": stand_in["DEVICE"]}


class Network(torch.nn.Module):
    def __init__(self, card, size):
        super().__init__()
        tokens, heads, head = stand_in["SIZES"][size]
        width, turns = heads * head, (head // 2, 2, 2)
        if size.startswith("Wan"):
            made = (
                WanAttentionBlock("t2v_cross_attn", width, 13824, heads, operation_settings=LAYERS)
                for _ in range(2)
            )
            shapes = [(1, 6, width), (1, tokens, 1, *turns), (1, 512, width)]
        else:  # These change their input in place.
            made = (SingleStreamBlock(width, heads, **LAYERS) for _ in range(2))
            shapes = [(1, width), (1, 1, tokens, *turns)]
        self.blocks = torch.nn.ModuleList(made).requires_grad_(False)
        self.inputs = [card.tensor(*shape) for shape in [(1, tokens, width), *shapes]]

    def forward(self):
        x, *rest = self.inputs
        for block in self.blocks:
            x = block(x, *rest)


@contextlib.contextmanager
def graphs_run_as_traced():
    """Inductor's kernels need a real card. Dynamo, and all that the pack puts round a graph, are real."""
    import torch._inductor.compile_fx

    with (
        mock.patch.object(torch._inductor.compile_fx, "compile_fx", lambda graph, *_, **__: graph.forward),
        mock.patch.object(torch._inductor, "standalone_compile", None),
    ):
        yield


class TestBlocksOnCard:
    """Writes a reading of each step's blocks, and of the whole step, to the file."""

    RETURN_TYPES, FUNCTION = ("MODEL",), "run"

    @classmethod
    def INPUT_TYPES(cls):
        texts = dict.fromkeys(("size", "file"), ("STRING",))
        return {"required": {"model": ("MODEL",), **texts, "compile": ("BOOLEAN",)}}

    def run(self, model, size, file, compile):
        card = stand_in["Card"]()

        @contextlib.contextmanager
        def loaded(guider):
            with graphs_run_as_traced():
                network = Network(card, size)
                for place, block in enumerate(network.blocks if compile else ()):  # as wrapper packs do
                    network.blocks[place] = torch.compile(block, dynamic=False)
                with mock.patch.dict(guider.inner_model._modules, diffusion_model=network):
                    yield lambda options: network()

        return (sampling["metered"](model, card, size, file, loaded),)


class TestFullCard:
    """From now on the pack finds this much free on a card. With `gives_way`, ComfyUI can free more.

    The model, the child and its compiler stay real, on the CPU.
    """

    RETURN_TYPES, FUNCTION, patches = ("MODEL",), "run", contextlib.ExitStack()

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",), "free": ("INT", {"max": 2**40}), "gives_way": ("BOOLEAN",)}}

    def run(self, model, free, gives_way):
        memory = next(m for name, m in sys.modules.items() if name.endswith("accelguard.runtime.memory"))
        self.patches.close()
        room, is_short, free_memory = [free], memory.is_short, comfy.model_management.free_memory

        def freeing(size, *args, **kwargs):
            room[0] = max(room[0], size * gives_way)
            return free_memory(size, *args, **kwargs)

        def loaded(executor, *args, **kwargs):
            room[0] = free
            return executor(*args, **kwargs)

        for patch in (
            mock.patch.object(torch.cuda, "mem_get_info", lambda *_: (room[0], 0)),
            mock.patch.object(memory, "is_short", lambda device: is_short(stand_in["DEVICE"])),
            mock.patch.object(comfy.model_management, "free_memory", freeing),
        ):
            self.patches.enter_context(patch)
        model = model.clone()
        model.add_wrapper("sampler_sample", loaded)
        return (model,)


NODE_CLASS_MAPPINGS = {name: node for name, node in globals().items() if name.startswith("Test")}
