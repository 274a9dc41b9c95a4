"""SageAttention 1.x: Triton kernels with INT8 scores."""

import torch

from ...faults import say
from ..call import Call, Device, Reason
from .base import Attend, Kernel, in_layout_of_q, runs_int8_triton, sage_function

_KEY_BLOCK = 64
_PADDING_ERROR_LIMIT = 0.02


class Sage1(Kernel):
    """1.0.5 and 1.0.6. Only 1.0.6 checks its dtypes and device; the repairs satisfy both."""

    name = "sage1"
    title = "Sage {}"
    module = "sageattention"
    library = "SageAttention"
    serves = ("sage", "sageattention", "varlen", "sage2_private")
    head_sizes = (64, 96, 128, 256)
    smooths_k = False  # its own smoothing overwrites the caller's k
    takes_float32 = True

    def runs_on(self, device: Device) -> bool:
        return runs_int8_triton(device)

    def in_release(self) -> bool:
        return self.release < (2,)

    def declines(self, call: Call) -> list[Reason]:
        reasons = super().declines(call)
        padding = -call.keys % _KEY_BLOCK
        if call.causal:
            # The causal kernel walks keys 128 at a time, and reads past its scales if half are missing.
            if (call.keys + padding) % 128:
                reasons.append(Reason("key-count", say("reason.keys", count=call.keys)))
        # The last block's padding enters the softmax. With K smoothed, this bounds the error.
        elif padding / (call.keys + padding) > _PADDING_ERROR_LIMIT:
            reasons.append(Reason("key-count", say("reason.keys", count=call.keys)))
        return reasons

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        sageattn = sage_function(self.imported(), "sageattn", device)
        return in_layout_of_q(
            lambda q, k, v, layout: sageattn(
                q, k, v, tensor_layout=layout, is_causal=causal, sm_scale=scale, smooth_k=False
            )
        )


class Sage1Early(Sage1):
    """1.0.3, and any release whose version is unknown: these limits suit them all."""

    dtypes = (torch.float16,)  # its bfloat16 kernels cannot be tested without a GPU
    takes_scale = False  # it accepts `scale` and `attn_mask`, and ignores both
    takes_groups = False

    def declines(self, call: Call) -> list[Reason]:
        reasons = super().declines(call)
        if call.queries != call.keys or call.queries < 128:
            reasons.append(
                Reason("library-version", say("reason.queries", queries=call.queries, keys=call.keys))
            )
        return reasons

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        sageattn = sage_function(self.imported(), "sageattn", device)
        return lambda x: sageattn(x.q, x.k, x.v, is_causal=causal, smooth_k=False)


def adapter() -> Sage1:
    kernel = Sage1()
    return kernel if kernel.release >= (1, 0, 5) else Sage1Early()
