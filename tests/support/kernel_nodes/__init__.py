"""Make the kernels below a model fail as they do on some cards, for one sampling run."""

import contextlib
import logging
import os
import sys
import threading
import time
import weakref
from unittest import mock

import comfy_kitchen
import torch
from comfy.ldm.modules import attention


def _raising(message):
    return mock.Mock(side_effect=RuntimeError(message))


def turing(model):
    said = "CUDA INT8 rowwise quantization failed: invalid argument"
    return mock.patch("comfy_kitchen.backends.eager.quantization.quantize_int8_rowwise", _raising(said))


def rdna2(model):
    return mock.patch("torch._int_mm", _raising("CUDA error: HIPBLAS_STATUS_INVALID_VALUE"))


def broken_sdpa(model):
    (ours,) = (module for name, module in sys.modules.items() if name.endswith("attention.backends.pytorch"))
    real = ours.OPERATOR

    def kernel(q, k, *args, **kwargs):
        return real(q, k, *args, **kwargs) * (torch.nan if q.shape == k.shape else 1)

    stack = contextlib.ExitStack()
    stack.enter_context(mock.patch.multiple(ours, OPERATOR=kernel, plain_attention=kernel))
    stack.enter_context(mock.patch("torch.nn.functional.scaled_dot_product_attention", kernel))
    return stack


def unaligned(model):
    """As MiniMax-H3's views of one fused tensor are."""
    real = attention._comfy_kitchen_int8_inputs

    def inputs(*args):
        q, *rest = real(*args)
        return torch.nn.functional.pad(q, (1, 0))[..., 1:], *rest

    return mock.patch.object(attention, "_comfy_kitchen_int8_inputs", inputs)


def sparse_oom(model):
    """It asks Kitchen as the node Model Sparse Attention does, and runs out of memory beside the kernel."""
    calls = []

    def override(func, q, k, v, heads, **options):
        if q.shape != k.shape or not comfy_kitchen.sol_attn_is_available(q.device):
            return func(q, k, v, heads, **options)
        calls.append(torch.empty(2**50 if len(calls) >= 8 else 0))
        tensors = (x.unflatten(2, (heads, -1)).bfloat16() for x in (q, k, v))
        return comfy_kitchen.sol_attn(*tensors).flatten(2).to(q.dtype)

    model["transformer_options"]["optimized_attention_override"] = override
    return contextlib.nullcontext()


def turing_sage(model):
    """KJNodes' all-Triton branch, which tells if q, k and v were gone before its kernel ran."""
    (kj,) = (module for name, module in sys.modules.items() if name.endswith("ltxv_nodes"))
    quantise, kernel, held = kj.per_block_int8_triton, kj.attn_false, []

    def quantised(q, k, **options):
        held[:] = [weakref.ref(x.untyped_storage()) for x in (q, k)]
        return quantise(q.clone(), k.clone(), **options)  # The interpreter holds on to its arguments.

    def attend(*args, **options):
        logging.info("%s before the kernel", "held" if any(one() for one in held) else "freed")
        return kernel(*args, **options)

    return mock.patch.multiple(kj, per_block_int8_triton=quantised, attn_false=attend)


KINDS = {kind.__name__: kind for kind in (turing, rdna2, broken_sdpa, unaligned, sparse_oom, turing_sage)}


class TestKernels:
    RETURN_TYPES, FUNCTION = ("MODEL",), "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",), "kind": (list(KINDS),)}}

    def run(self, model, kind):
        def sampling(executor, *args, **kwargs):
            with KINDS[kind](executor.class_obj.model_options):
                return executor(*args, **kwargs)

        model = model.clone()
        model.add_wrapper("outer_sample", sampling)
        return (model,)


class TestOwnThread:
    """Calls FlashAttention once the file is there, when no job runs."""

    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"file": ("STRING",)}}

    def run(self, file):
        def work():
            while not os.path.exists(file):
                time.sleep(0.05)
            sys.modules["flash_attn"].flash_attn_func(*torch.randn(3, 1, 64, 2, 64).half())

        threading.Thread(target=work, daemon=True).start()
        return ()


NODE_CLASS_MAPPINGS = {"TestKernels": TestKernels, "TestOwnThread": TestOwnThread}
