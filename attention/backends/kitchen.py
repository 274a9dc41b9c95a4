"""Comfy Kitchen's INT8 attention, which ships with ComfyUI 0.33, and its later sparse attention."""

import torch
from torch import Tensor

from ...runtime.swapping import unshielded
from ..call import Device, Inputs
from .base import Attend, Kernel


class Kitchen(Kernel):
    name = "kitchen_int8"
    title = "Comfy Kitchen INT8"
    module = "comfy_kitchen"
    library = "Comfy Kitchen"
    head_sizes = (64, 128, 256)
    usual_head_size = 256
    dtypes = (torch.bfloat16, torch.float16, torch.float32)
    takes_mask = True
    takes_causal = False
    half_v = False
    checks_input = True
    fault = "kitchen-attention-failed"

    def runs_on(self, device: Device) -> bool:
        return device.hip or device.capability >= 75

    def offered(self) -> bool:
        # Older releases lack the kernel, and on AMD it needs RDNA3.
        available = getattr(self.imported(), "int8_attention_is_available", None)
        return bool(available and available())

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        kitchen = self.imported()

        def run(x: Inputs) -> Tensor:
            if x.let_go is None:
                return unshielded(kitchen.int8_attention)(x.q, x.k, x.v, scale=scale, attn_mask=x.mask)
            # In two stages, so that q, k and v are gone before the output is allocated.
            packed = unshielded(kitchen.prequantize_int8_attention)(
                x.q, x.k, x.v, scale=scale, attn_mask=x.mask
            )
            x.release()
            return unshielded(kitchen.int8_attention_from_prequantized)(packed)

        return run


class Sparse(Kitchen):
    name = "kitchen_sparse"
    title = "Comfy Kitchen sparse"
    sparse, has_adapter = True, False
