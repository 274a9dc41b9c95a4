"""A node pack for the tests: conditioning with no text encoder, and patches such as other packs make."""

import gc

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


NODE_CLASS_MAPPINGS = {node.__name__: node for node in (TestConditioning, TestPatch, TestCountBlocks)}
