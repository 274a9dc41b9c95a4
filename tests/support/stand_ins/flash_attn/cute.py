"""A stand-in for FlashAttention 4."""

import cuda_kernel


def flash_attn_func(
    q, k, v, qv=None, gather_kv_indices=None, softmax_scale=None, causal=False, window_size=(None, None),
    return_lse=False,
):  # fmt: skip
    return cuda_kernel.attend(q, k, v, softmax_scale, causal), None
