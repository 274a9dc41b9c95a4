"""Sage alone and with the pack, on trained models' layers and on outliers, and what the repair costs.

    python benchmarks/accuracy.py

The real Sage 1.0.6 runs in Triton's interpreter. The models come from the model hub, as for the tests.
"""

import os
import sys
import timeit
from collections.abc import Iterator
from typing import Any

os.environ["TRITON_INTERPRET"] = "1"

import common
import torch

sys.path.insert(0, str(common.ROOT / "tests"))

from accelguard.attention import AttentionGuard, conditioning, verify
from accelguard.attention.backends.base import on_the_cpu
from accelguard.attention.call import Inputs
from support import trained
from support.comfy import sage_release
from support.hazards import OUTLIERS, with_outliers

sys.path.insert(0, str(sage_release("1.0.6")))

from sageattention import sageattn


def row(name: str, calls: list[Any]) -> tuple[object, ...]:
    guard, alone, guarded = AttentionGuard("sage", on_failure="stop"), [], []
    for *tensors, options in calls:
        q, k, v = (tensor[:, :, :512].half() for tensor in tensors)
        causal, scale = options.get("is_causal", False), options.get("scale")
        wanted = verify.reference(Inputs(q, k, v, None, causal, scale, gqa=True))
        bare = on_the_cpu(sageattn)(q, k.clone(), v, is_causal=causal, sm_scale=scale)
        alone.append(float(verify.error_against(bare, wanted)))
        guarded.append(float(verify.error_against(guard(q, k, v, **options, enable_gqa=True), wanted)))
    return name, len(calls), guard.status().figures["repaired_layers"], max(alone), max(guarded)


def costs() -> Iterator[tuple[object, ...]]:
    """The interpreter's time says nothing, so the repair is set against exact attention, in float32."""
    for tokens in (4096, 32760):
        q, k, v = torch.randn(3, 1, 2, tokens, 128)
        names = {"c": conditioning, "q": q, "k": k, "v": v, "torch": torch}
        repair, call = (
            min(timeit.repeat(code, globals=names, number=1, repeat=3))
            for code in ("c.conditioned(q, k, 128)", "torch._C._nn.scaled_dot_product_attention(q, k, v)")
        )
        yield tokens, 1000 * repair, f"{repair / call:.1%}"


if __name__ == "__main__":
    rows = [row(name, trained.attention_calls(name)) for name in ("gpt2", "smollm2", "vit", "whisper")]
    taken = {name: how for name, how in OUTLIERS.items() if "size" not in how and "dtype" not in how}
    rows += [row(name, [(*with_outliers(**how), {})]) for name, how in taken.items()]
    header = ("Input", "Layers", "Repaired", "Worst error, Sage alone", "With the pack")
    print(common.machine(), "", common.table(header, rows), sep="\n")
    print(common.table(("Tokens", "Repair, ms", "Of exact attention"), list(costs())))
