"""Exact attention: PyTorch's own choice of back end, and each back end by name."""

import functools

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ...faults import say
from ..call import Call, Device, Inputs, Reason
from .base import Attend, Kernel

# Sage's README tells people to assign it to the name in torch.nn.functional, so that name is not trusted.
_attention = torch._C._nn.scaled_dot_product_attention
_SCORES_AT_ONCE = 2**24


def is_replaced() -> bool:
    """Whether code that calls PyTorch's attention by its usual name would get something else."""
    return torch.nn.functional.scaled_dot_product_attention is not _attention


def one_dtype(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The inputs in their widest dtype, because PyTorch refuses a mixture."""
    dtype = functools.reduce(torch.promote_types, (q.dtype, k.dtype, v.dtype))
    if mask is not None and mask.is_floating_point() and mask.dtype != torch.float32:
        mask = mask.to(dtype)
    return q.to(dtype), k.to(dtype), v.to(dtype), mask


def exact(x: Inputs, dropout: float = 0.0) -> Tensor:
    if x.q.dtype == x.k.dtype == x.v.dtype:
        return _attention(x.q, x.k, x.v, x.mask, dropout, x.causal, scale=x.scale, enable_gqa=x.gqa)
    return exact(Inputs(*one_dtype(x.q, x.k, x.v, x.mask), x.causal, x.scale, x.gqa), dropout).to(x.q.dtype)


def log_sums(x: Inputs) -> Tensor:
    """The logarithm of each query's softmax denominator, a few queries at a time."""
    (batch, heads, queries, size), keys = x.q.shape, x.k.shape[2]
    k = x.k.float().repeat_interleave(heads // x.k.shape[1], 1).mT
    mask = None if x.mask is None else x.mask.expand(batch, heads, queries, keys)
    parts = []
    for rows in torch.arange(queries, device=k.device).split(_SCORES_AT_ONCE // (batch * heads * keys) + 1):
        scores = x.q[:, :, rows].float() @ k * (size**-0.5 if x.scale is None else x.scale)
        if x.causal:
            scores.masked_fill_(rows[:, None] < torch.arange(keys, device=k.device), -torch.inf)
        if mask is not None:
            scores += mask[:, :, rows].float().log() if mask.dtype == torch.bool else mask[:, :, rows]
        parts.append(scores.logsumexp(3))
    return torch.cat(parts, 2)


class Backend(Kernel):
    """`auto` times these, because PyTorch's default order is not the fastest on every GPU."""

    module = "torch"
    library = "PyTorch"
    head_sizes = tuple(range(8, 257, 8))
    half_v = False
    exact = True
    usual_head_size = 256
    backend: SDPBackend

    def runs_on(self, device: Device) -> bool:
        return device.capability >= 80

    def declines(self, call: Call) -> list[Reason]:
        reasons = super().declines(call)
        if len(set(call.dtypes)) > 1 or call.dtypes[0] not in self.dtypes:
            reasons.append(Reason("dtype", say("reason.not-half")))
        return reasons

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        def run(x: Inputs) -> Tensor:
            with sdpa_kernel(self.backend):
                return exact(Inputs(x.q, x.k, x.v, x.mask, causal, scale, x.q.shape[1] != x.k.shape[1]))

        return run


class CuDnn(Backend):
    name, title, backend = "pytorch_cudnn", "PyTorch cuDNN", SDPBackend.CUDNN_ATTENTION


class Flash(Backend):
    name, title, backend = "pytorch_flash", "PyTorch Flash", SDPBackend.FLASH_ATTENTION


class Efficient(Backend):
    name, title, backend = "pytorch_efficient", "PyTorch Efficient", SDPBackend.EFFICIENT_ATTENTION
