"""Nodes whose inputs to the real Sage kernel turn against it late in a job, and nodes that bring NaN."""

import collections

import comfy.utils
import torch
from torch.nn.functional import scaled_dot_product_attention

RUNS = collections.Counter()
CALLS, FIRST_BAD = 100, 70


def against_sage(hazard, attend, q, k, v):
    """Neither changes what exact attention gives."""
    if hazard == "outliers":
        factor = torch.where(torch.arange(q.shape[-1]) % 64 == 0, 256, 1)
        return attend(q / factor, k * factor, v)
    return (attend(q, k, v * 2048 + 8192).float() - 8192) / 2048  # Sums of V overflow in float16.


class _Node:
    FUNCTION, linked, inputs = "run", (), ()

    @classmethod
    def INPUT_TYPES(cls):
        linked = {name: (kind,) for name, kind in cls.linked}
        return {"required": linked | dict.fromkeys(cls.inputs, ("STRING",))}


class TestOwnLoop(_Node):
    """A wrapper pack's sampler. Some show their steps, and some swallow whatever Sage raises."""

    RETURN_TYPES, inputs = ("LATENT",), ("hazard", "habit", "nonce")

    def run(self, hazard, habit, nonce):
        from sageattention import sageattn

        def attend(q, k, v):
            if habit == "exact":
                return scaled_dot_product_attention(q, k, v)
            try:
                return sageattn(q.half(), k.half(), v.half()).float()
            except BaseException:
                if habit != "swallows":
                    raise
                return torch.zeros_like(q)

        RUNS[nonce] += 1
        bar, generator, results = comfy.utils.ProgressBar(10), torch.Generator().manual_seed(0), []
        for call in range(1, CALLS + 1):
            q, k, v = torch.randn(3, 1, 1, 64, 64, generator=generator)
            results.append(against_sage(hazard, attend, q, k, v) if call >= FIRST_BAD else attend(q, k, v))
            if habit == "steps" and call % 10 == 0:
                bar.update(1)
        return ({"samples": torch.cat(results, 1)},)


class TestOwnLoopThatSaves(TestOwnLoop):
    OUTPUT_NODE = True


class TestOwnLoopThatPays(TestOwnLoop):
    API_NODE = True


class TestRuns(_Node):
    RETURN_TYPES, OUTPUT_NODE, inputs = (), True, ("nonce", "again")

    def run(self, nonce, again):
        return {"ui": {"runs": [RUNS[nonce]]}}


class TestLateHazard(_Node):
    """From the third step on."""

    RETURN_TYPES, linked, inputs = ("MODEL",), (("model", "MODEL"),), ("hazard",)

    def run(self, model, hazard):
        model = model.clone()
        options = model.model_options["transformer_options"]
        inner = options.get("optimized_attention_override", lambda func, *args, **more: func(*args, **more))

        def override(func, q, k, v, *args, **more):
            def attend(q, k, v):
                return inner(func, q, k, v, *args, **more)

            now = more["transformer_options"]
            late = now["sigmas"][0] <= now["sample_sigmas"][2]
            return against_sage(hazard, attend, q, k, v) if late else attend(q, k, v)

        options["optimized_attention_override"] = override
        return (model,)


class TestBatch(_Node):
    """Three latents, with the value in those that `bad` names."""

    RETURN_TYPES, inputs = ("LATENT",), ("bad", "value")

    def run(self, bad, value):
        samples = torch.full((3, 16, 1, 16, 16), 0.1)
        for item in bad:
            samples[int(item) - 1, 0, 0, 0, 0] = float(value)
        return ({"samples": samples},)


NODE_CLASS_MAPPINGS = {name: node for name, node in globals().items() if name.startswith("Test")}
