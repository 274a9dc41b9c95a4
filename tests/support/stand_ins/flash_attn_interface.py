"""A stand-in for FlashAttention 3."""

import cuda_kernel


def flash_attn_func(q, k, v, softmax_scale=None, causal=False, qv=None, window_size=(-1, -1), num_splits=1):
    return cuda_kernel.attend(q, k, v, softmax_scale, causal)
