"""Real SageAttention releases in this process, whole or with a fault added."""

import importlib
import json
import os
import re
import shutil
import sys
import textwrap
from pathlib import Path

import torch
from torch.nn.functional import scaled_dot_product_attention

from .comfy import SUPPORT, sage_release
from .needs import lacks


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


WINDOWS_BUILD = {"sm80": [80, 86, 87, 89], "sm89": [89, 100, 120, 121], "sm90": [90]}


def sage_2(target, version="2.2.0", *, sm=0, cuda=128, built=WINDOWS_BUILD, nan_on_odd_keys=False):
    """Sage 2's real Python and Triton code, over stand-ins for the extensions that `built` names."""
    source = Path(os.environ.get("SAGEATTENTION_DIR") or Path.home() / "comfy/SageAttention", "sageattention")
    if not (source / "triton").is_dir():
        lacks("Sage 2's source", "it is not on PyPI, so set SAGEATTENTION_DIR to a checkout")
    package = shutil.copytree(source, target / "sageattention")
    for file in package.glob("*.py"):
        text = file.read_text().replace("torch.cuda.set_device(v.device)", "pass")
        file.write_text(text.replace('device_types="cuda"', 'device_types="cpu"'))
    shutil.copy(SUPPORT / "sage_extensions/extensions.py", package)
    card = {"sm": sm, "cuda": cuda, "built": built, "nan_on_odd_keys": nan_on_odd_keys}
    (package / "card.json").write_text(json.dumps(card))
    (package / "_fused.py").write_text("from .extensions import *\n")
    for family in built:
        names = re.findall(r"_qattn_sm\d+\.(qk_\w+)", (package / f"{family}_compile.py").read_text())
        lines = ["from .extensions import kernel", *(f"{n} = kernel({family!r}, {n!r})" for n in names)]
        (package / f"_qattn_{family}.py").write_text("\n".join(lines))
    record = target / f"sageattention-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: sageattention\nVersion: {version}\n")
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
