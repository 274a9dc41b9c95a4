"""A stand-in for the CUDA kernel of each library in this folder. Their signatures are the real ones."""

import os
from pathlib import Path

import torch

calls = []


def attend(q, k, v, scale=None, causal=False, mask=None):
    """Heads are third. The file that KERNEL_FAULT names holds a fault, and the first call to have it."""
    calls.append(None)
    file = Path(os.environ.get("KERNEL_FAULT", "absent"))
    fault, first = file.read_text().split() if file.is_file() else ("", 0)
    fault = fault if len(calls) >= int(first) else ""
    if fault == "raise":
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))
    out = torch._C._nn.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), mask, is_causal=causal, scale=scale, enable_gqa=True
    )
    out *= {"nan": torch.nan, "noise": -1}.get(fault, 1)
    return out.to(q.dtype).transpose(1, 2).contiguous()


def packed(q, k, v, bounds, scale):
    parts = zip(*(tensor.tensor_split(bounds[1:-1].long()) for tensor in (q, k, v)), strict=True)
    return torch.cat([attend(*(tensor[None] for tensor in part), scale)[0] for part in parts])
