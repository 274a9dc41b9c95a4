"""KJNodes' memory-saving call of Sage. It hands q, k and v over in a list, so that they can be freed."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from ..attention.backends.pytorch import exact
from ..attention.call import Inputs, Terms
from ..attention.dispatch import Dispatcher
from ..faults import Verdict
from .session import session


class _Asked:
    def __init__(self, original: Callable[..., Tensor], has_kernels: bool, dtype: torch.dtype) -> None:
        self.original, self.has_kernels, self.dtype = original, has_kernels, dtype

    def key(self) -> Hashable:
        return self.original, self.dtype

    def terms(self) -> Terms:
        return Terms("sage2_private", {}, understood=self.has_kernels, plain=True)

    def sequences(self) -> None:
        return None

    def run(self, x: Inputs, overwrites_k: bool) -> Tensor:
        """It takes K's mean off in place, which changes no later result."""
        held = [tensor.transpose(1, 2) for tensor in (x.q, x.k, x.v)]
        x.release()
        return self.original(held, self.dtype).transpose(1, 2)


@torch.compiler.disable
def call(original: Callable[..., Tensor], has_kernels: bool, qkv: list[Any], dtype: torch.dtype) -> Tensor:
    q, k, v = (tensor.transpose(1, 2) for tensor in qkv)
    x = Inputs(q, k, v, gqa=True, let_go=lambda: None)
    x.asked = _Asked(original, has_kernels, dtype)
    del q, k, v
    qkv.clear()
    guard = session.guard(Dispatcher)
    if not has_kernels:
        evidence = "the kernels that it calls are only in SageAttention 2.2, built for this GPU"
        guard.note("The memory-saving Sage patch", Verdict("sage-private-missing", evidence))
    out = guard.serve(x)
    return (exact(x) if out is None else out).transpose(1, 2).to(dtype).contiguous()
