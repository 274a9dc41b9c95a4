"""In place of a small model's passes, a large one's attention calls are made on the simulated card.

They go through ComfyUI with the sampler's own options, so they take whichever way in the workflow has chosen.
"""

import contextlib
import os
import runpy
import sys
from pathlib import Path

import comfy.model_management as management
import torch
from comfy.ldm.modules.attention import optimized_attention

sampling = runpy.run_path(str(Path(__file__).resolve().parent.parent / "card_sampling.py"))
stand_in = sampling["stand_in"]
card = stand_in["Card"]()


def show_it_to_compare():
    """Compare alone takes the card for ComfyUI's device, and reads its counters between samplers too."""
    stock = management.get_torch_device

    def device():
        return stand_in["DEVICE"] if ".compare" in sys._getframe(1).f_globals["__name__"] else stock()

    management.get_torch_device = device
    torch.cuda.get_device_name = lambda device: "Simulated card"
    torch.cuda.reset_peak_memory_stats = lambda device: setattr(card, "most", card.held)
    torch.cuda.max_memory_allocated = lambda device: card.most


if os.environ.get("COMPARE_ON_THE_CARD"):
    show_it_to_compare()


def wan(card, tokens, heads, size):
    q, k, v = (card.tensor(1, tokens, heads * size) for _ in range(3))
    return lambda options: optimized_attention(q, k, v, heads, transformer_options=options)


def flux(card, tokens, heads, size):
    """V is still a part of the fused layer's result."""
    q, k = (card.tensor(1, tokens, heads, size).transpose(1, 2) for _ in range(2))
    v = card.tensor(1, tokens, 3, heads, size)[:, :, 2].transpose(1, 2)
    return lambda options: optimized_attention(q, k, v, heads, skip_reshape=True, transformer_options=options)


class TestOnCard:
    """Writes a reading of each step's two calls, and of the whole step, to the file."""

    RETURN_TYPES, FUNCTION = ("MODEL",), "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",), "size": ("STRING",), "file": ("STRING",)}}

    def run(self, model, size, file):
        @contextlib.contextmanager
        def loaded(guider):
            attend = (wan if size.startswith("Wan") else flux)(card, *stand_in["SIZES"][size])

            def two_calls(options):
                attend(options)
                attend(options)

            with sampling["trials_pass"]():
                yield two_calls

        return (sampling["metered"](model, card, size, file, loaded),)


NODE_CLASS_MAPPINGS = {"TestOnCard": TestOnCard}
