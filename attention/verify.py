"""Judge a kernel's output. Both checks give a tensor, so that the caller decides when to wait for it."""

import torch
from torch import Tensor

from .call import Call
from .kernels.pytorch import one_dtype

ROWS = 64


def largest(out: Tensor) -> Tensor:
    """One pass that is finite only if every element is. A sum could overflow in float16."""
    return torch.linalg.vector_norm(out, torch.inf)


def error(out: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, call: Call) -> Tensor:
    """Relative L2 error on 64 query rows, at a cost linear in the keys. NaN if `out` is not finite."""
    rows = torch.linspace(0, call.queries - 1, min(ROWS, call.queries), device=q.device).long()
    rows = rows.clamp(max=call.queries - 1)
    if call.causal:
        mask = rows[:, None] >= torch.arange(call.keys, device=q.device)
    elif mask is not None and mask.shape[-2] > 1:
        mask = mask.index_select(-2, rows)
    # The operator, since some node packs replace torch.nn.functional's function with Sage.
    wanted = torch.ops.aten.scaled_dot_product_attention(
        *one_dtype(q.index_select(2, rows), k, v, mask),
        scale=call.scale,
        enable_gqa=call.heads != call.key_heads,
    ).float()
    unit = largest(wanted).clamp(min=1e-35)  # keeps the squares within float32
    difference = (out.index_select(2, rows).float() - wanted) / unit
    return difference.norm() / (wanted / unit).norm().clamp(min=1e-6) + 0 * largest(out)
