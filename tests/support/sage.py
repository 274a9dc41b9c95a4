"""Real SageAttention releases in this process, whole or with a fault added."""

import importlib
import shutil
import sys
import textwrap

import torch
from torch.nn.functional import scaled_dot_product_attention

from .comfy import sage_release


def forget_sage():
    for name in [name for name in sys.modules if name.split(".")[0] == "sageattention"]:
        del sys.modules[name]
    importlib.invalidate_caches()


def use(monkeypatch, folder):
    """Make `folder` the one that this process and its probes import Sage from."""
    forget_sage()
    monkeypatch.syspath_prepend(str(folder))


def altered(target, code, version="1.0.6"):
    """A copy of a release with `code` run at the end of its import."""
    shutil.copytree(sage_release(version), target)
    with open(target / "sageattention/__init__.py", "a") as file:
        file.write("\n" + textwrap.dedent(code))
    return target


def inputs(queries=256, keys=None, size=64, *, batch=1, heads=2, key_heads=None, dtype=torch.float16, seed=0):
    generator = torch.Generator().manual_seed(seed)
    key_shape = (batch, key_heads or heads, keys or queries, size)
    shapes = ((batch, heads, queries, size), key_shape, key_shape)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def reference(q, k, v, attn_mask=None, **options):
    if attn_mask is not None and attn_mask.is_floating_point():
        attn_mask = attn_mask.double()
    return scaled_dot_product_attention(q.double(), k.double(), v.double(), attn_mask, **options)


def ran(guard):
    """Calls by kernel name and by reason code."""
    figures = guard.status().figures
    calls = {row["name"]: row["calls"] for row in figures["kernels"]}
    for row in figures["exact"]:
        calls[row["code"]] = calls.get(row["code"], 0) + row["calls"]
    return calls


def repairs(guard):
    return {row["code"] for row in guard.status().figures["repairs"]}


def faults(guard):
    return [found.id for found in guard.status().findings]
