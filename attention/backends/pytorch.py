"""Exact attention: PyTorch's own choice of back end, and each back end by name."""

import functools
import itertools
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ...runtime.swapping import unshielded
from ..call import Device, Inputs
from .base import Attend, Exact

# Sage's README tells people to assign it to the name in torch.nn.functional, so that name is not trusted.
OPERATOR = torch._C._nn.scaled_dot_product_attention
plain_attention = OPERATOR  # The shield swaps this while the kernel that torch chooses is in doubt.
_SCORES_AT_ONCE = 2**24


def is_replaced() -> bool:
    """Whether code that calls PyTorch's attention by its usual name would get another library's."""
    return unshielded(torch.nn.functional.scaled_dot_product_attention) is not OPERATOR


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
        grouped = x.gqa and x.q.shape[-3:-2] != x.k.shape[-3:-2]
        return plain_attention(x.q, x.k, x.v, x.mask, dropout, x.causal, scale=x.scale, enable_gqa=grouped)
    return exact(Inputs(*one_dtype(x.q, x.k, x.v, x.mask), x.causal, x.scale, x.gqa), dropout).to(x.q.dtype)


def by_hand(x: Inputs) -> Tensor:
    """With no attention kernel at all, in float32. A query that may see no key gets zeros, as from torch."""
    out, groups = x.q.new_empty(*x.q.shape[:3], x.v.shape[3]), x.q.shape[1] // x.v.shape[1]
    for (item, head, rows), scores in _scores(x):
        weights = scores.softmax(1).masked_fill_(scores.amax(1, True) == -torch.inf, 0)
        out[item, head, rows] = weights @ x.v[item, head // groups].float()
    return out


def log_sums(x: Inputs) -> Tensor:
    """The logarithm of each query's softmax denominator."""
    sums = x.q.new_empty(x.q.shape[:3], dtype=torch.float32)
    for place, scores in _scores(x):
        sums[place] = scores.logsumexp(1)
    return sums


def _scores(x: Inputs) -> Iterator[tuple[tuple[int, int, slice], Tensor]]:
    """A few queries of one head at a time."""
    (batch, heads, queries, size), keys = x.q.shape, x.k.shape[2]
    mask = None if x.mask is None else x.mask.expand(batch, heads, queries, keys)
    scale, at_once = size**-0.5 if x.scale is None else x.scale, _SCORES_AT_ONCE // keys + 1
    for item, head, first in itertools.product(range(batch), range(heads), range(0, queries, at_once)):
        place = item, head, slice(first, first + at_once)
        scores = (x.q[place].float() * scale) @ x.k[item, head * x.k.shape[1] // heads].float().T
        if x.causal:
            scores += torch.full_like(scores, -torch.inf).triu_(first + 1)
        if mask is not None:
            scores += mask[place].float().log() if mask.dtype == torch.bool else mask[place]
        yield place, scores


class Default(Exact):
    """Whichever back end torch chooses."""

    name, title, module, library = "pytorch_default", "PyTorch's own choice of kernel", "torch", "PyTorch"
    dtypes = (torch.bfloat16, torch.float16, torch.float32)
    built_in, has_adapter = True, False

    def runs_on(self, device: Device) -> bool:
        return True


class Backend(Exact):
    """`auto` times these, because PyTorch's default order is not the fastest on every GPU."""

    module, library = "torch", "PyTorch"
    serves = ("pytorch_default",)
    built_in = True
    backend: SDPBackend

    def runs_on(self, device: Device) -> bool:
        return device.capability >= 80

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        def run(x: Inputs) -> Tensor:
            grouped = x.q.shape[1] != x.k.shape[1]
            with sdpa_kernel(self.backend):
                return OPERATOR(x.q, x.k, x.v, is_causal=causal, scale=scale, enable_gqa=grouped)

        return run


class CuDnn(Backend):
    name, title, backend = "pytorch_cudnn", "PyTorch cuDNN", SDPBackend.CUDNN_ATTENTION


class Flash(Backend):
    name, title, backend = "pytorch_flash", "PyTorch Flash", SDPBackend.FLASH_ATTENTION


class Efficient(Backend):
    name, title, backend = "pytorch_efficient", "PyTorch Efficient", SDPBackend.EFFICIENT_ATTENTION
