"""Make Q and K easier to round to 8 bits or fewer, with no change to exact attention's result.

A kernel gives one scale to a block of tokens, so a single large channel or token leaves the rest few levels.
"""

import functools

import torch
from torch import Tensor
from torch.linalg import vector_norm

_MOST_DOUBLINGS = 10  # Beyond that, a matrix of float16 could not hold the factor.


def conditioned(q: Tensor, k: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """New tensors whose heads are `size` wide, which is a power of two and no less than they were."""
    k = k - k.mean(2, True)  # which moves all of a query's scores alike
    q_rms, k_rms = (vector_norm(t, dim=2, dtype=torch.float32) / t.shape[2] ** 0.5 for t in (q, k))
    groups = q.shape[1] // k.shape[1]
    ratio = k_rms / q_rms.unflatten(1, (-1, groups)).mean(2)
    # What a channel of Q is multiplied by, that of K is divided by. A power of two rounds nothing.
    doublings = (ratio.log2() / 2).nan_to_num(0).round().clamp(-_MOST_DOUBLINGS, _MOST_DOUBLINGS)[..., None]
    # The rotation spreads what is left over all channels. Its 1 / size is shared out in powers of two.
    signs, halvings = _hadamard(size, q.device)[: q.shape[3]], size.bit_length() - 1
    for_q = (signs * (doublings - halvings // 2).exp2()).repeat_interleave(groups, 1)
    for_k = signs * (-doublings - (halvings + 1) // 2).exp2()
    k = (k @ for_k.to(k.dtype)).to(k.dtype)  # Autocast may have changed its dtype.
    return (q @ for_q.to(q.dtype)).to(q.dtype), k


def _hadamard(size: int, device: torch.device) -> Tensor:
    """It is made on the device, since a copy to there would wait."""
    pair = 1 - 2 * functools.reduce(torch.outer, [torch.arange(2.0, device=device)] * 2)
    return functools.reduce(torch.kron, [pair] * (size.bit_length() - 1))
