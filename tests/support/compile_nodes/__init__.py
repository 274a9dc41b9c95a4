"""Nodes that make really compiled graphs go wrong, and that compile as other packs do."""

from unittest import mock

import torch


class _Node:
    FUNCTION, RETURN_TYPES = "run", ("MODEL",)

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": cls.inputs}


class TestFaultyGraphs(_Node):
    """From a step on, each of Inductor's graphs runs, and then goes wrong."""

    inputs = {"model": ("MODEL",), "fault": (["nan", "-inf", "error", "skew"],), "step": ("INT",)}  # noqa: RUF012

    def run(self, model, fault, step):
        from torch._inductor.output_code import CompiledFxGraph

        launch, passes = CompiledFxGraph.__call__, []

        def spoilt(x):
            return x * 1.5 if fault == "skew" else x + float(fault)

        def faulty(graph, inputs):
            results = launch(graph, inputs)
            if fault == "error":
                raise RuntimeError("the launch failed")
            return [spoilt(x) if torch.is_tensor(x) else x for x in results]

        def each_pass(executor, *args, **kwargs):
            passes.append(None)
            with mock.patch.object(CompiledFxGraph, "__call__", faulty if len(passes) >= step else launch):
                return executor(*args, **kwargs)

        model = model.clone()
        model.add_wrapper("apply_model", each_pass)
        return (model,)


class TestBadInput(_Node):
    """From a step on, the model is handed NaN."""

    inputs = {"model": ("MODEL",), "step": ("INT",)}  # noqa: RUF012

    def run(self, model, step):
        def each_pass(executor, x, *args, **kwargs):
            passes.append(None)
            return executor(x * (torch.nan if len(passes) >= step else 1), *args, **kwargs)

        model, passes = model.clone(), []
        model.add_wrapper("apply_model", each_pass)
        return (model,)


class TestOnlyWhenTraced(_Node):
    """An attention override with a branch for the compiler that nobody has tried."""

    inputs = {"model": ("MODEL",), "fault": (["shape", "raise"],)}  # noqa: RUF012

    def run(self, model, fault):
        def refuse(traced):
            if traced:
                raise NotImplementedError("this pack cannot be compiled")

        def override(func, q, *args, **kwargs):
            if fault == "raise":
                torch.compiler.disable(refuse)(torch.compiler.is_compiling())
            return func(q.view(7, 11, 13) if torch.compiler.is_compiling() else q, *args, **kwargs)

        model = model.clone()
        model.model_options["transformer_options"]["optimized_attention_override"] = override
        return (model,)


class TestSparseAttention(_Node):
    """Compiled flex_attention, as in KJNodes' NABLA. Uncompiled, each matrix of its scores is 256 GB."""

    RETURN_TYPES, inputs = ("LATENT",), {"nonce": ("STRING",)}

    def run(self, nonce):
        from torch.nn.attention.flex_attention import BlockMask, flex_attention

        blocks = 2048
        x = torch.randn(1, 1, 128 * blocks, 16, generator=torch.Generator().manual_seed(0))
        own = torch.arange(blocks, dtype=torch.int32)[:, None].repeat(1, 1, 1, blocks)
        mask = BlockMask.from_kv_blocks(torch.ones(1, 1, blocks, dtype=torch.int32), own)
        k, v = x.roll(1, -1), x.flip(-1)
        result = torch.compile(lambda q, k, v: flex_attention(q, k, v, block_mask=mask))(x, k, v)
        exact = torch.nn.functional.scaled_dot_product_attention(*(one[:, :, -128:] for one in (x, k, v)))
        return ({"samples": torch.cat([result[:, :, -128:], exact])},)


class TestSavingCompiled(_Node):
    """A node that saves, whose compiled function is wrong at a size that there is no room to verify."""

    RETURN_TYPES, OUTPUT_NODE, inputs = (), True, {"nonce": ("STRING",)}

    def run(self, nonce):
        def backend(graph, inputs):
            return lambda *args: [args[-1] * 2 if len(args[-1]) > 2**17 else -graph.forward(*args)[0]]

        compiled = torch.compile(lambda x: (x[:, None] * x).mean(1), backend=backend, dynamic=True)
        for size in (2**18, 64):
            compiled(torch.ones(size))
        return {}


NODE_CLASS_MAPPINGS = {name: node for name, node in globals().items() if name.startswith("Test")}
