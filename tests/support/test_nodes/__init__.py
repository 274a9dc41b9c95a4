"""A node pack for the tests: conditioning with no text encoder, and patches such as other packs make."""

import ctypes
import gc
import os
import time
from unittest import mock

import comfy.ops
import torch


class TestConditioning:
    RETURN_TYPES = ("CONDITIONING", "CONDITIONING")
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        size = ("INT", {"default": 64, "max": 8192})
        return {"required": {"tokens": size, "width": size, "nonce": ("STRING", {"default": ""})}}

    def run(self, tokens, width, nonce):
        generator = torch.Generator().manual_seed(0)

        def conditioning():
            text = torch.randn(1, tokens, width, generator=generator)
            return [[text, {"pooled_output": torch.randn(1, 768, generator=generator)}]]

        return conditioning(), conditioning()


class TestPatch:
    RETURN_TYPES = ("MODEL",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        kinds = ["override", "own_attention", "replace_block", "attention_output", "nan"]
        amount = ("FLOAT", {"default": 1.0, "min": -100.0, "max": 100.0})
        return {"required": {"model": ("MODEL",), "kind": (kinds,), "amount": amount}}

    def run(self, model, kind, amount):
        model = model.clone()
        options = model.model_options["transformer_options"]

        def override(func, q, k, v, *args, **kwargs):
            return func(q, k, v * (float("nan") if kind == "nan" else amount), *args, **kwargs)

        def own_attention(func, *args, **kwargs):
            from comfy.ldm.modules.attention import attention_pytorch

            return attention_pytorch(*args, **kwargs)

        def replace_block(args, extra):
            result = extra["original_block"](args)
            return {**result, "img": result["img"] * amount}

        def attention_output(result, options=None):
            return (result["x"] if isinstance(result, dict) else result) * amount

        if kind == "replace_block":
            model.set_model_patch_replace(replace_block, "dit", "double_block", 1)
        elif kind == "attention_output":
            model.set_model_patch(attention_output, "attn2_patch")  # Wan's name
            model.set_model_patch(attention_output, "attn1_output_patch")  # Flux's name
        else:
            options["optimized_attention_override"] = own_attention if kind == "own_attention" else override
        return (model,)


class TestLittleVram:
    """Makes ComfyUI load only half of the weights, as it does on a card that is too small."""

    RETURN_TYPES = ("MODEL",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",)}}

    def run(self, model):
        def halve(executor, *args, **kwargs):
            patcher = executor.class_obj.model_patcher
            load = patcher.partially_load

            def partially_load(device, extra_memory=0, **options):
                patcher.unpatch_model(patcher.offload_device)
                return load(device, patcher.model_size() // 2, **options)

            patcher.partially_load = partially_load
            try:
                return executor(*args, **kwargs)
            finally:
                del patcher.partially_load
                assert patcher.model.model_lowvram
                patcher.unpatch_model(patcher.offload_device)

        model = model.clone(disable_dynamic=True)
        model.add_wrapper("outer_sample", halve)
        return (model,)


class TestDynamicVram(TestLittleVram):
    """A stand-in for dynamic VRAM, which needs a GPU: large layers carry its mark, and fetch in ctypes."""

    def run(self, model):
        def fetching(executor, *args, **kwargs):
            network = executor.class_obj.diffusion_model
            large = [layer for layer in network.modules() if isinstance(layer, torch.nn.Linear)]
            cast = comfy.ops.cast_bias_weight

            def fetch(layer, *args, **kwargs):
                if hasattr(layer, "_v"):
                    ctypes.memset(layer._v, 0, 1)
                return cast(layer, *args, **kwargs)

            comfy.ops.cast_bias_weight = fetch
            for layer in large:
                layer._v, layer.comfy_cast_weights = ctypes.create_string_buffer(1), True
            try:
                return executor(*args, **kwargs)
            finally:
                comfy.ops.cast_bias_weight = cast
                for layer in large:
                    del layer._v, layer.comfy_cast_weights

        model = model.clone()
        model.add_wrapper("apply_model", fetching)
        return (model,)


class TestReplacedAttention(TestLittleVram):
    """Follows Sage's README, and assigns it to PyTorch's name for as long as the model samples."""

    def run(self, model):
        def replaced(executor, *args, **kwargs):
            import sageattention

            with mock.patch("torch.nn.functional.scaled_dot_product_attention", sageattention.sageattn):
                return executor(*args, **kwargs)

        model = model.clone()
        model.add_wrapper("sampler_sample", replaced)
        return (model,)


class TestHold:
    """A long job that leaves the processor free, as a GPU's does: a call of the model waits for a file."""

    RETURN_TYPES = ("MODEL",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",), "call": ("INT",), "file": ("STRING",)}}

    def run(self, model, call, file):
        calls = []

        def hold(executor, *args, **kwargs):
            calls.append(None)
            while len(calls) == call and not os.path.exists(file):
                time.sleep(0.05)
            return executor(*args, **kwargs)

        model = model.clone()
        model.add_wrapper("apply_model", hold)
        return (model,)


class TestQuotingError:
    """Makes the model raise an error that quotes the user's text."""

    RETURN_TYPES = ("MODEL",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        errors = [
            "cannot draw {}",
            "CUDA error: no kernel image is available for execution on the device ({!r})",
        ]
        return {"required": {"model": ("MODEL",), "text": ("STRING",)}, "optional": {"error": (errors,)}}

    def run(self, model, text, error="cannot draw {}"):
        def refuse(*args, **kwargs):
            raise ValueError(error.format(text))

        model = model.clone()
        model.add_wrapper("apply_model", refuse)
        return (model,)


class TestCountBlocks:
    """How many of Wan's and Flux's blocks are still alive."""

    RETURN_TYPES = ()
    FUNCTION = "run"
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def run(self):
        gc.collect()
        names = ("WanAttentionBlock", "DoubleStreamBlock", "SingleStreamBlock")
        return {"ui": {"blocks": [sum(type(thing).__name__ in names for thing in gc.get_objects())]}}


NODE_CLASS_MAPPINGS = {name: node for name, node in globals().items() if name.startswith("Test")}
