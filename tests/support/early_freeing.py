"""Run by ComfyUI's Python: its real containers and the override, over a stand-in for Kitchen's GPU kernel."""

import json
import runpy
import sys
import weakref
from pathlib import Path

sys.path[0] = sys.argv.pop()
runpy.run_path(str(Path(__file__).resolve().parents[2] / "__main__.py"))["load_pack"]()


def main():
    import comfy.cli_args

    comfy.cli_args.args.cpu = True
    import comfy_kitchen
    import torch
    from comfy.ldm.modules import attention
    from torch.nn.functional import scaled_dot_product_attention as exact

    from accelguard.attention import AttentionGuard
    from accelguard.attention.backends.kitchen import Kitchen
    from accelguard.host.sampling.attention_override import override
    from accelguard.runtime import child

    made, alive = [], []

    def second_stage(packed):
        alive.append(sum(tensor() is not None for tensor in made))
        if len(alive) == 5:
            comfy_kitchen.int8_attention = None
            raise RuntimeError("launch refused")
        return exact(*packed)

    Kitchen.runs_on = lambda self, device: True
    child.Child.call = lambda *args, **kwargs: child.Outcome("ok", {})
    comfy_kitchen.int8_attention = lambda q, k, v, **options: exact(q, k, v)
    comfy_kitchen.prequantize_int8_attention = lambda *tensors, **options: [x.clone() for x in tensors]
    comfy_kitchen.int8_attention_from_prequantized = second_stage
    guard, x = AttentionGuard("kitchen_int8"), torch.randn(1, 64, 128)
    options = {"optimized_attention_override": override(guard, None)}

    def model(options):
        held = [attention.AttentionTensorContainer(x.clone()) for _ in range(3)]
        made[:] = [weakref.ref(container.peek().untyped_storage()) for container in held]
        return attention.attention_pytorch(*held, 2, transformer_options=options)

    results = [guard.step(model, options) for _ in range(6)]
    figures = guard.status().figures
    calls = {row.get("name") or row["code"]: row["calls"] for row in figures["kernels"] + figures["exact"]}
    right = all(torch.allclose(result, model({}), atol=1e-5) for result in results)
    report = {"alive in the second stage": alive, "calls": calls, "redone": figures["redone_steps"]}
    print(json.dumps(report | {"right": right}))


main()
